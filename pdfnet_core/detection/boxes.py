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
_AROUND, _WIDE = (np.mgrid[-n : n + 1, -n : n + 1].reshape(2, 1, -1) for n in (1, 2))
_VOTERS_APART = 0.12
"""The gap between the cells that vote on a box, as a share of its sides."""


class FoundBox(NamedTuple):
    name: str
    score: float
    """The calibrated score, which is the probability that the object is real."""
    box: tuple[int, int, int, int]
    """Left, top, width and height, in the frame's pixels and within the frame."""
    evidence: tuple[float, ...]
    """The inputs of the calibrated score, which `BoxHead.calibration` lists."""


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
    centers, sizes = _voted_boxes(maps.planes, heat, np.column_stack([columns, rows]))
    edges = np.hstack([centers - sizes / 2, centers + sizes / 2]) * (maps.cell * 2)
    edges = edges.round().clip(0, (shape[1], shape[0]) * 2).astype(int)
    kept, covered = _non_maximum_suppression(edges)
    log_sizes = np.log(sizes / UNIT_CELLS).mean(1).clip(-2, 2)
    evidence = np.column_stack([np.ones(len(peaks)), heat.take(peaks), log_sizes, covered])
    log_odds = (evidence * np.take(maps.head.calibration, classes, 0)).sum(1)
    scores = 1 / (1 + np.exp(-log_odds.clip(-30, 30)))
    boxes = np.hstack([edges[:, :2], edges[:, 2:] - edges[:, :2]]).tolist()
    return [
        FoundBox(
            maps.head.classes[classes[i]], float(scores[i]), tuple(boxes[i]), tuple(evidence[i])
        )
        for i in kept
        if scores[i] >= min_chance
    ]


def _voted_boxes(planes: Array, heat: Array, peaks: Array) -> tuple[Array, Array]:
    """Return the centres and sizes, in cells, of the boxes whose peaks (x, y) are given.

    A large object has a broad hill with several peaks. Voting across the hill draws them together.
    """
    centers, sizes = _mean_boxes(planes, heat, peaks.T[..., None] + _AROUND)
    for _ in range(2):
        gaps = np.maximum(_VOTERS_APART * sizes, 0.5)
        voters = centers.T[..., None] + gaps.T[..., None] * _WIDE
        centers, sizes = _mean_boxes(planes, heat, voters.astype(int))
    return centers, sizes


def _mean_boxes(planes: Array, heat: Array, voters: Array) -> tuple[Array, Array]:
    """Average what the cells (2, boxes, voters) say of each box. They count by their heat."""
    columns, rows = voters[0].clip(0, heat.shape[1] - 1), voters[1].clip(0, heat.shape[0] - 1)
    weights = (1 + np.tanh(heat[rows, columns] / 2)) ** 2 + 1e-12
    weights /= weights.sum(1, keepdims=True)
    geometry = planes[GEOMETRY][:, rows, columns].clip(-5, 5)
    sizes = UNIT_CELLS * np.exp(geometry[SIZE])
    centers = np.array([columns, rows]) + 0.5 + geometry[OFFSET] * sizes
    return (centers * weights).sum(2).T, (sizes * weights).sum(2).T


def _non_maximum_suppression(edges: Array) -> tuple[list[int], Array]:
    """Return the indices that are kept, of boxes sorted best first.

    Also return the largest share of each box that one better, kept box covers.
    """
    lows, highs = edges[:, :2], edges[:, 2:]
    areas = (highs - lows).prod(1)
    shared = (np.minimum(highs[:, None], highs) - np.maximum(lows[:, None], lows)).clip(0).prod(2)
    repeats = shared > _MAX_IOU * (areas[:, None] + areas - shared)
    kept, is_gone = [], areas == 0
    for index in range(len(edges)):
        if not is_gone[index]:
            kept.append(index)
            is_gone |= repeats[index]
    return kept, np.triu(shared, 1)[kept].max(0, initial=0) / np.maximum(areas, 1)
