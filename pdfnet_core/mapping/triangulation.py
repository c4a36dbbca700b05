"""Bearing-only triangulation: positions from the camera alone, as it moves along its path.

Each object has an extended Kalman filter of its azimuth and inverse depth from where it was first
seen, which is well behaved while the distance is still unknown. Data association does not use the
tracker's ids, since those can hop between neighbours. Units are metres and radians.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.mapping.side_slip import SideSlip
from pdfnet_core.mapping.sightings import Bearing, Estimate
from pdfnet_core.tracking.tracker import greedy_assignment

_PRIOR_INVERSE_DEPTH, _INVERSE_DEPTH_SIGMA = 1 / 25, 1 / 18
_ASSOCIATION_GATE, _UNPROVEN_COST, _SLOPE_SIGMA = 12.0, 3.0, 0.01
_MEMORY_FRAMES = 5
_MIN_BEARINGS, _MIN_PARALLAX, _MAX_SIGMA = 3, math.radians(2.5), 1.0
# Bearings from nearly one place share their errors, so a standing camera must not add them up.
_MIN_STEP = 0.1
# The poses' sideways error in metres after one metre, from GNSS drift and the camera's mounting.
_PROCESS_NOISE = 0.03


class _Prediction(NamedTuple):
    azimuth: float
    by_angle: float
    by_inverse_depth: float
    """The azimuth's derivatives by the filter's two states."""
    variance: float
    growth: float
    """How many times larger it looks than at first."""


@dataclass
class _BearingFilter:
    origin: tuple[float, float]
    angle: float
    covariance: tuple[float, float, float]
    last: Bearing
    last_viewpoint: Sequence[float]
    last_growth: float = 1.0
    inverse_depth: float = _PRIOR_INVERSE_DEPTH
    count: int = 1
    misses: int = 0

    def predict(self, viewpoint: Sequence[float]) -> _Prediction:
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        dx, dy = viewpoint[0] - self.origin[0], viewpoint[1] - self.origin[1]
        x, y = cos - self.inverse_depth * dx, sin - self.inverse_depth * dy
        squared = max(x * x + y * y, 1e-4)
        a, n = (x * cos + y * sin) / squared, (y * dx - x * dy) / squared
        aa, an, nn = self.covariance
        return _Prediction(
            math.atan2(y, x), a, n, a * a * aa + 2 * a * n * an + n * n * nn, squared**-0.5
        )

    def add_process_noise(self, metres: float) -> None:
        """Allow for the poses' drift over that distance, so that old bearings count for less."""
        aa, an, nn = self.covariance
        self.covariance = aa + metres * (_PROCESS_NOISE * self.inverse_depth) ** 2, an, nn

    def update(self, bearing: Bearing, viewpoint: Sequence[float], predicted: _Prediction) -> None:
        self.misses = 0
        if bearing.is_at_side or math.dist(viewpoint, self.last_viewpoint) < _MIN_STEP:
            return
        (aa, an, nn), (_, a, n, variance, _) = self.covariance, predicted
        total, innovation = (
            variance + bearing.sigma**2,
            _wrapped(bearing.azimuth - predicted.azimuth),
        )
        angle_gain, depth_gain = (aa * a + an * n) / total, (an * a + nn * n) / total
        self.angle += angle_gain * innovation
        self.inverse_depth += depth_gain * innovation
        self.covariance = (
            aa - angle_gain**2 * total,
            an - angle_gain * depth_gain * total,
            nn - depth_gain**2 * total,
        )
        self.last, self.last_viewpoint, self.last_growth = (
            bearing,
            viewpoint,
            self.predict(viewpoint).growth,
        )
        self.count += 1

    def estimate(self) -> Estimate | None:
        parallax = abs(_wrapped(self.last.azimuth - self.angle))
        if self.count < _MIN_BEARINGS or parallax < _MIN_PARALLAX or self.inverse_depth <= 0:
            return None
        distance, cos, sin = 1 / self.inverse_depth, math.cos(self.angle), math.sin(self.angle)
        ax, ay, nx, ny = -sin * distance, cos * distance, -cos * distance**2, -sin * distance**2
        aa, an, nn = self.covariance
        estimate = Estimate(
            self.origin[0] + cos * distance,
            self.origin[1] + sin * distance,
            ax * ax * aa + 2 * ax * nx * an + nx * nx * nn,
            ax * ay * aa + (ax * ny + nx * ay) * an + nx * ny * nn,
            ay * ay * aa + 2 * ay * ny * an + ny * ny * nn,
        )
        return estimate if estimate.sigma < _MAX_SIGMA else None


class Triangulator:
    def __init__(self) -> None:
        self._tracks: list[_BearingFilter] = []
        self._viewpoint: Sequence[float] | None = None
        self._side_slip = SideSlip()

    def __call__(
        self, bearings: Sequence[Bearing], viewpoint: Sequence[float], vehicle: Array | None = None
    ) -> dict[Bearing, Estimate]:
        """Return positions in the level axes for the bearings that have enough parallax by now."""
        tracks, estimates, (dx, dy) = self._tracks, {}, self._side_slip(vehicle)
        viewpoint = viewpoint[0] - dx, viewpoint[1] - dy, viewpoint[2]
        metres, self._viewpoint = math.dist(viewpoint, self._viewpoint or viewpoint), viewpoint
        for track in tracks:
            track.add_process_noise(metres)
        predicted = [track.predict(viewpoint) for track in tracks]
        matches = self._associate(bearings, predicted) if tracks and bearings else {}
        for track in tracks:
            track.misses += 1
        for index, bearing in enumerate(bearings):
            if (row := matches.get(index)) is not None:
                tracks[row].update(bearing, viewpoint, predicted[row])
                if tracks[row].last is bearing and (estimate := tracks[row].estimate()):
                    estimates[bearing] = estimate._replace(x=estimate.x + dx, y=estimate.y + dy)
            elif not bearing.is_at_side:
                covariance = bearing.sigma**2, 0, _INVERSE_DEPTH_SIGMA**2
                tracks.append(
                    _BearingFilter(
                        (viewpoint[0], viewpoint[1]),
                        bearing.azimuth,
                        covariance,
                        bearing,
                        viewpoint,
                    )
                )
        self._tracks = [
            track for track in tracks if track.misses <= min(track.count, _MEMORY_FRAMES)
        ]
        return estimates

    def _associate(
        self, bearings: Sequence[Bearing], predicted: Sequence[_Prediction]
    ) -> dict[int, int]:
        def table(items: Sequence[Bearing]) -> Array:
            return np.array([(b.azimuth, b.sigma, b.width, b.bottom, b.top) for b in items]).T

        azimuth, sigma, width, bottom, top = table(bearings)
        ahead, _, _, variance, growth = np.array(predicted).T[..., None]
        last_growth, count = np.array([(r.last_growth, r.count) for r in self._tracks]).T[..., None]
        widths, bottoms, tops = table([track.last for track in self._tracks])[2:, :, None] * (
            growth / last_growth
        )
        costs = _wrapped(azimuth - ahead) ** 2 / (variance + sigma**2)
        costs += 4 * np.log((width + 2 * sigma) / (widths + 2 * sigma)) ** 2
        # A mask gains and loses its ends, so one of the two in place is enough.
        slack = _SLOPE_SIGMA + 0.25 * (top - bottom) + 0.1 * abs(top)
        costs += (np.minimum(abs(top - tops), abs(bottom - bottoms)) / slack) ** 2
        costs += _UNPROVEN_COST / count
        names = np.array([[track.last.detection.name] for track in self._tracks])
        costs[names != np.array([bearing.detection.name for bearing in bearings])] = (
            _ASSOCIATION_GATE
        )
        return {column: row for row, column in greedy_assignment(costs, _ASSOCIATION_GATE)}


def _wrapped(angle: Any) -> Any:
    """Wrap an angle to the range from -pi to pi."""
    return (angle + math.pi) % math.tau - math.pi
