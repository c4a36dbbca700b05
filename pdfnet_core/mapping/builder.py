"""The changing state of one map: its landmarks, occupancy grid, path and satellite fixes."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.detection.objects import category_of
from pdfnet_core.geometry.rigid import inverse
from pdfnet_core.mapping.fixes import Fixes
from pdfnet_core.mapping.grid import Grid, Marks
from pdfnet_core.mapping.landmark import Candidate, Landmark
from pdfnet_core.mapping.landmarks import Landmarks, Missed, Outcome
from pdfnet_core.mapping.level import Up, is_mirrored, levelling
from pdfnet_core.mapping.map import Map, new_map_id
from pdfnet_core.mapping.sightings import Sighting

_PATH_STEP = 0.5
_CORNERS = np.array([[-1, -1, 1, 1], [-1, 1, -1, 1]])
_THINNEST, _THICKEST, _POLES_AT_ONCE = 0.04, 0.2, 50_000


class Observation(NamedTuple):
    """What one frame adds to a map, in metres in the map's level axes."""

    viewpoint: Sequence[float]
    sightings: Sequence[Sighting]
    missed: Missed
    rgb: Pixels | None
    marks: Marks | None = None
    place: tuple[float, float] | None = None
    """The camera's x and y for the path, or None just after the pose has jumped."""
    fix: tuple[float, float, float, float] | None = None
    stamp_ns: int = 0


class MapBuilder:
    def __init__(self, start: Map, number: int) -> None:
        self.number = number
        """Tells the maps of one run apart."""
        self.frame, self.up, self.level = start.frame, start.up, levelling(start.up)
        self.landmarks = Landmarks([*start.landmarks, *start.rejected], self.level, start.next_id)
        self.grid = Grid(start.grid.tiles)
        self._lasting = Map("", id=start.id, reviews=start.reviews, user_keys=start.user_keys)
        """Holds the fields that frames do not change."""
        self.path = list(start.path)
        self._squares = {_square(place, _PATH_STEP) for place in start.path}
        self._fixes = Fixes(start.fixes, is_mirrored(start.up))
        self._map: Map | None = start
        self._occupy(self.landmarks)

    def add(self, seen: Observation, min_sightings: int) -> Outcome:
        self._map = None
        if seen.sightings and not self._lasting.id:
            places = np.round([own.estimate[:2] for own in seen.sightings], 2).tolist()
            self._lasting = replace(self._lasting, id=new_map_id(seen.stamp_ns, places))
        outcome = self.landmarks.add(
            seen.sightings, seen.viewpoint, seen.missed, min_sightings, seen.rgb, seen.stamp_ns
        )
        if seen.marks:
            self.grid.add(seen.marks)
        if seen.place:
            self._occupy(
                self.landmarks.near([seen.viewpoint, *(own.estimate for own in outcome.seen)])
            )
            if (square := _square(seen.place, _PATH_STEP)) not in self._squares:
                self._squares.add(square)
                self.path.append(seen.place)
        self._fixes.add(seen.fix, seen.stamp_ns)
        return outcome

    def take_reviews(self, reviewed: Iterable[Landmark], reviews: int) -> None:
        """Take the verdicts that were given to the saved map, which has now had `reviews`."""
        if reviews > self._lasting.reviews:
            self.landmarks.take_reviews(reviewed)
            self._lasting, self._map = replace(self._lasting, reviews=reviews), None

    def map(self) -> Map:
        """Return a snapshot that later frames do not change. It is cached until the next frame."""
        if self._map is None:
            self._map = replace(
                self._lasting,
                frame=self.frame,
                landmarks=self.landmarks.believed(),
                path=list(self.path),
                fixes=self._fixes.all(),
                grid=Grid(self.grid.tiles),
                up=self.up,
                rejected=tuple(self.landmarks.rejected()),
                next_id=self.landmarks.next_id,
            )
        return self._map

    def moved(self, correction: Array, frame: str, up: Up) -> "MapBuilder":
        """Return the same map in another frame. `correction` leads from this one to that."""
        matrix = levelling(up) @ correction @ inverse(self.level)
        height = self.grid.height or 0.0

        def shifted(place: Sequence[float]) -> tuple[float, float]:
            x, y = (matrix[:2] @ [place[0], place[1], height, 1]).round(2).tolist()
            return x, y

        fixes = [(*shifted(fix), fix[2], fix[3]) for fix in self._fixes.all()]
        path = [shifted(place) for place in self.path]
        moved = MapBuilder(Map(frame, (), path, fixes, self.grid.moved(matrix), up), self.number)
        self.landmarks.transform(matrix, moved.level)
        moved.landmarks, moved._lasting, moved._map = self.landmarks, self._lasting, None
        moved._occupy(moved.landmarks)
        return moved

    def bend(self, grid: Grid, matrix_of: Callable[[Hashable], Array]) -> None:
        """Close a loop: take this grid, and move each place of the path and each fix."""

        def shifted(place: tuple[float, ...]) -> tuple[float, float]:
            x, y = (matrix_of(place)[:2] @ [place[0], place[1], 0, 1]).round(2).tolist()
            return x, y

        fixes = [(*shifted(fix), fix[2], fix[3]) for fix in self._fixes.all()]
        self._fixes, self.grid, self._map = Fixes(fixes, is_mirrored(self.up)), grid, None
        self.path = [shifted(place) for place in self.path]
        self._squares = {_square(place, _PATH_STEP) for place in self.path}
        self._occupy(self.landmarks)

    def _occupy(self, candidates: Iterable[Candidate]) -> None:
        """Mark poles' cells occupied, since more points hit the ground there than the pole."""
        poles = (
            (own.estimate.x, own.estimate.y, own.bottom, own.width)
            for own in candidates
            if own.id and category_of(own.name) == "pole"
        )
        while self.grid.tiles and (some := list(itertools.islice(poles, _POLES_AT_ONCE))):
            table = np.array(some).T[..., None]
            corners = table[:2] + _CORNERS[:, None] * table[3].clip(_THINNEST, _THICKEST) / 2
            self.grid.occupy(np.vstack([corners.reshape(2, -1), table[2].repeat(4)]))


def _square(place: Sequence[float], side: float) -> complex:
    """Return the key of a square of `side` metres. A complex number is smaller than a tuple."""
    return complex(place[0] // side, place[1] // side)
