"""Whether a frame should have shown a thing, and does not."""

from collections.abc import Sequence

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.classes import MOVABLE, VOID, class_table
from pdfnet_core.frame import Frame
from pdfnet_core.geometry.camera_model import CameraModel
from pdfnet_core.geometry.rigid import inverse, move
from pdfnet_core.mapping.landmark import Candidate

_PLAIN_RANGE, _LEAST_PIXELS, _MARGIN = 25.0, 3.0, 8
_HEIGHTS = np.array([0.25, 0.5, 0.75])
_NEARER, _LEAST_POINTS = 0.5, 3
_FLAT = ("terrain",)
# Metres by which a thing's lower end may miss the ground, and by which a camera may be above it.
_STANDING, _HIGHEST_CAMERA = 0.6, 2.5


def missed(
    frame: Frame,
    camera: CameraModel,
    pose: Array,
    ground: Array | None,
    drivable: tuple[str, ...],
    candidates: Sequence[Candidate],
) -> Array:
    """It is in plain view if it is near and wide enough, and the sensors see as far as its place.

    `ground` is the ground's upward normal in the camera's frame, and the camera's height.
    """
    is_missed = np.zeros(len(candidates), bool)
    x, y, bottom, top, width = np.array(
        [(*c.spot[:2], c.bottom, c.top, c.width) for c in candidates]
    ).T
    distances = np.hypot(x - pose[0, 3], y - pose[1, 3])
    pixels = width * camera.focal[0] / np.maximum(distances, 0.1)
    is_plain = (distances < _PLAIN_RANGE) & (pixels > _LEAST_PIXELS)
    if not is_plain.any():
        return is_missed
    heights = bottom[:, None] + _HEIGHTS * (top - bottom)[:, None]
    samples = move(inverse(pose), np.array([x.repeat(3), y.repeat(3), heights.ravel()]))
    inside, columns, rows = camera.project(samples)
    is_plain = is_plain[inside // 3] & (columns > _MARGIN) & (columns < camera.shape[1] - _MARGIN)
    names = tuple(frame.classes)
    for index in set((inside[is_plain] // 3).tolist()):
        own, thing = is_plain & (inside // 3 == index), candidates[index]
        reach, is_own = int(pixels[index] / 2) + 3, class_table(names, (thing.name,))
        left, right = max(columns[own].min() - reach, 0), columns[own].max() + reach
        beside = frame.usable_labels[rows[own], left:right]
        is_covered = (beside == VOID).any() or class_table(names, MOVABLE)[beside].mean() > 0.5
        if is_covered or is_own[beside].any() or not is_own.any():
            continue
        ranges = _ranges(frame, left, right, rows[own].min() - reach, rows[own].max() + reach)
        if len(ranges) >= _LEAST_POINTS:
            nearest = np.linalg.norm(samples[:, inside[own]], axis=0).min()
            is_missed[index] = np.mean(ranges < nearest - _NEARER) <= 0.4
        elif not thing.id:
            is_missed[index] = True
        elif not thing.is_seen_from_another_level(pose[2, 3]):
            is_sky = class_table(names, ("sky",))[beside].mean() > 0.9
            is_missed[index] = is_sky or _shows_foot(frame, camera, pose, ground, drivable, thing)
    return is_missed


def _ranges(frame: Frame, left: int, right: int, top: int, bottom: int) -> Array:
    if not (seen := frame.points):
        return np.empty(0)
    strip = np.flatnonzero((seen.columns >= left) & (seen.columns < right))
    rows = seen.rows[strip]
    return np.asarray(
        np.linalg.norm(seen.points[:, strip[(rows >= top) & (rows <= bottom)]], axis=0)
    )


def _shows_foot(
    frame: Frame,
    camera: CameraModel,
    pose: Array,
    ground: Array | None,
    drivable: tuple[str, ...],
    thing: Candidate,
) -> bool:
    """A building on a thing's pixels is behind it if the ground where it stood is in view."""
    foot = move(inverse(pose), np.array([[thing.spot.x], [thing.spot.y], [thing.bottom]]))
    if ground is None:
        is_standing = 0 < pose[2, 3] - thing.bottom < _HIGHEST_CAMERA
    else:
        is_standing = abs(ground[:3] @ foot[:, 0] + ground[3]) < _STANDING
    _, columns, rows = camera.project(foot)
    is_ground = class_table(tuple(frame.classes), (*drivable, *_FLAT))
    return bool(is_standing and is_ground[frame.usable_labels[rows, columns]].any())
