"""Sightings to landmarks: which are of one thing, and which things to believe."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.mapping.landmark import Candidate, Landmark
from pdfnet_core.mapping.sightings import Sighting

_CELL = 32.0
# What the poses and a thing's own shape add to every covariance, in metres.
_POSE_DOUBT, _WIDTH_DOUBT = 0.12, 0.25
_GATE, _TWIN_GATE = 11.0, 7.0
_HEIGHT_SLACK = 0.2
_MOST_SIGMA, _MISS = 0.3, 0.5
_RECENT_FRAMES, _FORGOTTEN_AFTER_FRAMES = 20, 50

_Thing = Candidate | Sighting
Missed = Callable[[Sequence[Candidate]], Iterable[bool]]
"""Says of each candidate whether the frame should have shown it, and does not."""


class Landmarks:
    """Only the cells near the camera are looked at, so a frame's cost is the same in any map."""

    def __init__(self, known: Sequence[Landmark] = ()) -> None:
        self._cells: dict[tuple[int, int], set[Candidate]] = defaultdict(set)
        # Every candidate, in the order of their first sightings, and its cell.
        self._homes: dict[Candidate, tuple[int, int]] = {}
        self._doubted: dict[Candidate, None] = {}
        self._frame = 0
        numbers = [int(k.id) for k in known if k.id.isascii() and k.id.isdecimal()]
        self._ids = itertools.count(max(numbers, default=0) + 1)
        for landmark in known:
            self._file(Candidate.from_landmark(landmark))

    def believed(self) -> list[Landmark]:
        return [candidate.landmark() for candidate in self._homes if candidate.id]

    def add(
        self,
        sightings: Sequence[Sighting],
        eye: Sequence[float],
        missed: Missed,
        min_sightings: int,
        rgb: Pixels | None,
    ) -> None:
        self._frame += 1
        near = self._near([eye, *(sighting.spot for sighting in sightings)])
        seen = self._associate(sightings, near, rgb)
        unseen = [candidate for candidate in near if candidate.seen_in != self._frame]
        for candidate in itertools.compress(unseen, missed(unseen) if unseen else ()):
            candidate.belief -= _MISS
            if candidate.belief <= 0:
                self._drop(candidate)
        self._merge(seen, [candidate for candidate in unseen if candidate in self._homes])
        for candidate in list(self._doubted):
            is_borne_out = (
                candidate.count >= min_sightings and candidate.belief >= min_sightings - 1
            )
            if is_borne_out and candidate.sigma < _MOST_SIGMA:
                candidate.id = str(next(self._ids))
                del self._doubted[candidate]
            elif candidate.seen_in < self._frame - _FORGOTTEN_AFTER_FRAMES:
                self._drop(candidate)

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

    def _near(self, places: Sequence[Sequence[float]]) -> list[Candidate]:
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


def _cell(place: Sequence[float]) -> tuple[int, int]:
    return int(place[0] // _CELL), int(place[1] // _CELL)


def _name(thing: _Thing) -> str:
    return thing.name if isinstance(thing, Candidate) else thing.bearing.detection.name


def _costs(rows: Sequence[_Thing], columns: Sequence[_Thing]) -> Array:
    """Return squared Mahalanobis distances. Other classes, or other heights, are past any gate."""
    ours, theirs = (
        np.array([(*own.spot, own.bottom, own.top, own.width) for own in things]).T
        for things in (rows, columns)
    )
    ours = ours[..., None]
    dx, dy = ours[:2] - theirs[:2, None]
    xx, xy, yy = ours[2:5] + theirs[2:5, None]
    doubt = _POSE_DOUBT**2 + (_WIDTH_DOUBT * np.minimum(ours[7], theirs[7])) ** 2
    xx, yy = xx + doubt, yy + doubt
    costs: Array = (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / (xx * yy - xy * xy)
    names = np.array([[_name(thing)] for thing in rows], object)
    gap = np.maximum(ours[5] - theirs[6], theirs[5] - ours[6])
    # Signs hang above one another; pieces of pole above one another are one pole.
    is_apart = (gap > _HEIGHT_SLACK) & (names != "pole")
    costs[is_apart | (names != np.array([_name(thing) for thing in columns], object))] = _GATE
    return costs
