"""The occupancy grid. It grows in tiles with the area that is seen, and has a level per storey.

Positions are in metres in the map's level axes.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.geometry.rigid import move
from pdfnet_core.mapping import tile
from pdfnet_core.mapping.tile import BLANK, BLOCK, BLOCKS, MAX_VOTES, TILE, UNSEEN, Tile, by_cell

RESOLUTION = 0.2
FREE, OCCUPIED, UNKNOWN = 0, 100, -1
LEVEL_GAP = 1.6
"""Ground this many metres above or below other ground is another level."""
# Fewer blocks than this above one another come from a kerb or a bad pose, and are not a storey.
_MIN_LEVEL_BLOCKS = 12
# Ground between two of a lidar's rings counts as free if they are this near.
_RING_GAP = np.ones((5, 5), np.uint8)
_APART_METRES = 2000.0
# Within this many metres, an object may still be on a cell although it is below the camera's view.
_BLIND_METRES = 10.0
_NOWHERE = np.empty((3, 0))
# When cells are merged, the state that comes last here wins.
_STATES = np.array([FREE, UNKNOWN, OCCUPIED], np.int8)

Key = tuple[int, int]
"""A tile's row and column."""


class Raster(NamedTuple):
    """Cells as in an OccupancyGrid message: int8, with x along a row and y from row to row.

    `origin` is the corner of the first cell, and `resolution` is a cell's side, both in metres.
    """

    cells: Array
    origin: tuple[float, float]
    resolution: float
    height: float = 0.0
    """The z of the ground under the vehicle, in metres."""

    def moved(self, matrix: Array) -> "Raster":
        """Return it resampled along the axes that a 4x4 matrix leads to."""
        rotation, (rows, columns) = matrix[:2, :2], self.cells.shape
        start = (rotation @ self.origin + matrix[:2, 3]) / self.resolution
        corners = start[:, None] + rotation @ [[0, columns, 0, columns], [0, 0, rows, rows]]
        low, high = np.floor(corners.min(1)), np.ceil(corners.max(1))
        warp = np.c_[rotation, start - low + rotation.sum(1) / 2 - 0.5]
        # Interpolating the ranks lets no occupied or unknown cell fall between two new ones.
        ranks = ((self.cells == UNKNOWN) + 100 * (self.cells == OCCUPIED)).astype(np.float32)
        ranks = cv2.warpAffine(ranks, warp, (high - low).astype(int).tolist(), borderValue=1.0)
        x, y = (low * self.resolution).tolist()
        cells = _STATES[(ranks > 0).astype(int) + (ranks > 1.5)]
        return Raster(cells, (x, y), self.resolution, self.height + matrix[2, 3])


class Marks(NamedTuple):
    """One frame's occupancy measurements, as positions (3, N) on the ground.

    Where several fall into one cell, the later field wins.
    """

    unsure: Array = _NOWHERE
    """Ground that is not seen to be free. No gap between rings is closed near it."""
    free: Array = _NOWHERE
    passing: Array = _NOWHERE
    """Under people and vehicles whose feet are hidden. It does not change a free cell, because
    their leaving would not be seen either.
    """
    resting: Array = _NOWHERE
    """Where people and vehicles touch the ground."""
    fixed: Array = _NOWHERE


class Grid:
    def __init__(self, tiles: Mapping[Key, tuple[Tile, ...]] | None = None) -> None:
        self.tiles = dict(tiles or {})
        """A block that is seen at another height than before goes into the next tile of its key."""
        self.has_new_level = False
        self._things = np.empty((2, 0), int)
        """The cells that the last frame saw something on."""
        self.height: float | None = None
        """The z of the ground that was last seen free, in metres."""
        self._in_view: dict[Key, Array] = {}
        """For each block, the tile that the last frame saw there, or -1."""

    @property
    def changed(self) -> Iterable[Key]:
        """The tiles that the last frame has marked."""
        return self._in_view.keys()

    def add(self, marks: Marks) -> None:
        places = np.hstack(marks)
        cells = np.floor(places[:2] / RESOLUTION).astype(int)
        ends = itertools.accumulate((own.shape[1] for own in marks), initial=0)
        unsure, free, *others = itertools.starmap(slice, itertools.pairwise(ends))
        self._things, self._in_view = cells[:, others[0].start :], {}
        if not cells.size:
            return
        if marks.free.size:
            self.height = float(np.median(marks.free[2]))
        low = cells.min(1) // TILE
        x, y = cells - low[:, None] * TILE
        rows, columns = y.max() // TILE + 1, x.max() // TILE + 1
        shown, unfree = np.zeros((2, rows * TILE, columns * TILE), np.uint8)
        shown[y[free], x[free]] = tile.FREE_MARK
        shown = cv2.morphologyEx(shown, cv2.MORPH_CLOSE, _RING_GAP, borderValue=0)
        unfree[y[unsure], x[unsure]] = 1
        shown[cv2.dilate(unfree, _RING_GAP).view(bool)] = 0
        for mark, own in enumerate((free, *others), tile.FREE_MARK):
            shown[y[own], x[own]] = mark
        heights = np.full((rows * BLOCKS, columns * BLOCKS), -np.inf, np.float32)
        heights[y // BLOCK, x // BLOCK] = places[2]
        heights = np.where(np.isinf(heights), cv2.dilate(heights, _RING_GAP[:3, :3]), heights)
        for row, column in np.ndindex(rows, columns):
            part = shown.reshape(rows, TILE, columns, TILE)[row, :, column]
            if part.any():
                key = int(low[1]) + row, int(low[0]) + column
                self._vote(key, part, heights.reshape(rows, BLOCKS, -1, BLOCKS)[row, :, column])

    def occupy(self, feet: Array) -> None:
        """Occupy the cells at these places (3, N), each on the level that is next below it."""
        keys, cells = np.divmod(np.floor(feet[1::-1] / RESOLUTION).astype(int), TILE)
        order = np.lexsort(keys)
        for group in np.split(order, np.flatnonzero(np.diff(keys[:, order]).any(0)) + 1):
            key = int(keys[0, group[0]]), int(keys[1, group[0]])
            if not (stack := list(self.tiles.get(key, ()))):
                continue
            (row, column), z = cells[:, group], feet[2, group]
            heights = np.array([own.heights()[row // BLOCK, column // BLOCK] for own in stack])
            is_below = heights < z + LEVEL_GAP / 2
            owners = np.where(is_below, heights, -np.inf).argmax(0)
            for index in set(owners.tolist()):
                votes, own = stack[index].votes().copy(), owners == index
                old = votes[row[own], column[own]]
                if ((old <= 0) | (old > MAX_VOTES)).any():
                    votes[row[own], column[own]] = 2
                    stack[index] = Tile.pack(votes, stack[index].heights())
            self.tiles[key] = tuple(stack)

    def moved(self, matrix: Array) -> "Grid":
        """Return the grid resampled after a rigid transform (4, 4)."""
        return self.bent(dict.fromkeys(self.tiles, matrix))

    def bent(self, matrices: Mapping[Key, Array]) -> "Grid":
        """Return the grid with each of those tiles resampled after a rigid transform (4, 4)."""
        moved = Grid({key: own for key, own in self.tiles.items() if key not in matrices})
        for places, votes in self._seen_places(matrices):
            is_occupied = _STATES[_ranks(votes)] == OCCUPIED
            # Passing all places as unsure keeps the unknown gaps between them open.
            moved.add(Marks(places, places[:, ~is_occupied], fixed=places[:, is_occupied]))
        # Obstacles go in last, so that a neighbouring tile's free ground cannot outvote them.
        for places, votes in self._seen_places(matrices):
            moved.add(Marks(resting=places[:, votes > MAX_VOTES]))
            if (is_occupied := _STATES[_ranks(votes)] == OCCUPIED).any():
                moved.occupy(places[:, is_occupied])
        return moved

    def _seen_places(self, matrices: Mapping[Key, Array]) -> Iterator[tuple[Array, Array]]:
        """Yield each of those tiles' places (3, N), moved by its matrix, and their votes."""
        for (row, column), matrix in matrices.items():
            for own in self.tiles[row, column]:
                # Four places in each cell leave no holes, however it is turned.
                votes = own.votes().repeat(2, 0).repeat(2, 1)
                y, x = np.nonzero(votes > UNSEEN)
                z = np.nan_to_num(own.heights())[y // (2 * BLOCK), x // (2 * BLOCK)]
                flat = ((np.array([x, y]) + 0.5) / 2 + [[column * TILE], [row * TILE]]) * RESOLUTION
                yield move(matrix, np.vstack([flat, z])), votes[y, x]

    def level_count(self) -> int:
        return max((len(self._levels(key)) for key in self.tiles), default=0) or 1

    def raster(self, longest: int, level: int = 0) -> Raster | None:
        """Return the map's main part, made coarser to fit `longest` a side.

        Levels count in the order in which they were first seen. The first has all ground that has
        no other above or below it.
        """
        keys = [key for key in self.tiles if not level or level < len(self._levels_near(key))]
        if not keys:
            return None
        places = np.array(keys)
        if (np.ptp(places, axis=0).max() + 1) * TILE > longest:
            places = places[main_part(places * TILE * RESOLUTION)]
        low, side = places.min(0), TILE
        span = places.max(0) - low + 1
        while span.max() * side > longest and side > 1:
            side //= 2
        if span.max() > longest:
            return None
        cells = np.full(span * side, UNKNOWN, np.int8)
        for key in places.tolist():
            states, (row, column) = _ranks(self._votes((key[0], key[1]), level)), (key - low) * side
            if side < TILE:
                states = states.reshape(side, -1, side, TILE // side).max((1, 3))
            cells[row : row + side, column : column + side] = _STATES[states]
        y, x = (low * TILE * RESOLUTION).tolist()
        return Raster(cells, (x, y), RESOLUTION * TILE / side)

    def fits_in(self, raster: Raster | None) -> bool:
        """Say whether the raster spans every tile."""
        if not (raster and self.tiles):
            return not self.tiles
        span = (np.ptp(list(self.tiles), axis=0) + 0.5) * TILE * RESOLUTION
        return bool((span < np.multiply(raster.cells.shape, raster.resolution)).all())

    def around(self, place: tuple[float, float], reach: int) -> Raster | None:
        """Return the grid within `reach` tiles of a place, on the vehicle's level.

        Cells that people or vehicles were last seen on are occupied.
        """
        x, y = (int(side / RESOLUTION // TILE) for side in place)
        keys = [key for key in _around((y, x), reach) if key in self.tiles]
        if not keys:
            return None
        low = np.min(keys, 0)
        bottom, left = (low * TILE * RESOLUTION).tolist()
        votes = np.full((np.max(keys, 0) - low + 1) * TILE, UNSEEN, np.int8)
        for key in keys:
            row, column = (key - low) * TILE
            votes[row : row + TILE, column : column + TILE] = self._votes(key, None)
        cells, (rows, columns) = _STATES[_ranks(votes)], np.nonzero(votes > MAX_VOTES)
        dx, dy = left + columns * RESOLUTION - place[0], bottom + rows * RESOLUTION - place[1]
        is_near = np.hypot(dx, dy) < _BLIND_METRES
        cells[rows[is_near], columns[is_near]] = OCCUPIED
        things = self._things[::-1] - low[:, None] * TILE
        is_inside = ((things >= 0) & (things < np.reshape(cells.shape, (2, 1)))).all(0)
        cells[tuple(things[:, is_inside])] = OCCUPIED
        return Raster(cells, (left, bottom), RESOLUTION, self.height or 0.0)

    def is_free(self, x: float, y: float, z: float) -> bool:
        """Say whether there is free ground at a place, on the level that `z` is on."""
        (row, y), (column, x) = (divmod(int(side // RESOLUTION), TILE) for side in (y, x))
        return any(
            UNSEEN < own.votes()[y, x] <= 0
            and not abs(own.heights()[y // BLOCK, x // BLOCK] - z) > LEVEL_GAP
            for own in self.tiles.get((row, column), ())
        )

    def _vote(self, key: Key, marks: Array, heights: Array) -> None:
        stack = [*self.tiles.get(key, ()), BLANK]
        known = np.array([own.heights() for own in stack])
        # Each block takes the nearest tile on its level, or else the first with room for it.
        owners = np.nan_to_num(abs(known - heights), nan=LEVEL_GAP).argmin(0)
        is_marked = marks.reshape(BLOCKS, BLOCK, -1).max(1).reshape(BLOCKS, -1, BLOCK).any(2)
        owners[~is_marked] = -1
        for index in set(owners[is_marked].tolist()):
            own = owners == index
            votes = tile.voted(stack[index].votes(), marks * by_cell(own))
            stack[index] = Tile.pack(votes, np.where(own, heights, known[index]))
        self.tiles[key] = tuple(own for own in stack if own is not BLANK)
        self._in_view[key] = owners
        self.has_new_level |= bool(self._levels(key))

    def _levels(self, key: Key) -> Sequence[float]:
        """Return the height of each level in a tile's square, if it has several."""
        if len(stack := self.tiles.get(key, ())) < 2:
            return ()
        heights = np.array([own.heights() for own in stack])
        is_stacked = ~np.isnan(heights) & ~np.isnan(heights[1])
        levels = [
            float(np.median(own[stacked]))
            for own, stacked in zip(heights, is_stacked, strict=True)
            if stacked.sum() >= _MIN_LEVEL_BLOCKS
        ]
        return levels if len(levels) > 1 else ()

    def _levels_near(self, key: Key) -> Sequence[float]:
        return max(map(self._levels, (key, *_around(key, 1))), key=len)

    def _votes(self, key: Key, level: int | None) -> Array:
        """Return a square's votes on one level, which for None is the vehicle's."""
        stack, levels = self.tiles[key], np.array(self._levels_near(key))
        if not levels.size:
            return np.asarray(np.max([own.votes() for own in stack], 0))
        heights = np.array([own.heights() for own in stack])
        in_view = self._in_view.get(key) if level is None else None
        if level is None:
            level = 0 if self.height is None else int(abs(levels - self.height).argmin())
        is_shown = np.isnan(heights) | (abs(heights[..., None] - levels).argmin(-1) == level)
        if in_view is not None:
            # A ramp ahead leads from this level to the next.
            is_seen = in_view == np.arange(len(stack))[:, None, None]
            is_shown = np.where(in_view >= 0, is_seen, is_shown)
        shown = zip(stack, is_shown, strict=True)
        return np.asarray(
            np.max([np.where(by_cell(s), own.votes(), UNSEEN) for own, s in shown], 0)
        )


def main_part(places: Array) -> Array:
    """Say which places (N, 2) are in the largest group, where kilometres lie between groups."""
    is_main = np.ones(len(places), bool)
    for values in places.T:
        ordered = np.sort(values[is_main])
        groups = np.split(ordered, np.flatnonzero(np.diff(ordered) > _APART_METRES) + 1)
        largest = max(reversed(groups), key=len)
        is_main &= (values >= largest[0]) & (values <= largest[-1])
    return is_main


def _ranks(votes: Array) -> Array:
    """Return each cell's index into `_STATES`. A covered free cell counts as unknown."""
    return np.asarray((votes > 0) * np.int8(2) + (votes == UNSEEN) - (votes > MAX_VOTES))


def _around(key: Key, reach: int) -> Iterator[Key]:
    rows, columns = (range(middle - reach, middle + reach + 1) for middle in key)
    return itertools.product(rows, columns)
