"""Places from the camera alone: bearings of one thing, taken along the path, cross at it.

Each thing is followed by its direction and its nearness (one over its distance) from where it was
first seen, in a Kalman filter. That is sound even while the distance is wholly unknown. The
tracker's ids are not used, since they hop between neighbours.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.mapping.sightings import Bearing, Spot
from pdfnet_core.mapping.slide import Slide
from pdfnet_core.tracking.tracker import greedy_assignment

_FIRST_NEARNESS, _NEARNESS_DOUBT = 1 / 25, 1 / 18
_GATE, _UNPROVEN_COST, _SLOPE_DOUBT = 12.0, 3.0, 0.01
_MEMORY_FRAMES = 5
_LEAST_BEARINGS, _LEAST_PARALLAX, _MOST_SIGMA = 3, math.radians(2.5), 1.0
# Bearings from nearly one place share their errors, so a standing camera must not add them up.
_LEAST_STEP = 0.1
# How far the poses stray sideways over a metre. GNSS slides, and a camera sits a little askew.
_WANDER = 0.03


class _Expected(NamedTuple):
    azimuth: float
    by_angle: float
    by_nearness: float
    """The azimuth's derivatives."""
    variance: float
    growth: float
    """How many times larger it looks than at first."""


@dataclass
class _Ray:
    origin: tuple[float, float]
    angle: float
    covariance: tuple[float, float, float]
    last: Bearing
    last_eye: Sequence[float]
    last_growth: float = 1.0
    nearness: float = _FIRST_NEARNESS
    count: int = 1
    misses: int = 0

    def expect(self, eye: Sequence[float]) -> _Expected:
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        dx, dy = eye[0] - self.origin[0], eye[1] - self.origin[1]
        x, y = cos - self.nearness * dx, sin - self.nearness * dy
        squared = max(x * x + y * y, 1e-4)
        a, n = (x * cos + y * sin) / squared, (y * dx - x * dy) / squared
        aa, an, nn = self.covariance
        return _Expected(
            math.atan2(y, x), a, n, a * a * aa + 2 * a * n * an + n * n * nn, squared**-0.5
        )

    def wander(self, metres: float) -> None:
        """Old bearings then count for less. To the camera, it is the thing that has shifted."""
        aa, an, nn = self.covariance
        self.covariance = aa + metres * (_WANDER * self.nearness) ** 2, an, nn

    def follow(self, bearing: Bearing, eye: Sequence[float], expected: _Expected) -> None:
        self.misses = 0
        if bearing.is_at_side or math.dist(eye, self.last_eye) < _LEAST_STEP:
            return
        (aa, an, nn), (_, a, n, variance, _) = self.covariance, expected
        total, surprise = variance + bearing.sigma**2, _turn(bearing.azimuth - expected.azimuth)
        to_angle, to_nearness = (aa * a + an * n) / total, (an * a + nn * n) / total
        self.angle += to_angle * surprise
        self.nearness += to_nearness * surprise
        self.covariance = (
            aa - to_angle**2 * total,
            an - to_angle * to_nearness * total,
            nn - to_nearness**2 * total,
        )
        self.last, self.last_eye, self.last_growth = bearing, eye, self.expect(eye).growth
        self.count += 1

    def spot(self) -> Spot | None:
        parallax = abs(_turn(self.last.azimuth - self.angle))
        if self.count < _LEAST_BEARINGS or parallax < _LEAST_PARALLAX or self.nearness <= 0:
            return None
        distance, cos, sin = 1 / self.nearness, math.cos(self.angle), math.sin(self.angle)
        ax, ay, nx, ny = -sin * distance, cos * distance, -cos * distance**2, -sin * distance**2
        aa, an, nn = self.covariance
        spot = Spot(
            self.origin[0] + cos * distance,
            self.origin[1] + sin * distance,
            ax * ax * aa + 2 * ax * nx * an + nx * nx * nn,
            ax * ay * aa + (ax * ny + nx * ay) * an + nx * ny * nn,
            ay * ay * aa + 2 * ay * ny * an + ny * ny * nn,
        )
        return spot if spot.sigma < _MOST_SIGMA else None


class Triangulator:
    def __init__(self) -> None:
        self._rays: list[_Ray] = []
        self._eye: Sequence[float] | None = None
        self._slide = Slide()

    def __call__(
        self, bearings: Sequence[Bearing], eye: Sequence[float], vehicle: Array | None = None
    ) -> dict[Bearing, Spot]:
        """Return the places of those of a frame's bearings that have enough parallax by now."""
        rays, spots, (dx, dy) = self._rays, {}, self._slide(vehicle)
        eye = eye[0] - dx, eye[1] - dy, eye[2]
        metres, self._eye = math.dist(eye, self._eye or eye), eye
        for ray in rays:
            ray.wander(metres)
        expected = [ray.expect(eye) for ray in rays]
        matches = self._match(bearings, expected) if rays and bearings else {}
        for ray in rays:
            ray.misses += 1
        for index, bearing in enumerate(bearings):
            if (row := matches.get(index)) is not None:
                rays[row].follow(bearing, eye, expected[row])
                if rays[row].last is bearing and (spot := rays[row].spot()):
                    spots[bearing] = spot._replace(x=spot.x + dx, y=spot.y + dy)
            elif not bearing.is_at_side:
                doubt = bearing.sigma**2, 0, _NEARNESS_DOUBT**2
                rays.append(_Ray((eye[0], eye[1]), bearing.azimuth, doubt, bearing, eye))
        self._rays = [ray for ray in rays if ray.misses <= min(ray.count, _MEMORY_FRAMES)]
        return spots

    def _match(self, bearings: Sequence[Bearing], expected: Sequence[_Expected]) -> dict[int, int]:
        def table(items: Sequence[Bearing]) -> Array:
            return np.array([(b.azimuth, b.sigma, b.width, b.bottom, b.top) for b in items]).T

        azimuth, sigma, width, bottom, top = table(bearings)
        ahead, _, _, variance, growth = np.array(expected).T[..., None]
        last_growth, count = np.array([(r.last_growth, r.count) for r in self._rays]).T[..., None]
        widths, bottoms, tops = table([ray.last for ray in self._rays])[2:, :, None] * (
            growth / last_growth
        )
        costs = _turn(azimuth - ahead) ** 2 / (variance + sigma**2)
        costs += 4 * np.log((width + 2 * sigma) / (widths + 2 * sigma)) ** 2
        # A mask gains and loses its ends, so one of the two in place is enough.
        slack = _SLOPE_DOUBT + 0.25 * (top - bottom) + 0.1 * abs(top)
        costs += (np.minimum(abs(top - tops), abs(bottom - bottoms)) / slack) ** 2
        costs += _UNPROVEN_COST / count
        names = np.array([[ray.last.detection.name] for ray in self._rays])
        costs[names != np.array([bearing.detection.name for bearing in bearings])] = _GATE
        return {column: row for row, column in greedy_assignment(costs, _GATE)}


def _turn(angle: Any) -> Any:
    return (angle + math.pi) % math.tau - math.pi
