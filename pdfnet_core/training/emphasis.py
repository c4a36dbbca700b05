"""How many times each pixel counts in the loss."""

from collections.abc import Sequence

import cv2
import numpy as np

from pdfnet_core.arrays import Pixels
from pdfnet_core.perception.objects import KINDS

# Areas in pixels: from the first, an object needs no help; under the second, it cannot be told.
_AMPLE, _LEAST = 40 * 40, 5 * 5


def emphasis(labels: Pixels, names: Sequence[str], most: int) -> Pixels:
    """Let a small sign or light count about as much as a large one, up to `most` times a pixel.

    Its surroundings count as much, or the model would learn to draw it too large.
    """
    counts = np.ones_like(labels)
    for label, name in enumerate(names):
        if KINDS.get(name) not in ("sign", "light") or not (own := labels == label).any():
            continue
        regions = cv2.connectedComponentsWithStats(own.view(np.uint8))[2][1:]
        for x, y, width, height, area in regions[regions[:, cv2.CC_STAT_AREA] >= _LEAST].tolist():
            rim = min(width, height) // 2 + 2
            near = counts[max(0, y - rim) : y + height + rim, max(0, x - rim) : x + width + rim]
            np.maximum(near, min(most, round(_AMPLE / area)), out=near)
    return counts
