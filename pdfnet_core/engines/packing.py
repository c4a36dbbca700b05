"""A model's weights in the order in which native/network.c lays them out."""

from collections.abc import Iterator

import numpy as np

from pdfnet_core.architecture import WIDTH
from pdfnet_core.arrays import Array
from pdfnet_core.engines.folding import classifier_shares, folded
from pdfnet_core.model_file import Model

_WIDEST_VECTOR = 16
_STEM = "stages.0.0.mix"


def pack(model: Model) -> Array:
    """Return the weights for the fp32 precision."""
    weights = np.concatenate([piece.ravel() for piece in _pieces(model)])
    # Dead channels' weights would make denormal numbers, on which many processors crawl.
    return np.where(np.abs(weights) < 1e-15, 0, weights).astype(np.float32)


def _pieces(model: Model) -> Iterator[Array]:
    means, first = stem(model)
    yield in_vectors(means)
    shares, units = classifier_shares(model), [*model.architecture.units(len(model.classes.names))]
    if model.boxes:
        shares.append(model.tensors["boxes.output.weight"])
        units += model.architecture.box_units()
    for unit, _ in units:
        matrix = first if unit == _STEM else as_matrix(*folded(model, unit))
        if unit.startswith(("heads.", "boxes.head")):
            yield in_pairs(matrix)
            yield in_vectors(shares.pop(0))
        else:
            yield from np.hsplit(matrix, matrix.shape[1] // WIDTH)


def stem(model: Model) -> tuple[Array, Array]:
    """Return the mean RGB in bytes, and the first layer's matrix for bytes minus that mean."""
    to_rgb = slice(None, None, -1 if model.channel_order == "bgr" else 1)
    mean, std = 255 * np.array([model.mean, model.std])
    kernel, bias = folded(model, _STEM)
    kernel = (kernel / std[:, None, None])[:, to_rgb].transpose(0, 3, 2, 1)
    return mean[to_rgb], as_matrix(kernel, bias)


def as_matrix(kernel: Array, bias: Array) -> Array:
    """Return a matrix with a column for each output channel, and the biases in its last row."""
    return np.vstack([kernel.reshape(len(kernel), -1).T, bias])


def in_vectors(values: Array) -> Array:
    return np.pad(values.ravel(), (0, -values.size % _WIDEST_VECTOR))


def in_pairs(matrix: Array) -> Array:
    """Interleave each row with the next, in whole vectors. The bias pairs with zeros."""
    padded = np.pad(matrix, ((0, 1), (0, -matrix.shape[1] % (_WIDEST_VECTOR // 2))))
    return padded.reshape(-1, 2, padded.shape[1]).transpose(0, 2, 1)
