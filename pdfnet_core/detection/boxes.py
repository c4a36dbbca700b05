"""Decoding a network's box maps: the heat maps' peaks, after non-maximum suppression."""

from collections.abc import Collection
from typing import NamedTuple

import cv2
import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.box_maps import GEOMETRY, HEAT, OFFSET, PRIOR, SIZE, UNIT_CELLS, BoxMaps
from pdfnet_core.classes import among

_MIN_LOGIT = -1.8
_MAX_PEAKS = 256
_MAX_IOU = 0.3
_AROUND = np.mgrid[-1:2, -1:2].reshape(2, 1, 9)


class FoundBox(NamedTuple):
    name: str
    score: float
    """The calibrated score, which is the probability that the object is real."""
    box: tuple[int, int, int, int]
    """Left, top, width and height, in the frame's pixels and within the frame."""
    evidence: tuple[float, float, float]
    """The inputs of the calibrated score: 1, the peak's logit, and the box's log size."""


def find_boxes(
    maps: BoxMaps, shape: tuple[int, ...], wanted: Collection[str], min_chance: float = 0
) -> list[FoundBox]:
    """Return the boxes of the `wanted` classes, in a frame of `shape`.

    Classes that share a group with a wanted one are included, since they compete for an object.
    """
    head, found = maps.head, []
    for members in head.groups:
        if any(among(head.classes[member], wanted) for member in members):
            found += _group_boxes(maps, members, shape, min_chance)
    return found


def _group_boxes(
    maps: BoxMaps, members: list[int], shape: tuple[int, ...], min_chance: float
) -> list[FoundBox]:
    heats = maps.planes[HEAT]
    heat = heats[members].max(0) + np.float32(PRIOR)
    peaks = np.flatnonzero((heat > _MIN_LOGIT) & (heat >= cv2.dilate(heat, np.ones((3, 3)))))
    if not len(peaks):
        return []
    peaks = peaks[np.argsort(-heat.take(peaks), kind="stable")[:_MAX_PEAKS]]
    rows, columns = np.divmod(peaks, heat.shape[1])
    classes = np.take(members, heats[:, rows, columns][members].argmax(0))
    centers, sizes = _mean_boxes(maps.planes, heat, rows, columns)
    evidence = np.column_stack(
        [np.ones(len(peaks)), heat.take(peaks), np.log(sizes / UNIT_CELLS).mean(1).clip(-2, 2)]
    )
    scores = 1 / (
        1 + np.exp(-(evidence * np.take(maps.head.calibration, classes, 0)).sum(1).clip(-30, 30))
    )
    edges = np.hstack([centers - sizes / 2, centers + sizes / 2]) * (maps.cell * 2)
    edges = edges.round().clip(0, (shape[1], shape[0]) * 2).astype(int)
    boxes = np.hstack([edges[:, :2], edges[:, 2:] - edges[:, :2]]).tolist()
    return [
        FoundBox(
            maps.head.classes[classes[i]], float(scores[i]), tuple(boxes[i]), tuple(evidence[i])
        )
        for i in _non_maximum_suppression(edges)
        if scores[i] >= min_chance
    ]


def _mean_boxes(planes: Array, heat: Array, rows: Array, columns: Array) -> tuple[Array, Array]:
    """Return centres and sizes, in cells. A peak's neighbours count by their heat."""
    rows = (rows[:, None] + _AROUND[0]).clip(0, heat.shape[0] - 1)
    columns = (columns[:, None] + _AROUND[1]).clip(0, heat.shape[1] - 1)
    weights = (1 + np.tanh(heat[rows, columns] / 2)) ** 2
    weights /= weights.sum(1, keepdims=True)
    geometry = planes[GEOMETRY][:, rows, columns].clip(-5, 5)
    sizes = UNIT_CELLS * np.exp(geometry[SIZE])
    centers = np.array([columns, rows]) + 0.5 + geometry[OFFSET] * sizes
    return (centers * weights).sum(2).T, (sizes * weights).sum(2).T


def _non_maximum_suppression(edges: Array) -> list[int]:
    """Return the indices that non-maximum suppression keeps, of boxes sorted best first."""
    lows, highs = edges[:, :2], edges[:, 2:]
    areas = (highs - lows).prod(1)
    shared = (np.minimum(highs[:, None], highs) - np.maximum(lows[:, None], lows)).clip(0).prod(2)
    repeats = shared > _MAX_IOU * (areas[:, None] + areas - shared)
    kept, is_gone = [], areas == 0
    for index in range(len(edges)):
        if not is_gone[index]:
            kept.append(index)
            is_gone |= repeats[index]
    return kept
