"""Per-pixel loss weights that favour small and thin objects."""

from collections.abc import Sequence

import cv2
import numpy as np

from pdfnet_core.arrays import Pixels
from pdfnet_core.detection.objects import category_of

# Areas in pixels: from the first, an object needs no help; under the second, it cannot be told.
_AMPLE, _LEAST = 40 * 40, 5 * 5
# A pole as wide as this needs no help.
_THICK = np.ones((1, 9), np.uint8)
_POLE_RIM = np.ones((1, 7), np.uint8)


def emphasis(labels: Pixels, names: Sequence[str], small: int, thin: int) -> Pixels:
    """Let small signs and lights, and thin poles, count more, as `Loss` says.

    Their surroundings count as much, or the model would learn to draw them too large.
    """
    counts = np.ones_like(labels)
    for label, name in enumerate(names):
        if category_of(name) == "other" or not (mask := (labels == label).view(np.uint8)).any():
            continue
        if category_of(name) == "pole":
            narrow = cv2.morphologyEx(mask, cv2.MORPH_TOPHAT, _THICK)
            np.maximum(counts, cv2.dilate(narrow, _POLE_RIM) * thin, out=counts)
        else:
            _raise_small(counts, mask, small)
    return counts


def _raise_small(counts: Pixels, mask: Pixels, most: int) -> None:
    """Let each region count about as much as a large one, up to `most` times a pixel."""
    regions = cv2.connectedComponentsWithStats(mask)[2][1:]
    for x, y, width, height, area in regions[regions[:, cv2.CC_STAT_AREA] >= _LEAST].tolist():
        rim = min(width, height) // 2 + 2
        near = counts[max(0, y - rim) : y + height + rim, max(0, x - rim) : x + width + rim]
        np.maximum(near, min(most, round(_AMPLE / area)), out=near)
