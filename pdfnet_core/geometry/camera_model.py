"""From points to the pixels of one image, and back to rays.

The formulas are OpenCV's. Its own functions take too long for a whole scan, fold points from
outside the lens's field back into the picture, and end at 90 degrees from the axis.
"""

import math
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.geometry.rigid import inverse, move

MIN_RANGE_METRES = 0.1
_UNDISTORTING_STEPS = 5


@dataclass(frozen=True)
class CameraModel:
    """Intrinsics in pixels, where a pixel's centre has whole coordinates, and distortion.

    Points and rays are (3, N), in metres in the optical frame that the image's header names.
    """

    focal: tuple[float, float]
    center: tuple[float, float]
    shape: tuple[int, int]
    radial: tuple[float, ...] = ()
    """k1 to k6, or for a fisheye k1 to k4."""
    tangential: tuple[float, float] = (0, 0)
    is_fisheye: bool = False
    extrinsics: Array | None = field(default=None, compare=False)
    """4x4, from the header's frame to the camera's own, for rectification or a stereo baseline."""

    @property
    def origin(self) -> Array:
        return np.zeros(3) if self.extrinsics is None else inverse(self.extrinsics)[:3, 3]

    @property
    def max_angle(self) -> float:
        """The angle from the optical axis, in radians, beyond which nothing is in the image."""
        return float(_radius_table(self)[0][-1])

    def project(self, points: Array) -> tuple[Array, Array, Array]:
        """Return the indices of the points that are in the picture, and their columns and rows."""
        points = points if self.extrinsics is None else move(self.extrinsics, points)
        with np.errstate(all="ignore"):
            ranges = np.einsum("in,in->n", points, points, dtype=np.result_type(points, np.float32))
            is_clear = np.sqrt(ranges, out=ranges) > MIN_RANGE_METRES
            ranges *= math.cos(self.max_angle)
            inside = np.flatnonzero(is_clear & (points[2] > ranges))
            across, down = self._distort(*points.take(inside, 1))
        u = self.focal[0] * across + (self.center[0] + 0.5)
        v = self.focal[1] * down + (self.center[1] + 0.5)
        seen = np.flatnonzero((u >= 0) & (u < self.shape[1]) & (v >= 0) & (v < self.shape[0]))
        return inside[seen], u[seen].astype(np.int32), v[seen].astype(np.int32)

    def rays(self, columns: Array, rows: Array) -> Array:
        """Return the direction, of length 1, in which each pixel looks from `origin`."""
        rays = self.camera_rays(columns, rows)
        if self.extrinsics is not None:
            rays = np.einsum("ji,jn->in", self.extrinsics[:3, :3], rays)
        return rays

    def camera_rays(self, columns: Array, rows: Array) -> Array:
        """Return each pixel's unit ray in the camera's own frame, without `extrinsics`."""
        seen = np.array([columns, rows], float) - np.reshape(self.center, (2, 1))
        seen /= np.reshape(self.focal, (2, 1))
        angles, radii = _radius_table(self)
        radial_only = seen
        for _ in range(_UNDISTORTING_STEPS if any(self.tangential) else 1):
            radius = np.maximum(np.hypot(*radial_only), 1e-12)
            angle = np.interp(radius, radii, angles)
            sideways = radial_only * (np.sin(angle) / radius)
            if any(self.tangential):
                radial_only = seen - self._tangential_shift(*sideways / np.cos(angle))
        return np.vstack([sideways, np.cos(angle)])

    def _distort(self, x: Array, y: Array, z: Array) -> tuple[Array, Array]:
        if self.is_fisheye:
            sideways = np.maximum(np.hypot(x, y), 1e-9)
            angle = np.arctan2(sideways, z)
            scale = angle * self._radial_factor(angle * angle) / sideways
            return x * scale, y * scale
        x, y = x / z, y / z
        if not any(self.radial + self.tangential):
            return x, y
        factor, (dx, dy) = self._radial_factor(x * x + y * y), self._tangential_shift(x, y)
        return x * factor + dx, y * factor + dy

    def _radial_factor(self, squared: Array) -> Array:
        split = 4 if self.is_fisheye else 3
        return _polynomial(self.radial[:split], squared) / _polynomial(self.radial[split:], squared)

    def _tangential_shift(self, x: Array, y: Array) -> tuple[Array, Array]:
        (p1, p2), squared = self.tangential, x * x + y * y
        dx = 2 * p1 * x * y + p2 * (squared + 2 * x * x)
        dy = p1 * (squared + 2 * y * y) + 2 * p2 * x * y
        return dx, dy


def _polynomial(coefficients: tuple[float, ...], x: Array) -> Array:
    """Return 1 + c1 x + c2 x^2 and so on."""
    total = np.zeros_like(x)
    for coefficient in reversed(coefficients):
        total = (total + coefficient) * x
    return total + 1


@lru_cache(maxsize=8)
def _radius_table(camera: CameraModel) -> tuple[Array, Array]:
    """Tabulate angles in radians against distorted radii, as far as both increase."""
    angles = np.linspace(0, math.radians(150 if camera.is_fisheye else 89), 3000)
    ideal = angles if camera.is_fisheye else np.tan(angles)
    with np.errstate(all="ignore"):
        radii = ideal * camera._radial_factor(ideal * ideal)
        corner = np.maximum(camera.center, np.subtract(camera.shape[::-1], camera.center))
        corner = corner / camera.focal
        # Well past the picture's corners the table is of no use, and would only admit more points.
        valid = np.append((np.diff(radii) > 0) & (radii[:-1] < 1.2 * np.hypot(*corner)), False)
    count = int(np.argmin(valid)) + 1
    return angles[:count], radii[:count]
