"""A square of the occupancy grid on one level: each cell's votes, and the ground's height."""

import zlib
from functools import cache
from typing import NamedTuple

import numpy as np

from pdfnet_core.arrays import Array

TILE = 128
BLOCK = 8
"""The cells along a side of a block, which has one height."""
BLOCKS = TILE // BLOCK
UNSEEN = -128
MAX_VOTES = 6
COVERED = 2 * MAX_VOTES + 1
"""Added to the votes of a free cell on which something stood when it was last seen."""
FREE_MARK, PASSING_MARK, RESTING_MARK, FIXED_MARK = 1, 2, 3, 4
_HEIGHT_STEP = 0.25


class Tile(NamedTuple):
    """It is compressed and immutable, so a large map is small and is copied cheaply."""

    packed_votes: bytes
    packed_heights: bytes = b""

    @classmethod
    def pack(cls, votes: Array, heights: Array) -> "Tile":
        rounded = (np.round(heights / _HEIGHT_STEP) * _HEIGHT_STEP).astype("<f4")
        return cls(zlib.compress(votes.tobytes(), 1), zlib.compress(rounded.tobytes(), 1))

    def votes(self) -> Array:
        """Return int8 votes: -6 to 0 where a cell is free, and 1 to 6 where it is occupied."""
        return _inflate(self.packed_votes, "i1", TILE)

    def heights(self) -> Array:
        """Return the ground's z in metres for each block, or NaN where it is unknown."""
        if not self.packed_heights:
            return np.full((BLOCKS, BLOCKS), np.nan, np.float32)
        return _inflate(self.packed_heights, "<f4", BLOCKS)


BLANK = Tile(zlib.compress(np.full(TILE * TILE, UNSEEN, np.int8).tobytes()))


def _inflate(packed: bytes, kind: str, side: int) -> Array:
    most = side * side * np.dtype(kind).itemsize + 1
    return np.frombuffer(zlib.decompressobj().decompress(packed, most), kind).reshape(side, side)


def by_cell(blocks: Array) -> Array:
    return blocks.repeat(BLOCK, 0).repeat(BLOCK, 1)


def voted(votes: Array, marks: Array) -> Array:
    """Return the votes after a frame's marks, which are 0 where it shows nothing."""
    after: Array = _outcomes().take(marks.astype(np.int16) << 8 | votes.view(np.uint8))
    return after


@cache
def _outcomes() -> Array:
    """Return the update table, by mark and old votes.

    An obstacle counts for more than free ground, and the clamp lets a change show in a few frames.
    """
    old = np.arange(256).astype(np.int8).astype(int)
    count = np.where(old > MAX_VOTES, old - COVERED, old * (old > UNSEEN))
    was_free = (old > UNSEEN) & (count <= 0)
    more = np.minimum(count + 1, MAX_VOTES)
    rows = {
        FREE_MARK: np.maximum(count - 1, -MAX_VOTES),
        PASSING_MARK: np.where(was_free, old, more),
        RESTING_MARK: np.where(was_free, count + COVERED, more),
        FIXED_MARK: np.minimum(count + 2, MAX_VOTES) + COVERED * (count + 2 <= 0),
    }
    return np.array([rows.get(mark, old) for mark in range(len(rows) + 1)], np.int8)
