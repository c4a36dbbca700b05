"""One mapped thing, and what is kept to refine it."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.mapping.crop import crop_in_context, crop_quality
from pdfnet_core.mapping.sightings import Sighting, Spot

_SIZES_KEPT = 15
# Poses err alike from frame to frame, which no number of sightings averages out.
_LEAST_SIGMA = 0.03
_MOST_BELIEF = 12.0
STOREY = 2.0
"""A camera that is this much higher or lower than before may be on another level."""
# Motion is judged by this many places. Slow motion shows only among those that are strides apart.
_ROW, _STRIDES = 12, (2, 5, 10)
_TRAIL = _ROW * max(_STRIDES)
# A thing moves if its places lie in a row, and span more than this: in metres, in their own
# standard deviations, and for each metre of the camera's way, along which the poses drift.
_LEAST_WAY, _WAY_SIGMAS, _DRIFT, _STRAIGHT = 0.1, 1.5, 0.1, 0.85
_BETTER_CROP = 1.3

_Trail = tuple[tuple[Spot, Sequence[float]], ...]


@dataclass(frozen=True, slots=True)
class Landmark:
    """In metres in the map's frame."""

    id: str
    name: str
    position: tuple[float, float, float]
    """Its middle."""
    size: tuple[float, float, float]
    sigma: float
    """The standard deviation of its place on the ground, where that is largest."""
    sightings: int
    crop: bytes | None = field(default=None, compare=False, repr=False)
    """Its best picture, as JPEG."""


@dataclass(eq=False, slots=True)
class Candidate:
    """A thing that has been sighted, in the map's level axes. It gets an id once it is believed."""

    name: str
    spot: Spot
    bottom: float
    top: float
    width: float
    id: str = ""
    count: int = 0
    belief: float = 0.0
    """Up with each sighting, and down each time that it is in plain view and not seen."""
    seen_in: int = -1
    """The number of the last frame that saw it."""
    seen_from: float = math.nan
    """The camera's height in that frame."""
    sizes: tuple[tuple[float, float, float], ...] = ()
    trail: _Trail = ()
    """The last places that it was seen at and from, in frames that follow one another."""
    crop: bytes | None = None
    crop_quality: float = 0.0
    stored: Landmark | None = None
    """It as a landmark, until it changes."""

    @classmethod
    def from_landmark(cls, landmark: Landmark, level: Array | None) -> "Candidate":
        """`level` turns the map's frame to its level axes, unless those are the same."""
        x, y, z = landmark.position if level is None else (level @ landmark.position).tolist()
        width, _, height = landmark.size
        variance, ends = max(landmark.sigma, _LEAST_SIGMA) ** 2, (z - height / 2, z + height / 2)
        known = cls(landmark.name, Spot(x, y, variance, 0, variance), *ends, width, landmark.id)
        known.count, known.belief = landmark.sightings, _MOST_BELIEF
        known.crop, known.stored = landmark.crop, landmark
        return known

    def landmark(self, level: Array | None) -> Landmark:
        """Return it in the map's frame, and keep that as `stored`."""
        middle = [self.spot.x, self.spot.y, (self.bottom + self.top) / 2]
        x, y, z = middle if level is None else (level.T @ middle).tolist()
        size = self.width, self.width, self.top - self.bottom
        self.stored = Landmark(
            self.id, self.name, (x, y, z), size, self.sigma, self.count, self.crop
        )
        return self.stored

    def is_seen_from_another_level(self, height: float) -> bool:
        return abs(height - self.seen_from) > STOREY

    @property
    def sigma(self) -> float:
        return math.hypot(self.spot.sigma, _LEAST_SIGMA)

    @property
    def is_moving(self) -> bool:
        """One that was known before its row began has stood still, and the poses move."""
        row = self.trail[-_ROW:]
        return (not self.id or self.count <= len(row)) and _is_a_way(row)

    def is_creeping(self, others: Sequence["Candidate"]) -> bool:
        """Say whether it moves, however slowly, and more than the others that are in view."""
        if self.id and self.count > len(self.trail):
            return False
        for stride in _STRIDES:
            row = self.trail[::-stride][:_ROW]
            if len(row) <= _ROW // 2 or not _is_a_way(row) or _is_drift(row):
                continue
            # A heading that drifts swings all things about the camera alike.
            span = (len(row) - 1) * stride + 1
            swings = [_swing(own.trail[-span:]) for own in others if len(own.trail) >= span]
            if not swings or _swing(row) > 2 * median(swings):
                return True
        return False

    def add(self, sighting: Sighting, frame: int, rgb: Pixels | None) -> None:
        if self.count:
            self.spot = self.spot.fused(sighting.spot)
            # One that was loaded has the weight of its earlier sightings.
            own = self.bottom, self.top, self.width
            self.sizes = self.sizes or (own,) * min(self.count, _SIZES_KEPT)
        self.count, self.belief = self.count + 1, min(self.belief + 1, _MOST_BELIEF)
        earlier = self.trail if self.seen_in >= frame - 2 else ()
        self.trail = (*earlier, (sighting.spot, sighting.eye))[-_TRAIL:]
        self.seen_in, self.seen_from, self.stored = frame, sighting.seen_from, None
        bearing = sighting.bearing
        is_whole = not (bearing.is_cut or bearing.is_at_side)
        if is_whole or not self.sizes:
            size = sighting.bottom, sighting.top, sighting.width
            self.sizes = (*self.sizes, size)[-_SIZES_KEPT:]
            bottoms, tops, widths = map(sorted, zip(*self.sizes, strict=True))
            # Its ends are hidden more often than they are overshot.
            outer = len(widths) // 5
            self.bottom, self.top, self.width = bottoms[outer], tops[-1 - outer], median(widths)
        if rgb is not None:
            quality = crop_quality(bearing.detection, rgb.shape)
            if quality > _BETTER_CROP * self.crop_quality:
                self.crop, self.crop_quality = crop_in_context(rgb, bearing.detection.box), quality

    def absorb(self, twin: "Candidate") -> None:
        self.spot, self.count, self.stored = (
            self.spot.fused(twin.spot),
            self.count + twin.count,
            None,
        )
        self.belief, self.seen_in = max(self.belief, twin.belief), max(self.seen_in, twin.seen_in)
        if twin.crop_quality > self.crop_quality or not self.crop:
            self.crop, self.crop_quality = twin.crop, twin.crop_quality

    def move(self, matrix: Array) -> None:
        x, y, z, _ = (matrix @ [self.spot.x, self.spot.y, self.bottom, 1]).tolist()
        variance, rise = self.spot.sigma**2, z - self.bottom
        self.spot, self.stored, self.trail = Spot(x, y, variance, 0, variance), None, ()
        self.bottom, self.top, self.seen_from = z, self.top + rise, self.seen_from + rise
        self.sizes = tuple((b + rise, t + rise, w) for b, t, w in self.sizes)


def _is_a_way(trail: _Trail) -> bool:
    if len(trail) < 3:
        return False
    (first, start), (last, end) = trail[0], trail[-1]
    way = math.dist(first[:2], last[:2])
    doubt = _WAY_SIGMAS * math.hypot(first.sigma, last.sigma) + _DRIFT * math.dist(start, end)
    steps = (math.dist(a[:2], b[:2]) for (a, _), (b, _) in itertools.pairwise(trail))
    return way > _LEAST_WAY + doubt and way > _STRAIGHT * sum(steps)


def _is_drift(trail: _Trail) -> bool:
    """When the poses of a standing vehicle drift, a thing keeps its place beside the camera."""
    before, after = ((spot.x - eye[0], spot.y - eye[1]) for spot, eye in (trail[0], trail[-1]))
    return math.dist(before, after) < _LEAST_WAY


def _swing(trail: _Trail) -> float:
    """Return a thing's way for each metre that it is from the camera."""
    (first, _), (last, eye) = trail[0], trail[-1]
    return math.dist(first[:2], last[:2]) / max(math.dist(last[:2], eye[:2]), 1)
