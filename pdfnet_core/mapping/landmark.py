"""A landmark, and the running estimate that it comes from."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any, NamedTuple

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.detection.objects import is_signal
from pdfnet_core.mapping.crop import crop_in_context, crop_quality
from pdfnet_core.mapping.kinds import VOTES_KEPT, Votes, elected_kind
from pdfnet_core.mapping.sightings import Estimate, Sighting

_SIZES_KEPT = 15
# Pose errors are correlated between frames, so sightings cannot average out these metres.
_MIN_SIGMA = 0.03
_MAX_BELIEF = 12.0
STOREY = 2.0
"""A camera that is this many metres higher or lower than before may be on another level."""
# Motion is judged from this many positions. Slow motion needs them several frames apart.
_WINDOW, _STRIDES = 12, (2, 5, 10)
_TRAIL = _WINDOW * max(_STRIDES)
# An object moves if its positions follow a line and span more than the sum of a length in metres,
# a number of standard deviations, and the poses' drift for each metre that the camera has moved.
_MIN_TRAVEL, _TRAVEL_SIGMAS, _DRIFT, _STRAIGHT = 0.1, 1.5, 0.1, 0.85
_BETTER_CROP = 1.3
# A loaded landmark's kind counts as this many votes, so that a drive can outvote it.
_LOADED_VOTES = 6
CONFIRMED, CORRECTED, REJECTED = "confirmed", "corrected", "rejected"

_Trail = tuple[tuple[Estimate, Sequence[float]], ...]


class Description(NamedTuple):
    """What a landmark is, and where its centre is, in metres."""

    name: str
    kind: str | None
    kind_score: float | None
    position: tuple[float, float, float]


@dataclass(frozen=True, slots=True)
class Landmark:
    """A confirmed object in the map. Lengths are in metres, in the map's frame."""

    id: str
    name: str
    position: tuple[float, float, float]
    """The position of its centre."""
    size: tuple[float, float, float]
    sigma: float
    """The standard deviation of its horizontal position, along the least certain direction.

    It includes how far drifting poses have scattered the sightings.
    """
    sightings: int
    crop: bytes | None = field(default=None, compare=False, repr=False)
    """Its best picture, as JPEG."""
    kind: str | None = None
    """Which sign it is, by a vote over its sightings. None when unsure."""
    kind_score: float | None = None
    facing: float | None = None
    """The direction from which its kind was read, in radians from the level axes' x."""
    first_seen_ns: int | None = None
    last_seen_ns: int | None = None
    """The stamps of its first and last sightings, if they are known."""
    review: str | None = None
    """A person's verdict: confirmed, corrected or rejected. It fixes class, kind and position."""
    detected: Description | None = None
    """What the sightings say of a reviewed landmark. Later sightings are matched to this too."""
    user_keys: Mapping[str, Any] | None = field(default=None, hash=False)
    """The keys that a user has added to it in map.json."""

    @property
    def description(self) -> Description:
        return Description(self.name, self.kind, self.kind_score, self.position)

    def reviewed(self, verdict: str | None, stated: Description) -> "Landmark":
        """Return it as a reviewer has stated it. With no verdict, return it as it was detected."""
        detected = self.detected or self.description
        name, kind, kind_score, position = stated if verdict else detected
        return replace(
            self,
            name=name,
            kind=kind,
            kind_score=kind_score,
            position=position,
            review=verdict,
            detected=detected if verdict else None,
        )


@dataclass(eq=False, slots=True)
class Candidate:
    """An object that has been sighted, in metres in the map's level axes.

    It gets an id, and so becomes a landmark, once enough sightings confirm it.
    """

    name: str
    estimate: Estimate
    bottom: float
    top: float
    width: float
    id: str = ""
    count: int = 0
    belief: float = 0.0
    """Evidence that it exists. A sighting raises it, and a miss in plain view lowers it.

    A sighting of a sign or light counts by its score, so that a doubtful one needs more of them.
    """
    seen_in: int = -1
    """The number of the last frame that saw it."""
    seen_from: float = math.nan
    """The camera's height in that frame."""
    scatter: tuple[float, float] = (0.0, 0.0)
    """Its sightings' squared offsets beyond their own noise: a weighted sum, and the weights'."""
    sizes: tuple[tuple[float, float, float], ...] = ()
    trail: _Trail = ()
    """Its measured position and the camera's, in each of the latest consecutive frames."""
    crop: bytes | None = None
    crop_quality: float = 0.0
    stored: Landmark | None = None
    """The cached landmark, or None if it has changed since."""
    votes: Votes = ()
    facing: float | None = None
    first_seen_ns: int | None = None
    last_seen_ns: int | None = None
    review: str | None = None
    stated: Description | None = None
    """What the reviewer has stated. The other fields go on following the sightings."""
    user_keys: Mapping[str, Any] | None = None
    is_loaded: bool = False
    """It comes from a saved map, so people may know it by its id."""

    @classmethod
    def from_landmark(cls, landmark: Landmark, level: Array | None) -> "Candidate":
        """`level` turns the map's frame to its level axes, unless those are the same."""
        name, kind, kind_score, position = landmark.detected or landmark.description
        x, y, z = _turned(position, level)
        width, _, height = landmark.size
        variance, ends = max(landmark.sigma, _MIN_SIGMA) ** 2, (z - height / 2, z + height / 2)
        known = cls(name, Estimate(x, y, variance, 0, variance), *ends, width, landmark.id)
        known.count, known.belief = landmark.sightings, _MAX_BELIEF
        if kind:
            vote = kind, 1.0 if kind_score is None else kind_score
            known.votes = (vote,) * _LOADED_VOTES
        known.facing, known.user_keys, known.is_loaded = landmark.facing, landmark.user_keys, True
        known.first_seen_ns, known.last_seen_ns = landmark.first_seen_ns, landmark.last_seen_ns
        if landmark.review:
            known.take_review(landmark, level)
        known.crop, known.stored = landmark.crop, landmark
        return known

    def take_review(self, landmark: Landmark, level: Array | None) -> None:
        stated = landmark.description._replace(position=_turned(landmark.position, level))
        self.review, self.stated = landmark.review, stated if landmark.review else None
        self.stored = None

    def landmark(self, level: Array | None) -> Landmark:
        """Return it in the map's frame, and keep that as `stored`."""
        to_frame = None if level is None else level.T
        middle = self.estimate.x, self.estimate.y, (self.bottom + self.top) / 2
        self.stored = Landmark(
            self.id,
            self.name,
            _turned(middle, to_frame),
            (self.width, self.width, self.top - self.bottom),
            math.hypot(self.sigma, self.blur),
            self.count,
            self.crop,
            *elected_kind(self.votes, self.count),
            facing=self.facing,
            first_seen_ns=self.first_seen_ns,
            last_seen_ns=self.last_seen_ns,
            user_keys=self.user_keys,
        )
        if self.stated:
            stated = self.stated._replace(position=_turned(self.stated.position, to_frame))
            self.stored = self.stored.reviewed(self.review, stated)
        return self.stored

    def as_stated(self) -> "Candidate":
        """Return a copy with the reviewer's class and position, to match sightings against."""
        if not self.stated:
            return self
        (x, y, z), half = self.stated.position, (self.top - self.bottom) / 2
        estimate = self.estimate._replace(x=x, y=y)
        return replace(
            self, name=self.stated.name, estimate=estimate, bottom=z - half, top=z + half
        )

    def is_seen_from_another_level(self, height: float) -> bool:
        return abs(height - self.seen_from) > STOREY

    @property
    def sigma(self) -> float:
        return math.hypot(self.estimate.sigma, _MIN_SIGMA)

    @property
    def blur(self) -> float:
        """By how many metres the poses' drift has scattered its sightings."""
        excess, weight = self.scatter
        return math.sqrt(excess / weight) if excess > 0 else 0.0

    @property
    def is_moving(self) -> bool:
        """Whether its latest positions follow a straight line.

        A landmark that was confirmed before those has stood still, so the poses must be drifting.
        """
        window = self.trail[-_WINDOW:]
        return (not self.id or self.count <= len(window)) and _is_straight_motion(window)

    def is_creeping(self, others: Sequence["Candidate"]) -> bool:
        """Say whether it moves, however slowly, and more than the others that are in view."""
        if self.id and self.count > len(self.trail):
            return False
        for stride in _STRIDES:
            window = self.trail[::-stride][:_WINDOW]
            if len(window) <= _WINDOW // 2 or not _is_straight_motion(window) or _is_drift(window):
                continue
            # Drift in the heading rotates all objects about the camera by the same angle.
            span = (len(window) - 1) * stride + 1
            angles = [
                _angular_motion(own.trail[-span:]) for own in others if len(own.trail) >= span
            ]
            if not angles or _angular_motion(window) > 2 * median(angles):
                return True
        return False

    def add(
        self, sighting: Sighting, frame: int, rgb: Pixels | None, stamp_ns: int | None = None
    ) -> None:
        self._widen_times(stamp_ns, stamp_ns)
        if kind := (found := sighting.bearing.detection).kind:
            vote = kind, 1.0 if found.kind_score is None else found.kind_score
            self.votes, self.facing = (*self.votes, vote)[-VOTES_KEPT:], facing(sighting)
        if self.count:
            self._add_scatter(sighting.estimate)
            self.estimate = self.estimate.fused(sighting.estimate)
            # A loaded landmark keeps the weight of its earlier sightings.
            own = self.bottom, self.top, self.width
            self.sizes = self.sizes or (own,) * min(self.count, _SIZES_KEPT)
        weight = found.score if is_signal(found.name) else 1
        self.count, self.belief = self.count + 1, min(self.belief + weight, _MAX_BELIEF)
        earlier = self.trail if self.seen_in >= frame - 2 else ()
        self.trail = (*earlier, (sighting.estimate, sighting.viewpoint))[-_TRAIL:]
        self.seen_in, self.seen_from, self.stored = frame, sighting.seen_from, None
        bearing = sighting.bearing
        is_whole = not (bearing.is_cut or bearing.is_at_side)
        if is_whole or not self.sizes:
            size = sighting.bottom, sighting.top, sighting.width
            self.sizes = (*self.sizes, size)[-_SIZES_KEPT:]
            bottoms, tops, widths = map(sorted, zip(*self.sizes, strict=True))
            # Ends are more often occluded than overestimated, so take the outer quantiles.
            outer = len(widths) // 5
            self.bottom, self.top, self.width = bottoms[outer], tops[-1 - outer], median(widths)
        if rgb is not None:
            quality = crop_quality(bearing.detection, rgb.shape)
            if quality > _BETTER_CROP * self.crop_quality:
                self.crop, self.crop_quality = crop_in_context(rgb, bearing.detection.box), quality

    def merge(self, duplicate: "Candidate") -> None:
        """Merge in another candidate that has turned out to be the same object."""
        self._widen_times(duplicate.first_seen_ns, duplicate.last_seen_ns)
        self.votes = (*self.votes, *duplicate.votes)[-VOTES_KEPT:]
        self.facing = duplicate.facing if self.facing is None else self.facing
        if duplicate.user_keys:
            self.user_keys = {**duplicate.user_keys, **(self.user_keys or {})}
        self.estimate, self.count, self.stored = (
            self.estimate.fused(duplicate.estimate),
            self.count + duplicate.count,
            None,
        )
        self.belief, self.seen_in = (
            max(self.belief, duplicate.belief),
            max(self.seen_in, duplicate.seen_in),
        )
        if duplicate.crop_quality > self.crop_quality or not self.crop:
            self.crop, self.crop_quality = duplicate.crop, duplicate.crop_quality

    def move(self, matrix: Array) -> None:
        x, y, z, _ = (matrix @ [self.estimate.x, self.estimate.y, self.bottom, 1]).tolist()
        variance, rise = self.estimate.sigma**2, z - self.bottom
        self.estimate, self.stored, self.trail = Estimate(x, y, variance, 0, variance), None, ()
        self.bottom, self.top, self.seen_from = z, self.top + rise, self.seen_from + rise
        self.sizes = tuple((b + rise, t + rise, w) for b, t, w in self.sizes)
        if self.facing is not None:
            self.facing += math.atan2(matrix[1, 0], matrix[0, 0])
        if self.stated:
            x, y, z, _ = (matrix @ [*self.stated.position, 1]).tolist()
            self.stated = self.stated._replace(position=(x, y, z))

    def _add_scatter(self, seen: Estimate) -> None:
        noise = seen.xx + seen.yy + self.estimate.xx + self.estimate.yy
        excess = math.dist(seen[:2], self.estimate[:2]) ** 2 - noise
        self.scatter = self.scatter[0] + excess / noise, self.scatter[1] + 1 / noise

    def _widen_times(self, first_ns: int | None, last_ns: int | None) -> None:
        # A landmark from a map without times was first seen at a time that stays unknown.
        if not self.count:
            self.first_seen_ns = first_ns
        elif self.first_seen_ns is not None and first_ns is not None:
            self.first_seen_ns = min(self.first_seen_ns, first_ns)
        if last_ns is not None:
            self.last_seen_ns = max(self.last_seen_ns or 0, last_ns)


def facing(sighting: Sighting) -> float:
    """Return the direction from an object to the camera, in radians from the level axes' x."""
    return sighting.bearing.azimuth + math.pi


def _turned(position: Sequence[float], rotation: Array | None) -> tuple[float, float, float]:
    x, y, z = position if rotation is None else (rotation @ position).tolist()
    return x, y, z


def _is_straight_motion(trail: _Trail) -> bool:
    """Say whether the positions follow a line for further than noise and drift explain."""
    if len(trail) < 3:
        return False
    (first, start), (last, end) = trail[0], trail[-1]
    travelled = math.dist(first[:2], last[:2])
    noise = _TRAVEL_SIGMAS * math.hypot(first.sigma, last.sigma) + _DRIFT * math.dist(start, end)
    steps = (math.dist(a[:2], b[:2]) for (a, _), (b, _) in itertools.pairwise(trail))
    return travelled > _MIN_TRAVEL + noise and travelled > _STRAIGHT * sum(steps)


def _is_drift(trail: _Trail) -> bool:
    """Say whether the object has moved just as the camera has, which is how pose drift looks."""
    before, after = (
        (estimate.x - viewpoint[0], estimate.y - viewpoint[1])
        for estimate, viewpoint in (trail[0], trail[-1])
    )
    return math.dist(before, after) < _MIN_TRAVEL


def _angular_motion(trail: _Trail) -> float:
    """Return how far an object has moved, divided by its distance from the camera."""
    (first, _), (last, viewpoint) = trail[0], trail[-1]
    return math.dist(first[:2], last[:2]) / max(math.dist(last[:2], viewpoint[:2]), 1)
