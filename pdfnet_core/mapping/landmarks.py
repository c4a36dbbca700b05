"""Data association: matching sightings to candidates, and confirming those as landmarks."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import spelling
from pdfnet_core.mapping.kinds import leading_kind
from pdfnet_core.mapping.landmark import REJECTED, STOREY, Candidate, Landmark, facing
from pdfnet_core.mapping.sightings import Sighting

_CELL = 32.0
# Added to every covariance: the poses' error in metres, and a share of the object's width.
_POSE_SIGMA, _WIDTH_SIGMA = 0.12, 0.25
_ASSOCIATION_GATE, _MERGE_GATE = 11.0, 7.0
_HEIGHT_SLACK, _MIN_OVERLAP = 0.2, 0.3
_MAX_SIGMA, _MISS_PENALTY = 0.3, 0.5
_RECENT_FRAMES, _FORGOTTEN_AFTER_FRAMES = 20, 50
# Among the candidates within the gate, these costs are added for another kind, for a rejected
# landmark, and for each of a sign's own heights between the two middles.
_OTHER_KIND_COST, _REJECTED_COST, _HEIGHT_COST = 6.0, 11.0, 4.0

_Object = Candidate | Sighting
Missed = Callable[[Sequence[Candidate]], Iterable[bool]]
"""Says of each candidate whether the frame should have shown it, and does not."""


class Outcome(NamedTuple):
    seen: Sequence[Candidate]
    missed: Sequence[Candidate]


class Landmarks:
    """Holds a map's candidates in a spatial hash, so that a frame costs the same in any map."""

    def __init__(self, known: Sequence[Landmark], level: Array, next_id: int = 1) -> None:
        """`level` leads from the landmarks' frame to the level axes, which the sightings are in.

        `known` includes the rejected landmarks. They take up the sightings at their places, and
        only `rejected` returns them. No id below `next_id` is given out.
        """
        self._level = _rotation(level)
        self._cells: dict[tuple[int, int], set[Candidate]] = defaultdict(set)
        # Every candidate, in the order of their first sightings, and its cell.
        self._cell_of: dict[Candidate, tuple[int, int]] = {}
        self._tentative: dict[Candidate, None] = {}
        self._frame = 0
        self.next_id = max(next_id, id_after(known))
        for landmark in known:
            self._index(Candidate.from_landmark(landmark, self._level))

    def __iter__(self) -> Iterator[Candidate]:
        return (own for own in self._cell_of if own.review != REJECTED)

    def believed(self) -> list[Landmark]:
        """Return the confirmed landmarks, in the map's frame."""
        return [own.stored or own.landmark(self._level) for own in self if own.id]

    def rejected(self) -> list[Landmark]:
        """Return the landmarks that a reviewer has rejected, in the map's frame."""
        rejected = (own for own in self._cell_of if own.review == REJECTED)
        return [own.stored or own.landmark(self._level) for own in rejected]

    def take_reviews(self, reviewed: Iterable[Landmark]) -> None:
        """Take over the verdicts on these landmarks, which were given while the map grew."""
        by_id = {own.id: own for own in self._cell_of if own.id}
        for own in by_id.values():
            own.is_loaded = True
        for landmark in reviewed:
            if landmark.id in by_id:
                by_id[landmark.id].take_review(landmark, self._level)
            elif landmark.review == REJECTED:
                self._index(Candidate.from_landmark(landmark, self._level))

    def add(
        self,
        sightings: Sequence[Sighting],
        viewpoint: Sequence[float],
        missed: Missed,
        min_sightings: int,
        rgb: Pixels | None,
        stamp_ns: int | None = None,
    ) -> Outcome:
        """Update the candidates with a frame that was taken from `viewpoint`, in the level axes."""
        self._frame += 1
        near = self._near([viewpoint, *(sighting.estimate for sighting in sightings)])
        seen = self._associate(sightings, near, rgb, stamp_ns)
        unseen = [candidate for candidate in near if candidate.seen_in != self._frame]
        expected = [candidate for candidate in unseen if candidate.review != REJECTED]
        absent = list(itertools.compress(expected, missed(expected) if expected else ()))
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
        return Outcome([own for own in seen if own.review != REJECTED], absent)

    def transform(self, matrix: Array, level: Array) -> None:
        """Move every candidate by `matrix`, into the level axes of another frame."""
        self._level = _rotation(level)
        for candidate in list(self._cell_of):
            candidate.move(matrix)
            self._index(candidate)

    def bend(self, matrices: Mapping[Candidate, Array]) -> None:
        """Move each of these candidates by its own matrix, as a loop closure does."""
        for candidate, matrix in matrices.items():
            candidate.move(matrix)
            self._index(candidate)

    def merge_twins(
        self, twins: Sequence[Candidate], metres: float
    ) -> list[tuple[Candidate, Candidate]]:
        """Merge each into another landmark that near, if that has stood without being seen with it.

        The other keeps its id and its position. Return each one that is kept, and its twin.
        """
        merged, recent = [], set(twins)
        for twin in twins:
            here = twin.estimate[:2]
            near = [own for own in self._near([here]) if math.dist(own.estimate[:2], here) < metres]
            for own in sorted(near, key=lambda own: math.dist(own.estimate[:2], here)):
                is_other = not own.id or own in recent or own.seen_in == twin.seen_in
                if is_other or _stay_apart(twin, own):
                    continue
                if _costs([replace(twin, estimate=own.estimate)], [own]).item() < _MERGE_GATE:
                    own.merge(replace(twin, estimate=own.estimate))
                    self._drop(twin)
                    merged.append((own, twin))
                    break
        return merged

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
        mover.scatter, self._tentative[mover] = (0.0, 0.0), None
        self._index(mover)

    def _associate(
        self,
        sightings: Sequence[Sighting],
        near: Sequence[Candidate],
        rgb: Pixels | None,
        stamp_ns: int | None,
    ) -> list[Candidate]:
        """Give each sighting to its nearest neighbour within the gate, or to a new candidate."""
        costs = (
            _association_costs(sightings, near)
            if sightings and near
            else np.full((len(sightings), 1), np.inf)
        )
        seen: dict[Candidate, str | None] = {}
        for row in np.argsort(costs.min(1), kind="stable"):
            sighting, kind = sightings[row], sightings[row].bearing.detection.kind
            within = np.flatnonzero(np.isfinite(costs[row]))
            ranked = (near[column] for column in within[costs[row, within].argsort(kind="stable")])
            # Two kinds in one frame are two signs, however near to each other they hang.
            candidate = next((own for own in ranked if not _differ(kind, seen.get(own))), None)
            if candidate is None:
                candidate = Candidate(_name(sighting), *sighting[1:5])
                self._tentative[candidate] = None
            elif candidate in seen:
                continue  # Another piece of the same thing.
            candidate.add(sighting, self._frame, rgb, stamp_ns)
            self._index(candidate)
            seen[candidate] = kind
        return list(seen)

    def _merge(self, seen: list[Candidate], unseen: list[Candidate]) -> None:
        """Merge candidates whose estimates have converged on the same position."""
        if not seen:
            return
        others = seen + unseen
        for row, column in np.argwhere(np.triu(_costs(seen, others) < _MERGE_GATE, 1)):
            pair = seen[row], others[column]
            if all(candidate in self._cell_of for candidate in pair):
                duplicate, kept = sorted(pair, key=_standing)
                if _stay_apart(duplicate, kept):
                    continue
                kept.merge(duplicate)
                self._drop(duplicate)
                self._index(kept)

    def near(self, places: Sequence[Sequence[float]]) -> list[Candidate]:
        """Return the candidates in the hash cells around these positions, but no rejected one."""
        return [own for own in self._near(places) if own.review != REJECTED]

    def _near(self, places: Sequence[Sequence[float]]) -> list[Candidate]:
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


def id_after(landmarks: Iterable[Landmark]) -> int:
    """Return the number that follows the highest of their ids. Users' ids need not be numbers."""
    ids = (own.id for own in landmarks)
    numbers = (int(own) for own in ids if own.isascii() and own.isdecimal() and len(own) < 19)
    return max(numbers, default=0) + 1


def _standing(candidate: Candidate) -> tuple[bool, bool, bool, int]:
    """Of two that are merged, the one with the higher standing keeps its id."""
    return bool(candidate.review), candidate.is_loaded, bool(candidate.id), candidate.count


def _stay_apart(duplicate: Candidate, kept: Candidate) -> bool:
    """An id that people may know is not merged away, and nor is a sign of another kind."""
    if duplicate.is_loaded:
        return True
    return _differ(leading_kind(duplicate.votes), leading_kind(kept.votes))


def _differ(kind: str | None, other: str | None) -> bool:
    return bool(kind and other and kind != other)


def _movers(seen: Sequence[Candidate]) -> list[Candidate]:
    return [
        own
        for own in seen
        if not own.review
        and (own.is_moving or own.is_creeping([other for other in seen if other is not own]))
    ]


def _rotation(level: Array) -> Array | None:
    return None if np.array_equal(level, np.eye(4)) else level[:3, :3]


def _cell(place: Sequence[float]) -> tuple[int, int]:
    return int(place[0] // _CELL), int(place[1] // _CELL)


def _name(item: _Object) -> str:
    return item.name if isinstance(item, Candidate) else item.bearing.detection.name


def _association_costs(sightings: Sequence[Sighting], near: Sequence[Candidate]) -> Array:
    """Return the cost of giving each sighting to each candidate, infinite outside the gate."""
    costs = _costs(sightings, near)
    if reviewed := [column for column, own in enumerate(near) if own.stated]:
        stated = _costs(sightings, [near[column].as_stated() for column in reviewed])
        costs[:, reviewed] = np.minimum(costs[:, reviewed], stated)
    costs[costs >= _ASSOCIATION_GATE] = np.inf
    for row, column in np.argwhere(np.isfinite(costs)).tolist():
        costs[row, column] += _preference(sightings[row], near[column])
    return costs


def _preference(sighting: Sighting, candidate: Candidate) -> float:
    """Return the added cost that tells apart the things that share one place on the ground."""
    cost = _REJECTED_COST * (candidate.review == REJECTED)
    if spelling(candidate.name) == "pole":
        return cost
    height = max(sighting.top - sighting.bottom, candidate.top - candidate.bottom, _HEIGHT_SLACK)
    above = abs(sighting.top + sighting.bottom - candidate.top - candidate.bottom) / 2 / height
    if _differ(sighting.bearing.detection.kind, leading_kind(candidate.votes)):
        is_behind = (
            candidate.facing is not None and math.cos(facing(sighting) - candidate.facing) < 0
        )
        # In the very same place, it is this sign misread or replaced, and the vote decides.
        cost += math.inf if above > 0.5 or is_behind else _OTHER_KIND_COST
    return cost + _HEIGHT_COST * above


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
