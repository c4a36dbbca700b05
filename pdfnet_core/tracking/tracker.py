"""Ids that last while an object is in view."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import group_of
from pdfnet_core.detection.detection import Detection
from pdfnet_core.tracking import movable, static
from pdfnet_core.tracking.flow import optical_flow, small_grey, tracked_share
from pdfnet_core.tracking.likeness import resembles, thumbnail
from pdfnet_core.tracking.track import NOMINAL_PERIOD, Track

_LONGEST_GAP_SECONDS = 1.3
_MEMORY_FRAMES = 3
# Frames count as video once this share of their corners is tracked for this many in a row.
_MIN_TRACKED_SHARE, _VIDEO_FRAMES = 0.6, 10


class Tracker:
    """Tracks one camera's detections. Trackers that share `ids` never give the same id."""

    def __init__(self, ids: Iterator[int] | None = None) -> None:
        self._ids = ids or itertools.count(1)
        self._tracks: list[Track] = []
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
                track = Track(group_of(detection.name), centers[index], sizes[index], self._now)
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
        elapsed = ((stamp_ns - last[0]) / 1e9 or NOMINAL_PERIOD) if last else 0
        if last is None or last[1] != shape or not 0 < elapsed < _LONGEST_GAP_SECONDS:
            self._tracks = []
            return False
        self._now += elapsed
        return True

    def _initialize_velocities(
        self, births: Sequence[tuple[Track, Detection]], width: int, elapsed: float
    ) -> None:
        """Give new tracks a velocity from optical flow, so that a row of posts keeps its ids."""
        earlier, later = self._greys
        centers = np.array([detection.center for _, detection in births]) / width
        for (track, _), move in zip(births, optical_flow(earlier, later, centers), strict=True):
            if np.isfinite(move).all():
                track.velocity, track.is_velocity_known = move / elapsed, True

    def _is_alive(self, track: Track) -> bool:
        if not track.id:
            return track.misses <= 1
        memory = movable.MEMORY_SECONDS if track.is_movable else static.MEMORY_SECONDS
        return track.misses < _MEMORY_FRAMES or self._now - track.seen_at < memory

    def _correct(self, track: Track, center: Array, size: Array) -> None:
        velocity = movable.velocity if track.is_movable else static.velocity
        track.velocity = velocity(track, self._now - track.seen_at, center, size)
        track.center, track.size, track.seen_at = center, size, self._now
        track.is_velocity_known = True
        track.hits, track.misses = track.hits + 1, 0

    def _match(self, groups: Sequence[str], centers: Array, sizes: Array) -> dict[int, Track]:
        matches: dict[int, Track] = {}

        def assign(tracks: Sequence[Track], cost_of: Callable[..., Array], gate: float) -> None:
            if tracks and groups:
                costs = cost_of(tracks, self._now, groups, centers, sizes)
                costs[:, list(matches)] = gate
                matches.update({at: tracks[row] for row, at in greedy_assignment(costs, gate)})

        assign([t for t in self._tracks if not t.is_movable], static.costs, static.GATE)
        moving = [track for track in self._tracks if track.is_movable]
        assign(moving, movable.costs, movable.GATE)
        # A slim person beside the road can pass too fast to overlap, and must still be reported.
        left = [track for track in moving if not track.misses and track not in matches.values()]
        assign(left, static.costs, static.GATE)
        return matches


def greedy_assignment(costs: Array, gate: float) -> Iterator[tuple[int, int]]:
    """Yield pairs of a row and a column, cheapest first, below `gate`. It overwrites `costs`."""
    while costs.min() < gate:
        row, column = divmod(int(costs.argmin()), costs.shape[1])
        costs[row] = costs[:, column] = gate
        yield row, column
