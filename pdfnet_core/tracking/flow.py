"""Sparse optical flow between two frames. Lengths are in frame widths."""

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels

_WIDTH, _WINDOW, _LEVELS = 620, 11, 3
_MAX_ROUND_TRIP_PIXELS = 1.0
_CORNERS = 60


def small_grey(rgb: Pixels) -> Pixels:
    height = min(max(round(len(rgb) * _WIDTH / rgb.shape[1]), 1), 4 * _WIDTH)
    return cv2.cvtColor(cv2.resize(rgb, (_WIDTH, height)), cv2.COLOR_RGB2GRAY)


def optical_flow(earlier: Pixels, later: Pixels, positions: Array) -> Array:
    """Return how far `later`'s points (N, 2) moved, or NaN where the backward check fails."""
    now = (positions * _WIDTH).astype(np.float32)
    before, back = _lucas_kanade(later, earlier, now)
    again, forth = _lucas_kanade(earlier, later, before)
    is_ok = back & forth & (np.linalg.norm(again - now, axis=1) < _MAX_ROUND_TRIP_PIXELS)
    return np.where(is_ok[:, None], (now - before) / _WIDTH, np.nan)


def tracked_share(earlier: Pixels, later: Pixels) -> float:
    """Return the share of `later`'s corners that can be tracked to `earlier`; 1 if it has none."""
    corners = cv2.goodFeaturesToTrack(cv2.pyrDown(later), _CORNERS, 0.02, _WINDOW)
    if corners is None:
        return 1
    return float(np.isfinite(optical_flow(earlier, later, corners[:, 0] * 2 / _WIDTH)[:, 0]).mean())


def _lucas_kanade(start: Pixels, end: Pixels, points: Array) -> tuple[Array, Array]:
    positions, found, _ = cv2.calcOpticalFlowPyrLK(
        start, end, points, points.copy(), winSize=(_WINDOW, _WINDOW), maxLevel=_LEVELS
    )
    return positions, found.ravel() > 0
