"""Giving each box its object's own pixels, from the label image."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from pdfnet_core.arrays import Pixels
from pdfnet_core.box_maps import BoxHead
from pdfnet_core.classes import MOVABLE, VOID, among, class_mapping
from pdfnet_core.detection.boxes import FoundBox
from pdfnet_core.detection.detection import Detection

# Shares of a box.
_MAX_IGNORED, _MIN_LABELLED = 0.5, 0.15


def group_table(group: Sequence[str], names: Sequence[str]) -> Pixels:
    """Return a lookup table that is 1 for the labels of a group's classes, and otherwise 0."""
    table = np.zeros(VOID + 1, np.uint8)
    table[class_mapping(group, names)], table[VOID] = 1, 0
    return table


def with_masks(
    boxes: Sequence[FoundBox], head: BoxHead, labels: Pixels, names: Sequence[str]
) -> Iterator[Detection]:
    """Yield the boxes that are not mostly on void labels. No pixel is in two masks.

    Where the labels have missed an object, its mask is the middle of its box.
    """
    tables: dict[str, Pixels] = {}
    for group in head.named_groups:
        tables |= dict.fromkeys(group, group_table(group, names))
    is_free = np.ones(labels.shape, bool)
    for found in sorted(boxes, key=_depth_order):
        left, top, width, height = found.box
        window = np.s_[top : top + height, left : left + width]
        own, free = labels[window], is_free[window]
        if np.count_nonzero(own == VOID) > _MAX_IGNORED * own.size:
            continue
        mask = cv2.LUT(own, tables[found.name]).view(bool) & free
        if np.count_nonzero(mask) < _MIN_LABELLED * np.count_nonzero(free):
            middle = np.s_[height // 4 : height - height // 4, width // 4 : width - width // 4]
            mask[middle] = free[middle] & (own[middle] != VOID)
        free &= ~mask
        yield Detection(found.name, found.score, found.box, mask=mask)


def _depth_order(found: FoundBox) -> tuple[bool, int]:
    """Sort front to back: static objects by size, then movable ones by their lower edge."""
    _, top, width, height = found.box
    return (True, -top - height) if among(found.name, MOVABLE) else (False, width * height)
