"""The landmarks of the last stretch of the drive, in the odometry's level axes."""

import cmath
import math
from dataclasses import dataclass

from pdfnet_core.mapping.localization.view import View
from pdfnet_core.mapping.triangulation import Triangulator

_MOST_POINTS, _LONGEST_METRES = 32, 150.0
_MIN_SIGHTINGS, _FORGOTTEN_AFTER_FRAMES = 3, 10
_GATE_METRES, _GATE_SIGMAS = 0.4, 2.0
# The odometry drifts, so a new sighting counts for at least this share.
_MIN_GAIN = 0.3
_ACROSS_SIGMA = 0.08
"""The metres by which a triangulated position is off across its rays, at least."""


@dataclass
class Point:
    """One object of the pattern. Lengths are in metres."""

    name: str
    kind: str | None = None
    place: complex = 0
    anchor: complex = 0
    """The part of `place` that the odometry has measured, and that is as wrong as its scale."""
    middle: float = 0.0
    """The height of its centre."""
    sigma: float = 0.0
    """The standard deviation along `axis`, which is the least certain direction."""
    sigma_across: float = 0.0
    axis: complex = 1
    count: int = 0
    seen_in: int = 0


class Pattern:
    def __init__(self) -> None:
        self._points: list[Point] = []
        self._triangulator, self._frame = Triangulator(), 0

    def points(self) -> list[Point]:
        """Return the objects that have been seen often enough, the latest first."""
        steady = [p for p in self._points if p.count >= _MIN_SIGHTINGS]
        return sorted(steady, key=lambda own: -own.seen_in)[:_MOST_POINTS]

    def add(self, view: View) -> None:
        self._frame += 1
        # A range sensor's positions are so much better that mixing the two would only blur them.
        is_ranged = view.ranges > 0
        bearings = [] if is_ranged.any() else view.bearings
        viewpoint = view.place.real, view.place.imag, view.height
        crossed = self._triangulator(bearings, viewpoint, view.vehicle)
        for index, bearing in enumerate(view.bearings):
            if is_ranged[index]:
                place = view.place + cmath.rect(view.ranges[index], view.azimuths[index])
                anchor, sigma, gain = view.place, view.range_sigmas[index], _MIN_GAIN
                across, angle = sigma, 0.0
            elif estimate := crossed.get(bearing):
                # Each triangulation already holds the earlier bearings.
                place = anchor = complex(estimate.x, estimate.y)
                sigma, gain = estimate.sigma, 1.0
                across = math.sqrt(max(estimate.xx + estimate.yy - sigma**2, 0) + _ACROSS_SIGMA**2)
                angle = math.atan2(2 * estimate.xy, estimate.xx - estimate.yy) / 2
            else:
                continue
            point = self._point_at(bearing.detection.name, place, sigma)
            if point.seen_in == self._frame:
                continue
            # A triangulation has taken several sightings already.
            point.count += 1 if is_ranged[index] else _MIN_SIGHTINGS
            point.seen_in = self._frame
            point.kind = bearing.detection.kind or point.kind
            middle = view.height + abs(place - view.place) * (bearing.bottom + bearing.top) / 2
            gain = max(gain, 1 / point.count)
            point.place += gain * (place - point.place)
            point.anchor += gain * (anchor - point.anchor)
            point.middle += gain * (middle - point.middle)
            point.sigma += gain * (sigma - point.sigma)
            point.sigma_across += gain * (across - point.sigma_across)
            point.axis = cmath.rect(1, angle)
        self._points = [own for own in self._points if self._is_kept(own, view)]

    def _point_at(self, name: str, place: complex, sigma: float) -> Point:
        alike = (own for own in self._points if own.name == name)
        point = min(alike, key=lambda own: abs(own.place - place), default=None)
        if not point or abs(point.place - place) > _GATE_METRES + _GATE_SIGMAS * sigma:
            self._points.append(point := Point(name))
        return point

    def _is_kept(self, point: Point, view: View) -> bool:
        is_recent = self._frame - point.seen_in < _FORGOTTEN_AFTER_FRAMES
        is_near = abs(point.place - view.place) < _LONGEST_METRES
        return is_recent or (is_near and point.count >= _MIN_SIGHTINGS)
