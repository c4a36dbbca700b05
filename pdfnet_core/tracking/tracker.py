"""Ids that last while an object is in view.

A pole moves further between frames than it is wide, so boxes are matched by where a still object
would be: seen from a vehicle, it streams away from the vanishing point, faster the nearer it gets.
"""

import itertools
import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import group_of
from pdfnet_core.detection.detection import Detection
from pdfnet_core.detection.objects import category_of
from pdfnet_core.tracking.flow import optical_flow, small_grey, tracked_share
from pdfnet_core.tracking.likeness import resembles, thumbnail
from pdfnet_core.tracking.votes import KindVote, StateVote

_NOMINAL_PERIOD = 0.1
_MEMORY_SECONDS = 0.65
_MEMORY_FRAMES = 3
_GATE = 8.0
_TENTATIVE_COST = 2.0
_MISS_COST = 2.0
_SHIFTS_TRIED = 16
# Frames count as video once this share of their corners is tracked for this many in a row.
_MIN_TRACKED_SHARE, _VIDEO_FRAMES = 0.6, 10
# Lengths are in frame widths, so that they hold for any resolution; rates are for a second.
_POSITION_NOISE = 0.003
_UNKNOWN_SPEED = 0.02
_UNKNOWN_EXPANSION = 0.5
_SPEED_CHANGE = 0.03
_MAX_TURN = 0.6


@dataclass
class _Track:
    group: str
    center: Array
    size: Array
    seen_at: float
    velocity: Array = field(default_factory=lambda: np.zeros(2))
    is_velocity_known: bool = False
    hits: int = 1
    misses: int = 0
    id: str = ""
    kinds: KindVote = field(default_factory=KindVote)
    states: StateVote = field(default_factory=StateVote)

    def voted(self, found: Detection, missed: int, shape: tuple[int, ...]) -> Detection:
        """Add a detection's reading to the vote, and return the detection with the outcome."""
        if (category := category_of(found.name)) == "sign":
            kind, score = self.kinds.add(found, missed, shape)
            return replace(found, kind=kind, kind_score=score)
        if category == "light":
            state, score = self.states.add(found, missed)
            return replace(found, state=state, state_score=score)
        return found


class Tracker:
    """Tracks one camera's detections. Trackers that share `ids` never give the same id."""

    def __init__(self, ids: Iterator[int] | None = None) -> None:
        self._ids = ids or itertools.count(1)
        self._tracks: list[_Track] = []
        self._last: tuple[int, tuple[int, ...]] | None = None
        self._now = 0.0
        self._thumbnail: Array | None = None
        self._greys: deque[Pixels] = deque(maxlen=2)
        self._follows: deque[bool] = deque(maxlen=_VIDEO_FRAMES)
        """Whether each of the last pictures followed from the one before."""

    def see(self, rgb: Pixels) -> None:
        """Take the next image, before `update`. All tracks end if it is of another scene."""
        self._greys.append(small_grey(rgb))
        last, self._thumbnail = self._thumbnail, thumbnail(rgb)
        if last is None:
            return
        earlier, later = self._greys
        if earlier.shape != later.shape or not resembles(last, self._thumbnail):
            self._last = None
            self._follows.append(False)
        elif sum(self._follows) < _VIDEO_FRAMES:
            self._follows.append(tracked_share(earlier, later) >= _MIN_TRACKED_SHARE)

    def update(
        self, detections: Sequence[Detection], stamp_ns: int, shape: tuple[int, ...]
    ) -> list[Detection]:
        """Return the detections that are more than a flicker, with ids and voted kinds and states.

        An object shows from its second frame on, or at once where there is no earlier frame to
        compare with, as among photographs. Ids are never used again, even if time jumps back.
        """
        before = self._now
        has_history = self._advance(stamp_ns, shape)
        pixels = np.reshape([d.center for d in detections], (-1, 2))
        centers = (pixels - np.flip(shape) / 2) / shape[1]
        sizes = np.reshape([d.box[2:] for d in detections], (-1, 2)) / shape[1]
        matches = self._match([group_of(d.name) for d in detections], centers, sizes)
        for track in self._tracks:
            track.misses += 1
        shown, births = [], []
        for index, detection in enumerate(detections):
            if index in matches:
                track, missed = matches[index], matches[index].misses - 1
                self._correct(track, centers[index], sizes[index])
            else:
                track = _Track(group_of(detection.name), centers[index], sizes[index], self._now)
                self._tracks.append(track)
                births.append((track, detection))
                missed = 0
            voted = track.voted(detection, missed, shape)
            if track.hits > 1 or not (has_history and all(self._follows)):
                track.id = track.id or str(next(self._ids))
                shown.append(replace(voted, id=track.id))
        if births and has_history and len(self._greys) == 2:
            self._initialize_velocities(births, shape[1], self._now - before)
        self._tracks = [track for track in self._tracks if self._is_alive(track)]
        return shown

    def _advance(self, stamp_ns: int, shape: tuple[int, ...]) -> bool:
        last, self._last = self._last, (stamp_ns, shape)
        # Some converters stamp every frame alike.
        elapsed = ((stamp_ns - last[0]) / 1e9 or _NOMINAL_PERIOD) if last else 0
        if last is None or last[1] != shape or not 0 < elapsed < 2 * _MEMORY_SECONDS:
            self._tracks = []
            return False
        self._now += elapsed
        return True

    def _initialize_velocities(
        self, births: Sequence[tuple[_Track, Detection]], width: int, elapsed: float
    ) -> None:
        """Give new tracks a velocity from optical flow, so that a row of posts keeps its ids."""
        earlier, later = self._greys
        centers = np.array([detection.center for _, detection in births]) / width
        for (track, _), move in zip(births, optical_flow(earlier, later, centers), strict=True):
            if np.isfinite(move).all():
                track.velocity, track.is_velocity_known = move / elapsed, True

    def _is_alive(self, track: _Track) -> bool:
        if not track.id:
            return track.misses <= 1
        return track.misses < _MEMORY_FRAMES or self._now - track.seen_at < _MEMORY_SECONDS

    def _correct(self, track: _Track, center: Array, size: Array) -> None:
        elapsed = self._now - track.seen_at
        velocity = (center - track.center) / elapsed
        # The mean velocity since the last sighting lags behind that of an approaching object.
        velocity = velocity * (1 + elapsed * _expansion_rate(track.center[None], velocity[None])[0])
        weight = max(1 / track.hits, elapsed / (elapsed + 0.05))
        track.velocity = track.velocity + weight * (velocity - track.velocity)
        track.center, track.size, track.seen_at = center, size, self._now
        track.is_velocity_known = True
        track.hits, track.misses = track.hits + 1, 0

    def _match(self, groups: Sequence[str], centers: Array, sizes: Array) -> dict[int, _Track]:
        tracks = self._tracks
        if not tracks or not groups:
            return {}
        expected, spread = self._predict()
        known = np.array([track.size for track in tracks])[:, None]
        offsets = centers - expected[:, None]
        # A region that gains or loses a piece moves its centre by half of that piece.
        offsets = np.sign(offsets) * np.maximum(abs(offsets) - abs(sizes - known) / 2, 0)
        growth = np.log((sizes + _POSITION_NOISE) / (known + _POSITION_NOISE))
        costs = 2 * (growth**2).sum(2) + _TENTATIVE_COST * np.array([[not t.id] for t in tracks])
        costs[np.array([[track.group] for track in tracks]) != np.array(groups)] = _GATE
        costs += [[self._miss_cost(track)] for track in tracks]
        costs += (offsets[..., 1] / spread[:, 1:]) ** 2
        costs = self._add_lateral_cost(costs, offsets[..., 0], spread[:, :1])
        return {column: tracks[row] for row, column in greedy_assignment(costs, _GATE)}

    def _miss_cost(self, track: _Track) -> float:
        """Return the cost of a track's missed frames, which is higher if it had few hits."""
        periods = max((self._now - track.seen_at) / _NOMINAL_PERIOD - 1, 0)
        return _MISS_COST * min(track.misses, periods) / math.sqrt(track.hits)

    def _add_lateral_cost(self, costs: Array, sideways: Array, spread: Array) -> Array:
        """Add the cost of sideways offsets, less the shift that the camera's yaw gives to all."""
        reach = _MAX_TURN * (self._now - max(track.seen_at for track in self._tracks))
        suggested = sideways[(costs < _GATE / 2) & (abs(sideways) < reach)]
        steps, counts = np.unique(np.round(suggested / _POSITION_NOISE), return_counts=True)
        shifts = np.append(0, steps[np.argsort(-counts)[:_SHIFTS_TRIED]] * _POSITION_NOISE)
        trials: Array = costs + ((sideways - shifts[:, None, None]) / spread) ** 2
        trials = np.minimum(trials, _GATE)
        # Two objects must agree on a shift before it wins against none.
        best: Array = trials[np.argmin(trials.min(2).sum(1) + 1.5 * _GATE * (shifts != 0))]
        return best

    def _predict(self) -> tuple[Array, Array]:
        """Return each track's predicted centre and its standard deviation, in frame widths."""
        centers = np.array([track.center for track in self._tracks])
        velocities = np.array([track.velocity for track in self._tracks])
        elapsed = self._now - np.array([[track.seen_at] for track in self._tracks])
        nearing = np.minimum(_expansion_rate(centers, velocities)[:, None] * elapsed, 0.6)
        ahead = velocities * elapsed / (1 - nearing)
        is_new = np.array([[not track.is_velocity_known] for track in self._tracks])
        unknown = _UNKNOWN_SPEED + _UNKNOWN_EXPANSION * abs(centers)
        drift = np.where(is_new, unknown, _SPEED_CHANGE) * elapsed
        sizes = np.array([track.size for track in self._tracks])
        return centers + ahead, _POSITION_NOISE + drift + 0.25 * abs(ahead) + 0.1 * sizes


def greedy_assignment(costs: Array, gate: float) -> Iterator[tuple[int, int]]:
    """Yield pairs of a row and a column, cheapest first, below `gate`. It overwrites `costs`."""
    while costs.min() < gate:
        row, column = divmod(int(costs.argmin()), costs.shape[1])
        costs[row] = costs[:, column] = gate
        yield row, column


def _expansion_rate(centers: Array, velocities: Array) -> Array:
    """Return each object's inverse time to contact, in 1/s. It is near 0 at the image's centre."""
    rates: Array = centers[:, 0] * velocities[:, 0] / (centers[:, 0] ** 2 + 0.05**2)
    return rates.clip(0, 2.5)
