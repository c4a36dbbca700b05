"""Cutting a crop from a frame, with its labels and boxes."""

from typing import NamedTuple

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import VOID
from pdfnet_core.training.recipe import Augment

_PADDING = (124, 116, 104)
_FOCAL_LENGTH = 0.8
"""As a share of the frame's longer side."""
# Shares of a box. With less of it in view, or of a pasted object in it, it is doubtful.
_LEAST_IN_VIEW, _LEAST_PASTED = 0.35, 0.2


class Boxes(NamedTuple):
    edges: Array
    """(N, 4): left, top, right and bottom, in pixels."""
    categories: Array
    doubtful: Array
    """For crowds, and for what is mostly out of view. Such a box is neither an object nor none."""

    def select(self, chosen: Array) -> "Boxes":
        return Boxes(*(field[chosen] for field in self))


class Crop(NamedTuple):
    """A whole frame is one too."""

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
    """Return a scaled, turned and perhaps flipped crop that holds `spot`, or lies anywhere."""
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
    if not (crop.boxes and other.boxes):
        return crop
    hidden = _filled(crop.boxes, pasted) > 1 - _LEAST_IN_VIEW
    own = crop.boxes._replace(doubtful=crop.boxes.doubtful | hidden)
    filled = _filled(other.boxes, pasted)
    is_whole = (label_of_category[other.boxes.categories] == label) & (filled >= _LEAST_PASTED)
    added = other.boxes._replace(doubtful=other.boxes.doubtful | ~is_whole).select(filled > 0)
    return crop._replace(boxes=Boxes(*map(np.concatenate, zip(own, added, strict=True))))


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
    """The middles of a box's sides are followed, since its corners would swell it in a turn."""
    left, top, right, bottom = boxes.edges.T
    x, y = (left + right) / 2, (top + bottom) / 2
    sides = np.array([[left, y], [right, y], [x, top], [x, bottom]]).transpose(2, 0, 1)
    # Edges lie between pixels, and the matrix counts from a pixel's middle.
    moved = _project(to_crop, sides - 0.5) + 0.5
    whole = np.hstack([moved.min(1), moved.max(1)])
    clipped = whole.clip(0, size * 2)
    area, whole_area = ((own[:, 2:] - own[:, :2]).prod(1) for own in (clipped, whole))
    doubtful = boxes.doubtful | (area < _LEAST_IN_VIEW * whole_area)
    return Boxes(clipped, boxes.categories, doubtful).select(area > 0)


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
