"""Growing the boxes of people and vehicles to the edges of their labels.

The network sees only part of a large object at once, and so gives it too small a box. Signs and
lights do not grow, because the reader needs a crop without their neighbours.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.box_maps import BoxHead
from pdfnet_core.classes import MOVABLE, among
from pdfnet_core.detection.box_masks import group_table
from pdfnet_core.detection.boxes import FoundBox

SURE_ENOUGH = 0.3
"""The score from which a box grows and stops others. It is fixed, so no threshold moves a box."""

_MIN_FILLED = 0.25
# The limit keeps a box from taking in a whole row of parked cars that have no boxes.
_MAX_GROWTH = 0.5


def grow_boxes(
    boxes: Sequence[FoundBox], head: BoxHead, labels: Pixels, names: Sequence[str]
) -> list[FoundBox]:
    """Move each side outwards over the pixels of its group that are in no box of that group."""
    grown = list(boxes)
    growing = [
        index
        for index, found in enumerate(boxes)
        if found.score >= SURE_ENOUGH and among(found.name, MOVABLE)
    ]
    for group in head.named_groups:
        if not (chosen := [index for index in growing if boxes[index].name in group]):
            continue
        unboxed = cv2.LUT(labels, group_table(group, names))
        for index in chosen:
            _clear(unboxed, boxes[index].box)
        # The largest go first, as they are the furthest off.
        for index in sorted(chosen, key=lambda i: -boxes[i].box[2] * boxes[i].box[3]):
            grown[index] = boxes[index]._replace(box=_grown(boxes[index].box, unboxed))
            _clear(unboxed, grown[index].box)
    return grown


def _clear(mask: Array, box: Sequence[int]) -> None:
    left, top, width, height = box
    mask[top : top + height, left : left + width] = 0


def _grown(box: Sequence[int], unboxed: Array) -> tuple[int, int, int, int]:
    left, top, width, height = box
    left, width = _grown_span(unboxed[top : top + height].T, left, width)
    top, height = _grown_span(unboxed[:, left : left + width], top, height)
    return left, top, width, height


def _grown_span(lines: Array, start: int, length: int) -> tuple[int, int]:
    """Return the start and length of a span of `lines`, with the filled lines next to it."""
    most = int(_MAX_GROWTH * length)
    before = _filled_run(lines[:start][::-1][:most])
    after = _filled_run(lines[start + length :][:most])
    return start - before, length + before + after


def _filled_run(lines: Array) -> int:
    """Count the lines up to the first that is mostly empty."""
    return int(np.logical_and.accumulate(lines.mean(1) >= _MIN_FILLED).sum())
