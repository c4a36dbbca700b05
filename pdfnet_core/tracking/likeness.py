"""Detecting a scene cut between two frames, by correlating their thumbnails."""

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels

_WIDTH, _HEIGHT = 48, 24
_MAX_SHIFT_X, _MAX_SHIFT_Y = 6, 1
# In a town, frames 0.3 s apart correlate above 0.5, and few unrelated streets reach this.
_MIN_CORRELATION = 0.4


def thumbnail(rgb: Pixels) -> Array:
    """Return a small grey image, high-pass filtered to remove what all streets have in common."""
    samples = cv2.resize(rgb, (4 * _WIDTH, 4 * _HEIGHT), interpolation=cv2.INTER_NEAREST)
    grey = cv2.cvtColor(samples, cv2.COLOR_RGB2GRAY)
    small = cv2.resize(grey, (_WIDTH, _HEIGHT), interpolation=cv2.INTER_AREA).astype(np.float32)
    return cv2.subtract(small, cv2.blur(small, (9, 9)))


def resembles(earlier: Array, later: Array) -> bool:
    """Compare two thumbnails. A blank one resembles any."""
    middle = later[_MAX_SHIFT_Y:-_MAX_SHIFT_Y, _MAX_SHIFT_X:-_MAX_SHIFT_X]
    if min(earlier.std(), middle.std()) < 0.5:
        return True
    correlation = cv2.matchTemplate(earlier, middle, cv2.TM_CCOEFF_NORMED)
    return bool(correlation.max() >= _MIN_CORRELATION)
