"""Data association: matching sightings to candidates, and confirming those as landmarks."""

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
# Added to every covariance: the poses' error in metres, and a share of the object's width.
_POSE_SIGMA, _WIDTH_SIGMA = 0.12, 0.25
_ASSOCIATION_GATE, _MERGE_GATE = 11.0, 7.0
_HEIGHT_SLACK, _MIN_OVERLAP = 0.2, 0.3
_MAX_SIGMA, _MISS_PENALTY = 0.3, 0.5
_RECENT_FRAMES, _FORGOTTEN_AFTER_FRAMES = 20, 50

_Object = Candidate | Sighting
Missed = Callable[[Sequence[Candidate]], Iterable[bool]]
"""Says of each candidate whether the frame should have shown it, and does not."""


class Outcome(NamedTuple):
    seen: Sequence[Candidate]
    missed: Sequence[Candidate]


class Landmarks:
    """Holds a map's candidates in a spatial hash, so that a frame costs the same in any map."""

    def __init__(self, known: Sequence[Landmark], level: Array) -> None:
        """`level` leads from the landmarks' frame to the level axes, which the sightings are in."""
        self._level = _rotation(level)
        self._cells: dict[tuple[int, int], set[Candidate]] = defaultdict(set)
        # Every candidate, in the order of their first sightings, and its cell.
        self._cell_of: dict[Candidate, tuple[int, int]] = {}
        self._tentative: dict[Candidate, None] = {}
        self._frame = 0
        numbers = (int(k.id) for k in known if k.id.isascii() and k.id.isdecimal())
        self.next_id = max(numbers, default=0) + 1
        for landmark in known:
            self._index(Candidate.from_landmark(landmark, self._level))

    def __iter__(self) -> Iterator[Candidate]:
        return iter(self._cell_of)

    def believed(self) -> list[Landmark]:
        """Return the confirmed landmarks, in the map's frame."""
        return [own.stored or own.landmark(self._level) for own in self._cell_of if own.id]

    def add(
        self,
        sightings: Sequence[Sighting],
        viewpoint: Sequence[float],
        missed: Missed,
        min_sightings: int,
        rgb: Pixels | None,
    ) -> Outcome:
        """Update the candidates with a frame that was taken from `viewpoint`, in the level axes."""
        self._frame += 1
        near = self.near([viewpoint, *(sighting.estimate for sighting in sightings)])
        seen = self._associate(sightings, near, rgb)
        unseen = [candidate for candidate in near if candidate.seen_in != self._frame]
        absent = list(itertools.compress(unseen, missed(unseen) if unseen else ()))
        for candidate in absent:
            candidate.belief -= _MISS_PENALTY
            if candidate.belief <= 0:
                self._drop(candidate)
        for candidate in unseen:
            if candidate.seen_in < self._frame - 1:
                candidate.trail = ()
        for candidate in _movers(seen):
            self._demote(candidate)
        self._merge(seen, [candidate for candidate in unseen if candidate in self._cell_of])
        for candidate in list(self._tentative):
            is_confirmed = (
                candidate.count >= min_sightings and candidate.belief >= min_sightings - 1
            )
            if is_confirmed and candidate.sigma < _MAX_SIGMA:
                candidate.id, self.next_id = str(self.next_id), self.next_id + 1
                del self._tentative[candidate]
            elif candidate.seen_in < self._frame - _FORGOTTEN_AFTER_FRAMES:
                self._drop(candidate)
        return Outcome(seen, absent)

    def transform(self, matrix: Array, level: Array) -> None:
        """Move every candidate by `matrix`, into the level axes of another frame."""
        self._level = _rotation(level)
        for candidate in list(self._cell_of):
            candidate.move(matrix)
            self._index(candidate)

    def jump(self, correction: Array | None) -> None:
        """Move the recently seen candidates along with a jump of the pose, to avoid duplicates.

        If the correction is unknown, drop the tentative candidates instead.
        """
        if correction is None:
            for candidate in list(self._tentative):
                self._drop(candidate)
            self._frame += _RECENT_FRAMES
            return
        since = max(self._frame - _RECENT_FRAMES, 0)
        for candidate in [own for own in self._cell_of if own.seen_in > since]:
            candidate.move(correction)
            self._index(candidate)

    def _demote(self, mover: Candidate) -> None:
        """Make a moving object tentative again. If it were dropped, it would be mapped afresh."""
        mover.id, mover.estimate, mover.belief = "", mover.trail[-1][0], 1
        self._tentative[mover] = None
        self._index(mover)

    def _associate(
        self, sightings: Sequence[Sighting], near: Sequence[Candidate], rgb: Pixels | None
    ) -> list[Candidate]:
        """Give each sighting to its nearest neighbour within the gate, or to a new candidate."""
        costs = (
            _costs(sightings, near)
            if sightings and near
            else np.full((len(sightings), 1), _ASSOCIATION_GATE)
        )
        seen = []
        for row in np.argsort(costs.min(1), kind="stable"):
            sighting, column = sightings[row], int(costs[row].argmin())
            if costs[row, column] < _ASSOCIATION_GATE:
                candidate = near[column]
                if candidate.seen_in == self._frame:
                    continue  # Another piece of the same thing.
            else:
                candidate = Candidate(_name(sighting), *sighting[1:5])
                self._tentative[candidate] = None
            candidate.add(sighting, self._frame, rgb)
            self._index(candidate)
            seen.append(candidate)
        return seen

    def _merge(self, seen: list[Candidate], unseen: list[Candidate]) -> None:
        """Merge candidates whose estimates have converged on the same position."""
        if not seen:
            return
        others = seen + unseen
        for row, column in np.argwhere(np.triu(_costs(seen, others) < _MERGE_GATE, 1)):
            pair = seen[row], others[column]
            if all(candidate in self._cell_of for candidate in pair):
                duplicate, kept = sorted(pair, key=lambda own: (bool(own.id), own.count))
                kept.merge(duplicate)
                self._drop(duplicate)
                self._index(kept)

    def near(self, places: Sequence[Sequence[float]]) -> list[Candidate]:
        """Return the candidates in the hash cells around these positions."""
        xs, ys = zip(*(_cell(place) for place in places), strict=True)
        cells = itertools.product(range(min(xs) - 1, max(xs) + 2), range(min(ys) - 1, max(ys) + 2))
        near = (candidate for cell in cells for candidate in self._cells.get(cell, ()))
        return sorted(near, key=lambda candidate: candidate.estimate)

    def _index(self, candidate: Candidate) -> None:
        if candidate in self._cell_of:
            self._cells[self._cell_of[candidate]].remove(candidate)
        self._cell_of[candidate] = cell = _cell(candidate.estimate)
        self._cells[cell].add(candidate)

    def _drop(self, candidate: Candidate) -> None:
        self._cells[self._cell_of.pop(candidate)].remove(candidate)
        self._tentative.pop(candidate, None)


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


def _name(item: _Object) -> str:
    return item.name if isinstance(item, Candidate) else item.bearing.detection.name


def _costs(rows: Sequence[_Object], columns: Sequence[_Object]) -> Array:
    """Return squared Mahalanobis distances. Pairs of different class or height are gated out."""
    ours, theirs = (
        np.array(
            [(*own.estimate, own.bottom, own.top, own.width, own.seen_from) for own in items]
        ).T
        for items in (rows, columns)
    )
    ours = ours[..., None]
    dx, dy = ours[:2] - theirs[:2, None]
    xx, xy, yy = ours[2:5] + theirs[2:5, None]
    noise = _POSE_SIGMA**2 + (_WIDTH_SIGMA * np.minimum(ours[7], theirs[7])) ** 2
    xx, yy = xx + noise, yy + noise
    costs: Array = (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / (xx * yy - xy * xy)
    names = np.array([[spelling(_name(item))] for item in rows], object)
    gap = np.maximum(ours[5] - theirs[6], theirs[5] - ours[6])
    # Signs hang above one another. Pieces of pole above one another are one pole, but for the
    # pillars of a garage, which are each seen from their own level.
    is_one_level = abs(ours[8] - theirs[8]) < STOREY
    is_apart = np.where(names == "pole", ~is_one_level & (gap > -_MIN_OVERLAP), gap > _HEIGHT_SLACK)
    others = np.array([spelling(_name(item)) for item in columns], object)
    costs[is_apart | (names != others)] = _ASSOCIATION_GATE
    return costs
