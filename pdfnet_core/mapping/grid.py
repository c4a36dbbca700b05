"""A drivable grid, which grows in tiles with the area that is seen."""

import itertools
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from pdfnet_core.arrays import Array

RESOLUTION = 0.2
FREE, OCCUPIED, UNKNOWN = 0, 100, -1
TILE = 128
# An obstacle is believed sooner than free ground, and a change shows within a few frames.
_FREE_VOTE, _PASSING_VOTE, _FIXED_VOTE = -1, 1, 2
_MOST_VOTES = 6
_UNSEEN = -128
# Ground between two of a lidar's rings counts as free if they are this near.
_RING_GAP = np.ones((5, 5), np.uint8)


class Raster(NamedTuple):
    """As an OccupancyGrid has it: int8, with x along a row, and y growing from row to row."""

    cells: Array
    origin: tuple[float, float]
    resolution: float


class Marks(NamedTuple):
    """The places, (2, N) each, that one frame shows. In one cell, a later kind wins."""

    free: Array
    passing: Array
    """Of people and vehicles, which leave no trail on ground that is known to be free."""
    fixed: Array


class Grid:
    def __init__(self) -> None:
        self.tiles: dict[tuple[int, int], Array] = {}
        """By row and column: each cell's votes, which are above 0 where it is occupied."""
        self._passing = np.empty((2, 0), int)

    def add(self, marks: Marks) -> None:
        cells = np.floor(np.hstack(marks) / RESOLUTION).astype(int)
        ends = list(itertools.accumulate(places.shape[1] for places in marks))
        self._passing = cells[:, ends[0] : ends[1]]
        if not cells.size:
            return
        low = cells.min(1)
        x, y = cells - low[:, None]
        free = np.zeros((y.max() + 1, x.max() + 1), np.uint8)
        free[y[: ends[0]], x[: ends[0]]] = 1
        closed = cv2.morphologyEx(free, cv2.MORPH_CLOSE, _RING_GAP, borderValue=0)
        votes = np.maximum(free, closed).astype(np.int8) * np.int8(_FREE_VOTE)
        for vote, start, end in ((_PASSING_VOTE, *ends[:2]), (_FIXED_VOTE, *ends[1:])):
            votes[y[start:end], x[start:end]] = vote
        self._vote(votes, *low.tolist())

    def raster(self, longest: int, around: tuple[float, float] | None = None) -> Raster | None:
        """Return the part `around` a place, or all of it, made coarser to fit `longest` a side.

        Only the first has the people and vehicles of the last frame.
        """
        keys = list(self.tiles)
        if around:
            x, y = (int(side / RESOLUTION // TILE) for side in around)
            reach = range(-((longest // TILE - 1) // 2), (longest // TILE + 1) // 2)
            keys = [key for dy in reach for dx in reach if (key := (y + dy, x + dx)) in self.tiles]
        if not keys:
            return None
        low = np.min(keys, 0)
        span, side = np.max(keys, 0) - low + 1, TILE
        while span.max() * side > longest and side > 1:
            side //= 2
        if span.max() > longest:
            return None
        cells = np.full(span * side, UNKNOWN, np.int8)
        for key in keys:
            votes, (row, column) = self.tiles[key], (key - low) * side
            if side < TILE:
                votes = votes.reshape(side, -1, side, TILE // side).max((1, 3))
            part = cells[row : row + side, column : column + side]
            part[votes > _UNSEEN], part[votes > 0] = FREE, OCCUPIED
        if around:
            passing = self._passing[::-1] - low[:, None] * TILE
            cells[tuple(passing[:, ((passing >= 0) & (passing < span[:, None] * TILE)).all(0)])] = (
                OCCUPIED
            )
        y, x = (low * TILE * RESOLUTION).tolist()
        return Raster(cells, (x, y), RESOLUTION * TILE / side)

    def _vote(self, votes: Array, left: int, bottom: int) -> None:
        for key, part in _tiles_of(votes, left, bottom):
            if not part.any():
                continue
            if key not in self.tiles:
                self.tiles[key] = np.full((TILE, TILE), _UNSEEN, np.int8)
            row, column = max(bottom - key[0] * TILE, 0), max(left - key[1] * TILE, 0)
            own = self.tiles[key][row : row + len(part), column : column + part.shape[1]]
            own[:] = _outcomes().take(part.astype(np.int16) << 8 | own.view(np.uint8))


@cache
def _outcomes() -> Array:
    """Tabulate a cell's new votes, by the byte of a frame's vote and that of its old votes."""
    every = np.arange(256).astype(np.int8)
    vote, old = every[:, None].astype(int), every
    total = np.clip(old * (old > _UNSEEN) + vote, -_MOST_VOTES, _MOST_VOTES)
    is_trail = (vote == _PASSING_VOTE) & (old > _UNSEEN) & (old <= 0)
    return np.where((vote == 0) | is_trail, old, total).astype(np.int8)


def _tiles_of(cells: Array, left: int, bottom: int) -> list[tuple[tuple[int, int], Array]]:
    """Cut an array, whose first cell is at `left` and `bottom`, along the tiles' borders."""

    def spans(start: int, length: int) -> list[tuple[int, slice]]:
        return [
            (tile, slice(max(tile * TILE - start, 0), (tile + 1) * TILE - start))
            for tile in range(start // TILE, (start + length - 1) // TILE + 1)
        ]

    pairs = itertools.product(spans(bottom, cells.shape[0]), spans(left, cells.shape[1]))
    return [((row, column), cells[rows, columns]) for (row, rows), (column, columns) in pairs]
