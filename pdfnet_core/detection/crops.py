"""Cutting a detection out of its frame, as the reader sees it."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels

Box = Sequence[float]
"""Left, top, width and height, in the frame's pixels."""

CROP_SIDE = 40
CROP_CONTEXT = 1.4
"""A crop spans this many times its box, since the detector often cuts a large sign short."""
INPUT_CHANNELS = 4

# In grey levels. It keeps the noise of a flat crop from being stretched into a picture.
_CONTRAST_FLOOR = 4
_CLOSER_SHARE = 0.87


def cut(rgb: Pixels, box: Box, side: int = CROP_SIDE, context: float = CROP_CONTEXT) -> Pixels:
    """Return the box and its surroundings, stretched to a square of `side` pixels.

    Beyond the frame, its edge is repeated.
    """
    columns, step_x, start_x = _span(box[0], box[2], rgb.shape[1], 2 * side, context)
    rows, step_y, start_y = _span(box[1], box[3], rgb.shape[0], 2 * side, context)
    # Sampling at twice the size and then averaging smooths a large box at a fixed cost.
    doubled = cv2.warpAffine(
        rgb[rows, columns],
        np.array([[step_x, 0, start_x], [0, step_y, start_y]]),
        (2 * side, 2 * side),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    return cv2.resize(doubled, (side, side), interpolation=cv2.INTER_AREA)


def closer(crop: Pixels) -> Pixels:
    """Return the crop with less of its surroundings, at the same size."""
    return cut(crop, (0, 0, CROP_SIDE, CROP_SIDE), context=_CLOSER_SHARE)


def _span(
    low: float, length: float, limit: int, samples: int, context: float
) -> tuple[slice, float, float]:
    """Along one axis, return the pixels needed, and the samples' step and start within them."""
    step = length * context / samples
    start = low + length * (1 - context) / 2 + step / 2 - 0.5
    first = min(max(math.floor(start), 0), limit - 1)
    last = max(math.ceil(start + step * samples), first)
    return slice(first, last + 1), step, start - first


def network_input(crops: Sequence[Pixels] | Pixels) -> Array:
    """Return float32 crops with four channels: RGB at a standard contrast, and plain brightness.

    A sign reads the same in any light, but only brightness tells a lit lamp from a dark one.
    """
    inputs = np.empty((len(crops), CROP_SIDE, CROP_SIDE, INPUT_CHANNELS), np.float32)
    mixing = np.zeros((INPUT_CHANNELS, 4), np.float32)
    mixing[3] = 1 / 255, 1 / 255, 1 / 255, -1.5
    for crop, own in zip(crops, inputs, strict=True):
        mean, spread = (value.item() for value in cv2.meanStdDev(crop.reshape(CROP_SIDE, -1)))
        gain = 1 / (spread + _CONTRAST_FLOOR)
        mixing[0, 0] = mixing[1, 1] = mixing[2, 2] = gain
        mixing[:3, 3] = -mean * gain
        cv2.transform(crop.astype(np.float32), mixing, own)
    return inputs
