"""How places have moved since the last picture, by optical flow. Lengths are in frame widths."""

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels

_WIDTH, _WINDOW, _LEVELS = 620, 11, 3
_MOST_RETURN_PIXELS = 1.0
_CORNERS = 60


def small_grey(rgb: Pixels) -> Pixels:
    height = min(max(round(len(rgb) * _WIDTH / rgb.shape[1]), 1), 4 * _WIDTH)
    return cv2.cvtColor(cv2.resize(rgb, (_WIDTH, height)), cv2.COLOR_RGB2GRAY)


def moves(earlier: Pixels, later: Pixels, places: Array) -> Array:
    """Return how far each of `later`'s places has come; NaN where it cannot be traced both ways."""
    now = (places * _WIDTH).astype(np.float32)
    before, back = _follow(later, earlier, now)
    again, forth = _follow(earlier, later, before)
    is_sure = back & forth & (np.linalg.norm(again - now, axis=1) < _MOST_RETURN_PIXELS)
    return np.where(is_sure[:, None], (now - before) / _WIDTH, np.nan)


def traceable_share(earlier: Pixels, later: Pixels) -> float:
    """Return the share of `later`'s corners that can be traced to `earlier`; 1 if it has none."""
    corners = cv2.goodFeaturesToTrack(cv2.pyrDown(later), _CORNERS, 0.02, _WINDOW)
    if corners is None:
        return 1
    return float(np.isfinite(moves(earlier, later, corners[:, 0] * 2 / _WIDTH)[:, 0]).mean())


def _follow(start: Pixels, end: Pixels, points: Array) -> tuple[Array, Array]:
    places, found, _ = cv2.calcOpticalFlowPyrLK(
        start, end, points, points.copy(), winSize=(_WINDOW, _WINDOW), maxLevel=_LEVELS
    )
    return places, found.ravel() > 0
