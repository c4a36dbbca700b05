"""The reader's convolutional network, run with NumPy."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from pdfnet_core.arrays import Array
from pdfnet_core.detection.crops import INPUT_CHANNELS


class Layer(NamedTuple):
    """A convolution and a ReLU."""

    kernel: int
    stride: int
    padding: int
    channels: int
    tile: tuple[int, int]
    """The output places and channels that one matrix product gives."""
    residual: bool = False


# OpenBLAS starts threads for a product of over 262,144 multiplications, and they then spin on cores
# that the segmenter needs. The tiles keep every product below that.
LAYERS = (
    Layer(4, 2, 1, 24, tile=(80, 24)),
    Layer(3, 2, 1, 48, tile=(20, 48)),
    Layer(3, 1, 1, 48, tile=(20, 24), residual=True),
    Layer(3, 2, 1, 64, tile=(25, 16)),
    Layer(3, 1, 1, 64, tile=(25, 16), residual=True),
    Layer(3, 1, 0, 96, tile=(9, 48)),
)
FLAT_SIZE = 3 * 3 * LAYERS[-1].channels
FEATURES = 128


def tensor_shapes(outputs: Mapping[str, int]) -> dict[str, tuple[int, ...]]:
    """Return the shapes of the tensors, given each head's number of outputs.

    A weight has a row for each input (by kernel row, kernel column and channel).
    """
    sizes, channels = {}, INPUT_CHANNELS
    for index, layer in enumerate(LAYERS):
        sizes[f"conv{index}"] = layer.kernel**2 * channels, layer.channels
        channels = layer.channels
    sizes["features"] = FLAT_SIZE, FEATURES
    sizes |= {head: (FEATURES, count) for head, count in outputs.items()}
    weights: dict[str, tuple[int, ...]] = {f"{name}.weight": size for name, size in sizes.items()}
    return weights | {f"{name}.bias": size[1:] for name, size in sizes.items()}


def find_features(tensors: Mapping[str, Array], inputs: Array) -> Array:
    """Return a vector for each crop of `network_input`, before the ReLU that the heads apply."""
    maps = inputs
    for index, layer in enumerate(LAYERS):
        result = _product(_windows(maps, layer), tensors[f"conv{index}.weight"], layer.tile)
        result += tensors[f"conv{index}.bias"]
        if layer.residual:
            result += maps
        maps = np.maximum(result, 0, out=result)
    return _dense(tensors, "features", maps.reshape(len(maps), FLAT_SIZE))


def head_logits(tensors: Mapping[str, Array], head: str, features: Array) -> Array:
    return _dense(tensors, head, np.maximum(features, 0))


def softmax(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


def _windows(maps: Array, layer: Layer) -> Array:
    """Return the values under the kernel, for each crop, output row and output column."""
    count, side, _, channels = maps.shape
    if pad := layer.padding:
        padded = np.zeros((count, side + 2 * pad, side + 2 * pad, channels), np.float32)
        padded[:, pad:-pad, pad:-pad] = maps
        maps = padded
    places = (side + 2 * pad - layer.kernel) // layer.stride + 1
    crop, row, column, value = maps.strides
    shape = count, places, places, layer.kernel, layer.kernel * channels
    strides = crop, row * layer.stride, column * layer.stride, row, value
    return as_strided(maps, shape, strides).reshape(count, places, places, -1)


def _product(vectors: Array, weight: Array, tile: tuple[int, int]) -> Array:
    """Return `vectors @ weight`, computed a tile at a time."""
    (rows, columns), (inputs, outputs) = tile, weight.shape
    result = np.empty((*vectors.shape[:-1], outputs), np.float32)
    np.matmul(
        vectors.reshape(-1, 1, rows, inputs),
        weight.reshape(inputs, -1, columns).swapaxes(0, 1),
        out=result.reshape(-1, rows, outputs // columns, columns).swapaxes(1, 2),
    )
    return result


def _dense(tensors: Mapping[str, Array], name: str, vectors: Array) -> Array:
    count, weight = len(vectors), tensors[f"{name}.weight"]
    padded = np.zeros((count + -count % 4, len(weight)), np.float32)
    padded[:count] = vectors
    columns = FEATURES // 2 if name == "features" else weight.shape[1]
    return np.asarray(_product(padded, weight, (4, columns))[:count] + tensors[f"{name}.bias"])
