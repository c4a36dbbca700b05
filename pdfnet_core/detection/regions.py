"""Sets of pixels: finding the connected ones, cutting them at necks, and joining them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.native import _native

COLUMNS, ROWS = 0, 1
_MAX_CUTS_DEEP = 6


class Region:
    """A set of pixels. `mask` is uint8 of 0 and 1, and fills its box with no empty border."""

    def __init__(self, left: int, top: int, mask: Array) -> None:
        self.left, self.top, self.mask = left, top, mask
        self.height, self.width = map(int, mask.shape)
        self.right, self.bottom = left + self.width, top + self.height
        self.box = left, top, self.width, self.height
        self.area = cv2.countNonZero(mask)

    def mean_of(self, plane: Array) -> float:
        return cv2.mean(plane[self.top : self.bottom, self.left : self.right], self.mask)[0]

    def part(self, lines: int, start: int, stop: int | None) -> "Region":
        """Return what lies in a range of its `COLUMNS` or `ROWS`."""
        if lines == COLUMNS:
            left, top, mask = self.left + start, self.top, self.mask[:, start:stop]
        else:
            left, top, mask = self.left, self.top + start, self.mask[start:stop]
        x, y, width, height = cv2.boundingRect(mask)
        return Region(left + x, top + y, mask[y : y + height, x : x + width])


def connected_regions(
    mask: Array, min_area: float = 1, budget: float = math.inf
) -> Iterator[Region]:
    """Yield a bool mask's regions, the largest box first. Pixels join at corners too.

    It stops before their boxes together have more pixels than `budget`.
    """
    found = _native.regions(mask.shape, np.ascontiguousarray(mask), min_area, budget)
    for left, top, width, pixels in found:
        yield Region(left, top, np.frombuffer(pixels, np.uint8).reshape(-1, width))


@dataclass(frozen=True)
class NeckCutter:
    """Cuts a region where it narrows to `ratio` of the width on either side."""

    between: tuple[int, ...]
    """`COLUMNS`, `ROWS` or both."""
    ratio: float
    min_side: float
    """A cut must leave parts that are at least this many pixels across."""
    min_length: float
    """A region of fewer pixels than this in length is not cut."""
    fills_holes: bool

    def __call__(self, region: Region, depth: int = 0) -> list[Region]:
        if depth == _MAX_CUTS_DEEP:
            return [region]
        narrowing, at, lines = min((*self._neck(region.mask, own), own) for own in self.between)
        if narrowing > self.ratio:
            return [region]
        sides = region.part(lines, 0, at), region.part(lines, at, None)
        return [part for side in sides for part in self(side, depth + 1)]

    def _neck(self, mask: Array, lines: int) -> tuple[float, int]:
        """Return the narrowest neck's width as a share of its lesser side's, and its place."""
        mask = mask.T if lines == ROWS else mask
        if mask.shape[1] < max(self.min_length, 2) or len(mask) < self.min_side:
            return 1, 0
        return _native.neck(mask, self.fills_holes, self.min_side)


def join(regions: Sequence[Region]) -> Region:
    if len(regions) == 1:
        return regions[0]
    left, top = min(r.left for r in regions), min(r.top for r in regions)
    right, bottom = max(r.right for r in regions), max(r.bottom for r in regions)
    mask = np.zeros((bottom - top, right - left), np.uint8)
    for r in regions:
        mask[r.top - top : r.bottom - top, r.left - left : r.right - left] |= r.mask
    return Region(left, top, mask)
