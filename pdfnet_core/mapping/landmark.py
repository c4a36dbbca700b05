"""One mapped thing, and what is kept to refine it."""

import math
from collections import deque
from dataclasses import dataclass, field, replace
from statistics import median

import cv2

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.mapping.sightings import Sighting, Spot

_SIZES_KEPT = 15
# Poses err alike from frame to frame, which no number of sightings averages out.
_LEAST_SIGMA = 0.03
_MOST_BELIEF = 12.0
_BETTER_CROP, _CROP_SIDE = 1.3, 128


@dataclass(frozen=True)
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


@dataclass(eq=False)
class Candidate:
    """A thing that has been sighted. It gets an id once it is believed."""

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
    sizes: deque[tuple[float, float, float]] = field(
        default_factory=lambda: deque(maxlen=_SIZES_KEPT)
    )
    crop: bytes | None = None
    crop_worth: float = 0.0
    stored: Landmark | None = None
    """What it was loaded from, until it changes."""

    @classmethod
    def from_landmark(cls, landmark: Landmark) -> "Candidate":
        (x, y, z), (width, _, height) = landmark.position, landmark.size
        variance, ends = max(landmark.sigma, _LEAST_SIGMA) ** 2, (z - height / 2, z + height / 2)
        known = cls(landmark.name, Spot(x, y, variance, 0, variance), *ends, width, landmark.id)
        known.sizes.extend([(*ends, width)] * min(landmark.sightings, _SIZES_KEPT))
        return replace(known, count=landmark.sightings, belief=_MOST_BELIEF, stored=landmark)

    def landmark(self) -> Landmark:
        position = self.spot.x, self.spot.y, (self.bottom + self.top) / 2
        size, sigma = (self.width, self.width, self.top - self.bottom), self.sigma
        return self.stored or Landmark(
            self.id, self.name, position, size, sigma, self.count, self.crop
        )

    @property
    def sigma(self) -> float:
        return math.hypot(self.spot.sigma, _LEAST_SIGMA)

    def add(self, sighting: Sighting, frame: int, rgb: Pixels | None) -> None:
        if self.count:
            self.spot = self.spot.fused(sighting.spot)
        self.count, self.belief = self.count + 1, min(self.belief + 1, _MOST_BELIEF)
        self.seen_in, self.stored = frame, None
        bearing = sighting.bearing
        is_whole = not (bearing.is_cut or bearing.is_at_side)
        if is_whole or not self.sizes:
            self.sizes.append((sighting.bottom, sighting.top, sighting.width))
            bottoms, tops, widths = map(sorted, zip(*self.sizes, strict=True))
            # Its ends are hidden more often than they are overshot.
            outer = len(widths) // 5
            self.bottom, self.top, self.width = bottoms[outer], tops[-1 - outer], median(widths)
        _, _, width, height = bearing.detection.box
        worth = bearing.detection.score * math.sqrt(width * height) * (1 if is_whole else 0.4)
        if rgb is not None and worth > _BETTER_CROP * self.crop_worth:
            self.crop, self.crop_worth = _crop(rgb, bearing.detection.box), worth

    def absorb(self, twin: "Candidate") -> None:
        self.spot, self.count, self.stored = (
            self.spot.fused(twin.spot),
            self.count + twin.count,
            None,
        )
        self.belief, self.seen_in = max(self.belief, twin.belief), max(self.seen_in, twin.seen_in)
        if twin.crop_worth > self.crop_worth:
            self.crop, self.crop_worth = twin.crop, twin.crop_worth

    def move(self, matrix: Array) -> None:
        x, y, z, _ = (matrix @ [self.spot.x, self.spot.y, self.bottom, 1]).tolist()
        variance, rise = self.spot.sigma**2, z - self.bottom
        self.spot, self.stored = Spot(x, y, variance, 0, variance), None
        self.bottom, self.top = z, self.top + rise
        self.sizes = deque(((b + rise, t + rise, w) for b, t, w in self.sizes), _SIZES_KEPT)


def _crop(rgb: Pixels, box: tuple[int, int, int, int]) -> bytes:
    left, top, width, height = box
    across, down = max(width // 3, height // 6, 4), max(height // 8, 4)
    part = rgb[
        max(top - down, 0) : top + height + down, max(left - across, 0) : left + width + across
    ]
    scale = min(1, _CROP_SIDE / max(part.shape))
    small = cv2.resize(part, [max(1, round(side * scale)) for side in part.shape[1::-1]])
    return cv2.imencode(".jpg", cv2.cvtColor(small, cv2.COLOR_RGB2BGR))[1].tobytes()
