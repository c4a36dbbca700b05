"""Sightings to landmarks: which are of one thing, and which things to believe."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import spelling
from pdfnet_core.mapping.landmark import STOREY, Candidate, Landmark
from pdfnet_core.mapping.sightings import Sighting

_CELL = 32.0
# What the poses and a thing's own shape add to every covariance, in metres.
_POSE_DOUBT, _WIDTH_DOUBT = 0.12, 0.25
_GATE, _TWIN_GATE = 11.0, 7.0
_HEIGHT_SLACK, _LEAST_OVERLAP = 0.2, 0.3
_MOST_SIGMA, _MISS = 0.3, 0.5
_RECENT_FRAMES, _FORGOTTEN_AFTER_FRAMES = 20, 50

_Thing = Candidate | Sighting
Missed = Callable[[Sequence[Candidate]], Iterable[bool]]
"""Says of each candidate whether the frame should have shown it, and does not."""


class Outcome(NamedTuple):
    seen: Sequence[Candidate]
    missed: Sequence[Candidate]


class Landmarks:
    """Only the cells near the camera are looked at, so a frame's cost is the same in any map."""

    def __init__(self, known: Sequence[Landmark], level: Array) -> None:
        """`level` leads from the landmarks' frame to the level axes, which the sightings are in."""
        self._level = _rotation(level)
        self._cells: dict[tuple[int, int], set[Candidate]] = defaultdict(set)
        # Every candidate, in the order of their first sightings, and its cell.
        self._homes: dict[Candidate, tuple[int, int]] = {}
        self._doubted: dict[Candidate, None] = {}
        self._frame = 0
        numbers = (int(k.id) for k in known if k.id.isascii() and k.id.isdecimal())
        self.next_id = max(numbers, default=0) + 1
        for landmark in known:
            self._file(Candidate.from_landmark(landmark, self._level))

    def __iter__(self) -> Iterator[Candidate]:
        return iter(self._homes)

    def believed(self) -> list[Landmark]:
        return [own.stored or own.landmark(self._level) for own in self._homes if own.id]

    def add(
        self,
        sightings: Sequence[Sighting],
        eye: Sequence[float],
        missed: Missed,
        min_sightings: int,
        rgb: Pixels | None,
    ) -> Outcome:
        self._frame += 1
        near = self.near([eye, *(sighting.spot for sighting in sightings)])
        seen = self._associate(sightings, near, rgb)
        unseen = [candidate for candidate in near if candidate.seen_in != self._frame]
        absent = list(itertools.compress(unseen, missed(unseen) if unseen else ()))
        for candidate in absent:
            candidate.belief -= _MISS
            if candidate.belief <= 0:
                self._drop(candidate)
        for candidate in unseen:
            if candidate.seen_in < self._frame - 1:
                candidate.trail = ()
        for candidate in _movers(seen):
            self._follow(candidate)
        self._merge(seen, [candidate for candidate in unseen if candidate in self._homes])
        for candidate in list(self._doubted):
            is_borne_out = (
                candidate.count >= min_sightings and candidate.belief >= min_sightings - 1
            )
            if is_borne_out and candidate.sigma < _MOST_SIGMA:
                candidate.id, self.next_id = str(self.next_id), self.next_id + 1
                del self._doubted[candidate]
            elif candidate.seen_in < self._frame - _FORGOTTEN_AFTER_FRAMES:
                self._drop(candidate)
        return Outcome(seen, absent)

    def carry(self, matrix: Array, level: Array) -> None:
        """Move all into the level axes of another frame."""
        self._level = _rotation(level)
        for candidate in list(self._homes):
            candidate.move(matrix)
            self._file(candidate)

    def jump(self, correction: Array | None) -> None:
        """What was seen just now stays where it is to the vehicle, so that it gets no twin."""
        if correction is None:
            for candidate in list(self._doubted):
                self._drop(candidate)
            self._frame += _RECENT_FRAMES
            return
        since = max(self._frame - _RECENT_FRAMES, 0)
        for candidate in [own for own in self._homes if own.seen_in > since]:
            candidate.move(correction)
            self._file(candidate)

    def _follow(self, mover: Candidate) -> None:
        """It stays a candidate, or its next sightings would make a landmark afresh."""
        mover.id, mover.spot, mover.belief = "", mover.trail[-1][0], 1
        self._doubted[mover] = None
        self._file(mover)

    def _associate(
        self, sightings: Sequence[Sighting], near: Sequence[Candidate], rgb: Pixels | None
    ) -> list[Candidate]:
        costs = (
            _costs(sightings, near) if sightings and near else np.full((len(sightings), 1), _GATE)
        )
        seen = []
        for row in np.argsort(costs.min(1), kind="stable"):
            sighting, column = sightings[row], int(costs[row].argmin())
            if costs[row, column] < _GATE:
                candidate = near[column]
                if candidate.seen_in == self._frame:
                    continue  # Another piece of the same thing.
            else:
                candidate = Candidate(_name(sighting), *sighting[1:5])
                self._doubted[candidate] = None
            candidate.add(sighting, self._frame, rgb)
            self._file(candidate)
            seen.append(candidate)
        return seen

    def _merge(self, seen: list[Candidate], unseen: list[Candidate]) -> None:
        """As a place gets surer, it may turn out to be that of another candidate."""
        if not seen:
            return
        others = seen + unseen
        for row, column in np.argwhere(np.triu(_costs(seen, others) < _TWIN_GATE, 1)):
            pair = seen[row], others[column]
            if all(candidate in self._homes for candidate in pair):
                twin, kept = sorted(pair, key=lambda own: (bool(own.id), own.count))
                kept.absorb(twin)
                self._drop(twin)
                self._file(kept)

    def near(self, places: Sequence[Sequence[float]]) -> list[Candidate]:
        xs, ys = zip(*(_cell(place) for place in places), strict=True)
        cells = itertools.product(range(min(xs) - 1, max(xs) + 2), range(min(ys) - 1, max(ys) + 2))
        near = (candidate for cell in cells for candidate in self._cells.get(cell, ()))
        return sorted(near, key=lambda candidate: candidate.spot)

    def _file(self, candidate: Candidate) -> None:
        if candidate in self._homes:
            self._cells[self._homes[candidate]].remove(candidate)
        self._homes[candidate] = cell = _cell(candidate.spot)
        self._cells[cell].add(candidate)

    def _drop(self, candidate: Candidate) -> None:
        self._cells[self._homes.pop(candidate)].remove(candidate)
        self._doubted.pop(candidate, None)


def _movers(seen: Sequence[Candidate]) -> list[Candidate]:
    return [
        own
        for own in seen
        if own.is_moving or own.is_creeping([other for other in seen if other is not own])
    ]


def _rotation(level: Array) -> Array | None:
    return None if np.array_equal(level, np.eye(4)) else level[:3, :3]


def _cell(place: Sequence[float]) -> tuple[int, int]:
    return int(place[0] // _CELL), int(place[1] // _CELL)


def _name(thing: _Thing) -> str:
    return thing.name if isinstance(thing, Candidate) else thing.bearing.detection.name


def _costs(rows: Sequence[_Thing], columns: Sequence[_Thing]) -> Array:
    """Return squared Mahalanobis distances. Other classes, or other heights, are past any gate."""
    ours, theirs = (
        np.array([(*own.spot, own.bottom, own.top, own.width, own.seen_from) for own in things]).T
        for things in (rows, columns)
    )
    ours = ours[..., None]
    dx, dy = ours[:2] - theirs[:2, None]
    xx, xy, yy = ours[2:5] + theirs[2:5, None]
    doubt = _POSE_DOUBT**2 + (_WIDTH_DOUBT * np.minimum(ours[7], theirs[7])) ** 2
    xx, yy = xx + doubt, yy + doubt
    costs: Array = (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / (xx * yy - xy * xy)
    names = np.array([[spelling(_name(thing))] for thing in rows], object)
    gap = np.maximum(ours[5] - theirs[6], theirs[5] - ours[6])
    # Signs hang above one another. Pieces of pole above one another are one pole, but for the
    # pillars of a garage, which are each seen from their own level.
    is_one_level = abs(ours[8] - theirs[8]) < STOREY
    is_apart = np.where(
        names == "pole", ~is_one_level & (gap > -_LEAST_OVERLAP), gap > _HEIGHT_SLACK
    )
    others = np.array([spelling(_name(thing)) for thing in columns], object)
    costs[is_apart | (names != others)] = _GATE
    return costs
