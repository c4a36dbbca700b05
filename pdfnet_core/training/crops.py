"""Cutting a crop from a frame, with its labels and boxes."""

from typing import NamedTuple

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import VOID
from pdfnet_core.training.recipe import Augment

_PADDING = (124, 116, 104)
_FOCAL_LENGTH = 0.8
"""The focal length that a tilt assumes, as a share of the frame's longer side."""
# A box is ignored if less than this share is in view, or is filled by its pasted object.
_LEAST_IN_VIEW, _LEAST_PASTED = 0.35, 0.2


class Boxes(NamedTuple):
    edges: Array
    """(N, 4): left, top, right and bottom, in pixels."""
    categories: Array
    ignored: Array
    """True for crowds and mostly hidden objects, which count as neither object nor background."""

    def select(self, chosen: Array) -> "Boxes":
        return Boxes(*(field[chosen] for field in self))


class Crop(NamedTuple):
    """A crop or a whole frame. `boxes` is None if nobody boxed it, and empty without objects."""

    rgb: Pixels
    labels: Pixels
    boxes: Boxes | None = None


def cut(
    frame: Crop,
    spot: Array | None,
    size: tuple[int, int],
    augment: Augment,
    rng: np.random.Generator,
) -> Crop:
    """Return a scaled, turned and perhaps flipped crop, whose width and height are `size`.

    It holds the frame's pixel `spot` (x, y), or lies anywhere if that is None.
    """
    zoom = rng.uniform(*np.log(sorted(augment.scale)))
    # Raising a camera stretches the ground upwards, and leaves upright things upright.
    step = np.exp(-zoom - np.array([-0.5, 0.5]) * rng.uniform(-1, 1) * np.log(augment.stretch))
    span, frame_size = (np.array(size) - 1) * step, np.array(frame.labels.shape[::-1])
    slack = frame_size - 1 - span
    if spot is None:
        # Overshooting and then clipping shows the frame's edges about as often as its middle.
        corner = rng.random(2) * (slack + span / 2) - span / 4
    else:
        corner = spot - span * rng.uniform(0.2, 0.8, 2)
    middle = np.clip(corner, np.minimum(slack, 0), np.maximum(slack, 0)) + span / 2
    step[0] *= -1 if rng.random() < augment.flip else 1
    turn = cv2.getRotationMatrix2D((0, 0), rng.triangular(-1, 0, 1) * augment.roll, 1)[:, :2]
    linear = step[:, None] * turn
    to_frame = np.eye(3)
    to_frame[:2] = np.column_stack([linear, middle - linear @ (np.array(size) - 1) / 2])
    if augment.tilt:
        degrees = rng.triangular(-1, 0, 1) * augment.tilt
        to_frame = _pitched(degrees, frame_size, middle if spot is None else spot) @ to_frame

    def warp(plane: Pixels, method: int, padding: tuple[int, ...]) -> Pixels:
        flags = method | cv2.WARP_INVERSE_MAP
        if augment.tilt:
            return cv2.warpPerspective(plane, to_frame, size, flags=flags, borderValue=padding)
        return cv2.warpAffine(plane, to_frame[:2], size, flags=flags, borderValue=padding)

    return Crop(
        warp(frame.rgb, cv2.INTER_LINEAR, _PADDING),
        warp(frame.labels, cv2.INTER_NEAREST, (VOID,)),
        frame.boxes and _moved(frame.boxes, np.linalg.inv(to_frame), size),
    )


def paste(crop: Crop, other: Crop, label: int, label_of_category: Array) -> Crop:
    """Lay the other crop's pixels of one label over this one, and bring their boxes along."""
    pasted = other.labels == label
    crop.rgb[pasted], crop.labels[pasted] = other.rgb[pasted], label
    if not crop.boxes:
        return crop
    hidden = _filled(crop.boxes, pasted) > 1 - _LEAST_IN_VIEW
    kept = crop.boxes._replace(ignored=crop.boxes.ignored | hidden)
    added = other.boxes or _ignored_boxes(pasted, np.flatnonzero(label_of_category == label))
    filled = _filled(added, pasted)
    is_whole = (label_of_category[added.categories] == label) & (filled >= _LEAST_PASTED)
    added = added._replace(ignored=added.ignored | ~is_whole).select(filled > 0)
    return crop._replace(boxes=Boxes(*map(np.concatenate, zip(kept, added, strict=True))))


def _ignored_boxes(mask: Array, categories: Array) -> Boxes:
    """Cover objects whose boxes are unknown, so that they are not learnt as background."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    edges = np.tile([left, top, left + width, top + height], (len(categories), 1))
    return Boxes(edges.astype(float), categories, np.ones(len(categories), bool))


def _pitched(degrees: float, frame_size: Array, fixed: Array) -> Array:
    """Return the homography of a camera that looks up or down, shifted to keep one point still."""
    focal, (x, y) = _FOCAL_LENGTH * frame_size.max(), frame_size / 2
    camera = np.array([[focal, 0, x], [0, focal, y], [0, 0, 1]])
    turned = camera @ cv2.Rodrigues(np.radians([degrees, 0, 0]))[0] @ np.linalg.inv(camera)
    shift = np.eye(3)
    shift[:2, 2] = _project(np.linalg.inv(turned), fixed) - fixed
    homography: Array = turned @ shift
    return homography


def _moved(boxes: Boxes, to_crop: Array, size: tuple[int, int]) -> Boxes:
    """Map boxes into the crop by the middles of their sides, as corners would swell in a turn."""
    left, top, right, bottom = boxes.edges.T
    x, y = (left + right) / 2, (top + bottom) / 2
    sides = np.array([[left, y], [right, y], [x, top], [x, bottom]]).transpose(2, 0, 1)
    # Edges lie between pixels, and the matrix counts from a pixel's middle.
    moved = _project(to_crop, sides - 0.5) + 0.5
    whole = np.hstack([moved.min(1), moved.max(1)])
    clipped = whole.clip(0, size * 2)
    area, whole_area = ((edges[:, 2:] - edges[:, :2]).prod(1) for edges in (clipped, whole))
    ignored = boxes.ignored | (area < _LEAST_IN_VIEW * whole_area)
    return Boxes(clipped, boxes.categories, ignored).select(area > 0)


def _project(homography: Array, points: Array) -> Array:
    moved = points @ homography[:, :2].T + homography[:, 2]
    # What is behind the camera goes far out of view.
    projected: Array = moved[..., :2] / np.maximum(moved[..., 2:], 1e-6)
    return projected


def _filled(boxes: Boxes, mask: Array) -> Array:
    """Return the share of each box that lies on the mask."""
    sums = cv2.integral(mask.view(np.uint8))
    left, top, right, bottom = boxes.edges.round().astype(int).T
    inside = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    shares: Array = inside / np.maximum((right - left) * (bottom - top), 1)
    return shares
