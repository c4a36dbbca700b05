"""The shape of the ground around the camera: a plane, and the ramps that leave it.

Points are (3, N), in metres from the camera, along the level axes.
"""

import numpy as np

from pdfnet_core.arrays import Array

_PLANE_POINTS, _MIN_PLANE_POINTS = 200, 20
_DAMPING = np.diag([1, 1, 1e-6])
_SECTORS, _RINGS = 90, 28
"""A ring is a metre wide."""
# Ground rises by at most this much a metre, over at most this many metres that are not seen.
_STEEPEST, _LONGEST_GAP = 0.3, 6
_NOISE, _KERB = 0.08, 0.2


def fit_plane(points: Array) -> Array | None:
    """Return a, b and c of z = a x + b y + c, for the nearer half of the points.

    The fit is reweighted from a level plane at the median height, so it ignores mislabelled points.
    """
    if points.shape[1] < _MIN_PLANE_POINTS:
        return None
    points = points[:, :: points.shape[1] // (2 * _PLANE_POINTS) + 1]
    points = points[:, np.hypot(*points[:2]).argsort()[: points.shape[1] // 2]]
    design, heights = points.T.astype(float), points[2].astype(float)
    design[:, 2] = 1
    plane = np.array([0, 0, np.sort(heights)[len(heights) // 2]])
    for scale in (0.5, 0.1):
        errors = heights - design @ plane
        weighted = design.T / (1 + (errors / scale) ** 2) ** 2
        plane += np.linalg.solve(weighted @ design + _DAMPING, weighted @ errors)
    return plane


class Surface:
    def __init__(self, plane: Array, ground: Array) -> None:
        """`ground` holds the points that may be ground, going by their labels."""
        self._plane = plane.tolist()
        x, y, z = ground[:, np.hypot(*ground[:2]) < _RINGS]
        least, bins = np.full((2, _RINGS * _SECTORS), np.inf, np.float32), _bins(x, y)
        for table, values in zip(least, (z - self._on_plane(x, y), np.hypot(x, y)), strict=True):
            np.minimum.at(table, bins, values.astype(np.float32))
        self._rises = _follow(*least.reshape(2, _RINGS, _SECTORS))

    def height(self, x: Array, y: Array) -> Array:
        heights: Array = self._on_plane(x, y) + self._rises.take(_bins(x, y))
        return heights

    def meet(self, rays: Array) -> tuple[Array, Array]:
        """Return the indices of the rays that meet the ground, and the points where they do."""
        x, y, z = rays = rays / np.maximum(np.hypot(*rays[:2]), 1e-6)
        a, b, c = self._plane
        above = (
            np.arange(_RINGS)[:, None] * (z - a * x - b * y) - c - self._rises[:, _sectors(x, y)]
        )
        ring = (above <= 0).argmax(0)
        hits = np.flatnonzero(ring)
        before, after = above[ring[hits] - 1, hits], above[ring[hits], hits]
        return hits, rays[:, hits] * (ring[hits] + after / (before - after))

    def _on_plane(self, x: Array, y: Array) -> Array:
        a, b, c = self._plane
        heights: Array = a * x + b * y + c
        return heights


def _sectors(x: Array, y: Array) -> Array:
    sectors: Array = ((np.arctan2(y, x) / (2 * np.pi) + 1) * _SECTORS).astype(int) % _SECTORS
    return sectors


def _bins(x: Array, y: Array) -> Array:
    bins: Array = np.minimum(np.hypot(x, y), _RINGS - 1).astype(int) * _SECTORS + _sectors(x, y)
    return bins


def _follow(lowest: Array, nearest: Array) -> Array:
    """Follow each sector outwards, for as long as its lowest points can be driven up or down to."""
    beyond = np.full_like(lowest, np.inf)
    for ring in reversed(range(_RINGS - 1)):
        beyond[ring] = np.where(np.isinf(lowest[ring + 1]), beyond[ring + 1], lowest[ring + 1])
    # A ramp goes on, where the top of something that is wrongly labelled has ground behind it.
    goes_on, is_last = beyond >= lowest - _NOISE, np.isinf(beyond)
    first = int(np.isfinite(lowest).any(1).argmax())
    rises, last, reached = np.zeros_like(lowest), np.zeros(_SECTORS), np.full(_SECTORS, first)
    for ring in range(first, _RINGS):
        step, gap = lowest[ring] - last, (nearest[ring] - reached).clip(1, _LONGEST_GAP)
        is_ramp = goes_on[ring] & (~is_last[ring] | (abs(last) > _KERB))
        is_ground = (abs(step) < _STEEPEST * gap + _NOISE) & ((step < _KERB) | is_ramp)
        rises[ring] = last = np.where(is_ground, lowest[ring], last)
        reached = np.where(is_ground, nearest[ring], reached)
    return np.where(abs(rises) < _NOISE, 0, rises)
