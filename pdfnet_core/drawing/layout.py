"""Finding room for labels, so that none covers another or leaves the picture."""

from collections.abc import Iterator

import cv2
import numpy as np

from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import Color

Box = tuple[int, int, int, int]
"""Left, top, width and height, in pixels."""


class Layout:
    """Keeps track of which parts of a picture are taken, in square cells of `cell` pixels."""

    def __init__(self, shape: tuple[int, ...], cell: int) -> None:
        self._height, self._width, self._cell = shape[0], shape[1], cell
        self._taken = np.zeros((shape[0] // cell + 1, shape[1] // cell + 1), bool)

    def reserve(self, box: Box) -> None:
        """Keep labels off this box."""
        self._cells(*box)[:] = True

    def place(self, target: Box, width: int, height: int, reach: int) -> Box | None:
        """Reserve and return a free box of that size, at most `reach` lines from `target`."""
        if width > self._width or height > self._height:
            return None
        for x, y in _corners(target, width, height, 2 * self._cell, reach):
            left, top = min(max(x, 0), self._width - width), min(max(y, 0), self._height - height)
            cells = self._cells(left, top, width, height)
            if not np.count_nonzero(cells):
                cells[:] = True
                return left, top, width, height
        return None

    def _cells(self, left: int, top: int, width: int, height: int) -> Pixels:
        cell = self._cell
        return self._taken[
            max(top, 0) // cell : max((top + height - 1) // cell + 1, 0),
            max(left, 0) // cell : max((left + width - 1) // cell + 1, 0),
        ]


def draw_leader(picture: Pixels, label: Box, target: Box, color: Color, thickness: int) -> None:
    """Draw the shortest line from a label to the box that it describes."""
    start, end = [], []
    for axis in (0, 1):
        low, high = target[axis], target[axis] + target[axis + 2] - 1
        start.append(min(max((low + high) // 2, label[axis]), label[axis] + label[axis + 2] - 1))
        end.append(min(max(start[-1], low), high))
    cv2.line(picture, start, end, color, thickness, cv2.LINE_AA)


def _corners(
    target: Box, width: int, height: int, gap: int, reach: int
) -> Iterator[tuple[int, int]]:
    """Yield upper left corners for a label, from those beside the target to those furthest off."""
    left, top, across, down = target
    right, bottom = left + across, top + down
    for lines in range(reach + 1):
        away = gap + lines * (height + gap // 2)
        above, below = top - height - away, bottom + away
        yield (left + right - width) // 2, above
        yield left, above
        yield right - width, above
        if lines * height <= down:
            yield right + gap, top + away - gap
            yield left - gap - width, top + away - gap
        yield left, below
        yield right - width, below
        if lines:
            yield right + height, above
            yield left - height - width, above
