"""Sets of pixels: finding the connected ones, cutting them at necks, and joining them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from pdfnet_core.arrays import Array

COLUMNS, ROWS = 0, 1
_MAX_CUTS_DEEP = 6


class Region:
    """`mask` is uint8 of 0 and 1, with no empty border."""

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


def connected_regions(mask: Array, min_area: float = 1) -> Iterator[Region]:
    """Yield a bool mask's regions, the largest box first. Pixels join at corners too."""
    mask = mask.view(np.uint8)
    # Tracing outlines touches far fewer pixels than labelling components does.
    outlines = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    boxed = [
        (box, outline)
        for outline in outlines
        # A hole's outline runs the other way round.
        if (box := cv2.boundingRect(outline))[2] * box[3] >= min_area
        and cv2.contourArea(outline, oriented=True) <= 0
    ]
    boxed.sort(key=lambda entry: -entry[0][2] * entry[0][3])
    for (left, top, width, height), outline in boxed:
        window = mask[top : top + height, left : left + width].copy()
        seed = int(outline.item(0)) - left, int(outline.item(1)) - top
        area = cv2.floodFill(window, None, seed, 2, flags=8)[0]  # type: ignore[call-overload]
        if area >= min_area:
            yield Region(left, top, window >> 1)


@dataclass(frozen=True)
class NeckCutter:
    """Cuts a region where it narrows to `ratio` of the width on either side."""

    between: tuple[int, ...]
    """`COLUMNS`, `ROWS` or both."""
    ratio: float
    least_side: float
    """A side that is fewer pixels across counts for nothing."""
    least_length: float
    """A region that is shorter has no room for two objects."""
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
        if mask.shape[1] < max(self.least_length, 2) or len(mask) < self.least_side:
            return 1, 0
        links = mask[:, :-1] & mask[:, 1:]
        if self.fills_holes:
            widths = (len(links) - links.argmax(0) - links[::-1].argmax(0)) * links.max(0)
        else:
            widths = links.sum(0, np.int32)
        sides = np.minimum(np.maximum.accumulate(widths), np.maximum.accumulate(widths[::-1])[::-1])
        shares = np.where(sides >= self.least_side, widths / np.maximum(sides, 1), 1)
        if (share := float(shares.min())) > self.ratio:
            return 1, 0
        # Of a long, even neck each side gets half.
        narrowest = np.flatnonzero(shares == share)
        return share, int(narrowest[len(narrowest) // 2]) + 1


def join(regions: Sequence[Region]) -> Region:
    if len(regions) == 1:
        return regions[0]
    left, top = min(r.left for r in regions), min(r.top for r in regions)
    right, bottom = max(r.right for r in regions), max(r.bottom for r in regions)
    mask = np.zeros((bottom - top, right - left), np.uint8)
    for r in regions:
        mask[r.top - top : r.bottom - top, r.left - left : r.right - left] |= r.mask
    return Region(left, top, mask)
