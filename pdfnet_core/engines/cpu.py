"""The `cpu` engine: the fused C kernels of pdfnet_core/native. It needs no torch."""

import os
from collections.abc import Iterator

import numpy as np

from pdfnet_core import _native
from pdfnet_core.architecture import WIDTH
from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.engines.folding import classifier_shares, folded
from pdfnet_core.errors import PdfnetError
from pdfnet_core.model_file import Model

_WIDEST_VECTOR = 16


class CpuEngine:
    on_gpu = False

    def __init__(self, model: Model, threads: int) -> None:
        shape = model.architecture
        if not shape.separable:
            raise PdfnetError(
                f"the cpu engine runs PDFNets, not {shape.name}; use the engine torch"
            )
        usable = _native.instruction_sets()
        kernels = os.environ.get("PDFNET_CPU_KERNELS") or usable[0]
        if kernels not in usable:
            raise PdfnetError(
                f"PDFNET_CPU_KERNELS is '{kernels}', and this processor runs {', '.join(usable)}; "
                "choose one of those, or unset it"
            )
        classes, weights = len(model.classes.names), pack(model)
        self._network = _native.Network(
            kernels, shape.strided, shape.depth, classes, threads, weights
        )
        self.description = f"cpu ({kernels}, {threads} thread{'s' * (threads > 1)})"

    def __call__(self, rgb: Pixels) -> tuple[Pixels, Pixels]:
        labels, confidence = np.empty((2, *rgb.shape[:2]), np.uint8)
        self._network.run(labels.shape, rgb, labels, confidence)
        return labels, confidence


def pack(model: Model) -> Array:
    """Return the weights in the order in which native/network.c lays them out."""
    weights = np.concatenate([piece.ravel() for piece in _pieces(model)])
    # Dead channels' weights would make denormal numbers, on which many processors crawl.
    return np.where(np.abs(weights) < 1e-15, 0, weights).astype(np.float32)


def _pieces(model: Model) -> Iterator[Array]:
    to_rgb = slice(None, None, -1 if model.channel_order == "bgr" else 1)
    mean, std = 255 * np.array([model.mean, model.std])
    yield _in_vectors(mean[to_rgb])
    shares = iter(classifier_shares(model))
    for unit, _ in model.architecture.units(len(model.classes.names)):
        kernel, bias = folded(model, unit)
        if unit == "stages.0.0.mix":
            kernel = (kernel / std[:, None, None])[:, to_rgb].transpose(0, 3, 2, 1)
        matrix = np.vstack([kernel.reshape(len(kernel), -1).T, bias])
        if unit.startswith("heads"):
            yield _in_pairs(matrix)
            yield _in_vectors(next(shares))
        else:
            yield from np.hsplit(matrix, len(bias) // WIDTH)


def _in_vectors(values: Array) -> Array:
    return np.pad(values.ravel(), (0, -values.size % _WIDEST_VECTOR))


def _in_pairs(matrix: Array) -> Array:
    """Interleave each row with the next, in whole vectors. The bias pairs with zeros."""
    padded = np.pad(matrix, ((0, 1), (0, -matrix.shape[1] % (_WIDEST_VECTOR // 2))))
    return padded.reshape(-1, 2, padded.shape[1]).transpose(0, 2, 1)
