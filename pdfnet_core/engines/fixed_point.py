"""Quantising a model's weights for the `cpu` engine's int16 and int8 precisions.

Each channel has a quantisation step, here called its unit, which is chosen from its batch norm.
Values past the range are clipped. Weights are scaled so that no sum overflows even then.
int8 is int16, except that the modules' 1x1 convolutions multiply features and weights of 8 bits.
"""

import math
from collections.abc import Generator, Iterator, Sequence

import numpy as np

from pdfnet_core.architecture import LATERALS, WIDTH
from pdfnet_core.arrays import Array
from pdfnet_core.engines.folding import classifier_shares, folded
from pdfnet_core.engines.packing import as_matrix, in_pairs, in_vectors, stem
from pdfnet_core.model_file import Model

_DEVIATIONS = 32
"""How far above its mean a channel can go."""
_TOP = 32767
_STEM_LEVELS = 64
_ROUNDING_ROOM = 32
_TINY, _DEAD_VARIANCE = 1e-12, 1e-6
_BYTE_DEVIATIONS, _BYTE_TOP = 16, 255
_EVEN_THEN_ODD = np.arange(WIDTH).reshape(-1, 2).T.ravel()


def pack_fixed(model: Model, byte_weights: int = 0) -> Array:
    """Return the weights as native/network.c lays them out, in 32-bit words.

    For int8, `byte_weights` is the largest magnitude that an 8-bit weight may have.
    """
    pieces = _pieces(model, byte_weights)
    return np.concatenate([piece.ravel().view(np.float32) for piece in pieces])


def _pieces(model: Model, byte_weights: int) -> Iterator[Array]:
    means, matrix = stem(model)
    yield in_vectors(np.append(np.rint(means * _STEM_LEVELS), 0).astype(np.int16).view(np.int32))
    # Each column of the window is padded to whole words.
    matrix, source = np.insert(matrix, [9, 18, 27], 0, axis=0), np.full(30, 1 / _STEM_LEVELS)
    yield from _mix(matrix, source, mixed := _unit(model, "stages.0.0.mix"))
    features = yield from _refine(model, "stages.0.0", mixed)
    added = []
    for stage, share in enumerate(classifier_shares(model)):
        modules = len(model.architecture.stages[stage])
        for index in range(stage == 0, modules):
            features = yield from _glance(model, f"stages.{stage}.{index}", features, byte_weights)
        yield from _head(model, f"heads.{stage}", share, features)
        added.append(features[-modules * WIDTH :])
    if model.boxes:
        yield from _box_branch(model, added[-LATERALS:], byte_weights)


def _box_branch(model: Model, stages: Sequence[Array], byte_weights: int) -> Iterator[Array]:
    laterals = []
    for index, source in enumerate(stages):
        laterals.append(_unit(model, name := f"boxes.laterals.{index}"))
        yield from _mix(_matrix(model, name), source, laterals[-1])
    features = yield from _glance(model, "boxes.glance", np.concatenate(laterals), byte_weights)
    yield from _head(model, "boxes.head", model.tensors["boxes.output.weight"], features)


def _glance(
    model: Model, name: str, features: Array, byte_weights: int
) -> Generator[Array, None, Array]:
    """Yield a module's weights, and return the features' units with those of its output."""
    rows, source = _depthwise(_matrix(model, spread := f"{name}.spread"), features)
    matrix, mixed = _matrix(model, f"{name}.mix"), _unit(model, f"{name}.mix")
    if byte_weights:
        # The row of factors now narrows the result to bytes.
        factors = source / _unit(model, spread, _BYTE_DEVIATIONS, _BYTE_TOP) * (_TOP + 1)
        rows[-1] = np.floor(factors).clip(1, _TOP)
        source = source / rows[-1] * (_TOP + 1)
        usual = _rectified_mean(*_distribution(model, spread)) / source
        mix = _mix_bytes(_in_levels(matrix, source), usual, mixed, byte_weights)
    else:
        mix = _mix(matrix, source, mixed)
    yield from np.hsplit(rows, len(features) // WIDTH)
    yield from mix
    output = yield from _refine(model, name, mixed)
    return np.append(features, output)


def _refine(model: Model, name: str, mixed: Array) -> Generator[Array, None, Array]:
    wanted = _unit(model, f"{name}.refine1")
    rows, refined = _depthwise(_matrix(model, f"{name}.refine1"), mixed, wanted)
    yield rows
    wanted = np.hypot(mixed, _unit(model, f"{name}.refine2"))
    rows, output = _depthwise(_matrix(model, f"{name}.refine2"), refined, wanted, mixed)
    yield rows
    return output


def _head(model: Model, name: str, share: Array, features: Array) -> Iterator[Array]:
    matrix = _in_levels(_matrix(model, name), features)
    scale = _widest_scale(matrix)
    yield in_pairs(_as_words(matrix * scale))
    yield in_vectors((share[..., 0, 0] / scale).astype(np.float32))


def _matrix(model: Model, unit: str) -> Array:
    """Return a layer's weights and biases. A channel that never varied in training is constant.

    Its norm multiplies by hundreds, and the room for that would leave no levels for the others.
    """
    kernel, bias = folded(model, unit)
    is_dead = model.tensors[f"{unit}.norm.running_var"] < _DEAD_VARIANCE
    kernel[is_dead], bias[is_dead] = 0, model.tensors[f"{unit}.norm.bias"][is_dead]
    return as_matrix(kernel, bias)


def _unit(model: Model, unit: str, deviations: int = _DEVIATIONS, levels: int = _TOP) -> Array:
    """Return the quantisation step of each of a layer's output channels."""
    mean, deviation = _distribution(model, unit)
    top: Array = np.maximum(mean, 0) + deviations * deviation + _TINY
    return top / levels


def _distribution(model: Model, unit: str) -> tuple[Array, Array]:
    """Return the mean and standard deviation of a layer's channels, before its ReLU."""
    gain, bias = (model.tensors[f"{unit}.norm.{part}"].astype(float) for part in ("weight", "bias"))
    return bias, np.abs(gain)


def _rectified_mean(mean: Array, deviation: Array) -> Array:
    """Return the mean of normal distributions after a ReLU."""
    z = mean / (deviation + _TINY)
    above = np.array([math.erfc(-own / math.sqrt(2)) / 2 for own in z])
    return np.asarray(mean * above + deviation * np.exp(-z * z / 2) / math.sqrt(math.tau))


def _in_levels(matrix: Array, source: Array) -> Array:
    levels: Array = matrix * np.append(source, 1)[:, None]
    return levels


def _reach(weights: Array, bias: Array) -> Array:
    """Return the largest magnitude that each output can have, for inputs from 0 to `_TOP`."""
    rising, falling = (np.maximum(sign * weights, 0).sum(0) for sign in (1, -1))
    reach: Array = _TOP * np.maximum(rising, falling) + np.abs(bias) + _TINY
    return reach


def _depthwise(
    matrix: Array, source: Array, wanted: Array | None = None, residual: Array | None = None
) -> tuple[Array, Array]:
    """Return the kernel's rows, and the unit of its output: near `wanted`, if that is given."""
    weights = np.vstack([matrix[:-1] * source, 0 * source if residual is None else residual])
    unit = _reach(weights, matrix[-1]) / (_TOP - _ROUNDING_ROOM)
    factor = np.clip(unit // (unit if wanted is None else wanted), 1, 256)
    *taps, skip = weights / unit * (_TOP + 1)
    rows = np.array([*taps, matrix[-1] / unit, skip, _TOP // factor, factor])
    return np.rint(rows).astype(np.int16), unit / factor


def _widest_scale(matrix: Array) -> Array:
    """Return each column's largest scale at which weights fit 16 bits, and sums 32."""
    # Rounding can add half a level to each weight.
    room = 2**31 - _TOP * len(matrix) - 2**20
    largest = np.abs(matrix[:-1]).max(0) + _TINY / _TOP
    scale: Array = np.minimum(_TOP / largest, room / _reach(matrix[:-1], matrix[-1]))
    return scale


def _mix(matrix: Array, source: Array, unit: Array) -> Iterator[Array]:
    """Yield a 1x1 convolution's weights and shifts. `unit` is raised in place if it is too fine."""
    levels = _in_levels(matrix, source)
    widest = _widest_scale(levels)
    np.maximum(unit, 1 / widest, out=unit)
    shift = np.clip(np.floor(np.log2(widest * unit)), 0, 20)
    levels *= 2**shift / unit
    levels[-1] += 2**shift // 2
    yield _as_words(levels)[:, _EVEN_THEN_ODD]
    yield shift[_EVEN_THEN_ODD].astype(np.int32)


def _mix_bytes(levels: Array, usual: Array, unit: Array, largest: int) -> Iterator[Array]:
    """Like `_mix`, with 8-bit weights. `usual` is each input's mean level.

    The weights fill their range, so `unit` is set in place to the nearest that a shift can reach.
    """
    scale = np.minimum(largest / (np.abs(levels[:-1]).max(0) + _TINY), 2**14 / unit)
    shift = np.ceil(np.log2(scale * unit)).clip(0)
    unit[:] = 2**shift / scale
    exact, weights = levels * scale, np.rint(levels[:-1] * scale)
    # The bias makes up for what rounding the weights changes on average.
    bias = exact[-1] + usual @ (exact[:-1] - weights) + 2**shift // 2
    words = weights.T.astype(np.int8, order="C").view(np.int32).T
    yield np.vstack([words, np.rint(bias), shift]).astype(np.int32)[:, _EVEN_THEN_ODD]


def _as_words(levels: Array) -> Array:
    """Pack two inputs' int16 weights into each 32-bit word. The last row holds the biases."""
    pairs = np.rint(levels[:-1].T).astype(np.int16, order="C").view(np.int32).T
    return np.vstack([pairs, np.rint(levels[-1]).astype(np.int32)])
