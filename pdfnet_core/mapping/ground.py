"""The inverse sensor models: which ground a frame shows to be free, and which occupied."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import MOVABLE, VOID, class_table
from pdfnet_core.detection.objects import CATEGORIES
from pdfnet_core.frame import Frame
from pdfnet_core.geometry.camera_model import CameraModel
from pdfnet_core.geometry.rigid import move
from pdfnet_core.geometry.view import PointsInView
from pdfnet_core.mapping.grid import LEVEL_GAP, RESOLUTION, Marks
from pdfnet_core.mapping.surface import Surface, fit_plane

_RANGE, _CAMERA_RANGE = 20.0, 14.0
_MAX_POINTS, _MAX_FEET = 12_000, 4_000
# Metres above the road that are still ground, what with camber and kerbs.
_GROUND = 0.35
# A void point within this many metres is on the vehicle itself.
_OWN_RANGE = 3.0
_BEHIND_FREE = 0.4
# A label spills onto what is behind a thing by this share of the picture's width, at most.
_SPILL, _BEHIND_THING = 1 / 80, 0.7


class _Tables(NamedTuple):
    """Lookup tables that say of each label whether it belongs to a group of classes."""

    road: Array
    movable: Array
    upright: Array
    """Poles, signs and lights: so thin that most points on their pixels lie behind them.
    """
    obstacle: Array


@lru_cache(maxsize=4)
def _tables(names: tuple[str, ...], drivable: tuple[str, ...]) -> _Tables:
    road, upright = class_table(names, drivable), class_table(names, tuple(CATEGORIES))
    obstacle = ~(road | class_table(names, ("sky",)))
    obstacle[VOID] = False
    return _Tables(road, class_table(names, MOVABLE), upright, obstacle)


class _Samples(NamedTuple):
    labels: Array
    rows: Array
    columns: Array
    ranges: Array

    def where(self, chosen: Array) -> "_Samples":
        return _Samples(*(own[chosen] for own in self))


class ScannedGround:
    """Measures occupancy with a lidar or a depth image.

    What stands on the ground is an obstacle by its height or by its label. What hangs more than
    `clearance` metres above the ground is not.
    """

    def __init__(self) -> None:
        self._plane: Array | None = None

    def __call__(
        self,
        frame: Frame,
        seen: PointsInView,
        camera: CameraModel,
        pose: Array,
        drivable: Sequence[str],
        clearance: float,
    ) -> Marks:
        step, tables = len(seen.rows) // _MAX_POINTS + 1, _tables((*frame.classes,), (*drivable,))
        rows, columns = seen.rows[::step], seen.columns[::step]
        labels = frame.usable_labels.take(rows * frame.usable_labels.shape[1] + columns).astype(
            np.intp
        )
        x, y, z = points = pose[:3, :3].astype(np.float32) @ seen.points[:, ::step]
        hits, is_void = _Samples(labels, rows, columns, np.hypot(x, y)), labels == VOID
        is_near = (hits.ranges < _RANGE) & ~(is_void & (hits.ranges < _OWN_RANGE))
        is_road = tables.road[labels]
        if (plane := fit_plane(points[:, is_near & is_road])) is not None:
            self._plane = plane
        if self._plane is None:
            return Marks()
        surface = Surface(self._plane, points[:, is_road | is_void])
        floor = surface.height(x, y)
        height, width = z - floor, frame.usable_labels.shape[1]
        is_high, can_move = height >= _GROUND, tables.movable[labels]
        is_low = ~is_high & (height > -LEVEL_GAP)
        is_lying = is_low & tables.obstacle[labels] & ~tables.upright[labels]
        spilt = np.flatnonzero(is_lying & can_move)
        in_front = _nearest_alike(hits.where(spilt), hits.where(is_high & can_move), width)
        is_lying[spilt[in_front < hits.ranges[spilt] - _BEHIND_THING]] = False
        is_occupied = is_near & (height < clearance) & (is_high | is_lying)
        is_free = is_near & is_road & (abs(height) < _GROUND)
        may_leave = can_move | is_void
        places = np.array([x, y, floor]) + pose[:3, 3:]
        chosen = (
            is_near & is_low & ~is_free,
            is_free,
            is_occupied & may_leave & is_high,
            is_occupied & may_leave & ~is_high,
            is_occupied & ~may_leave,
        )
        marks = Marks(*(places.compress(own, 1) for own in chosen))
        # What the lidar misses, between its rays or its rings, is placed by the picture.
        names, down, across = _feet(frame.usable_labels, tables, pose[2, :3])
        feet = _Samples(names, down, across, np.zeros(len(names)))
        placed = hits.where((is_high | is_lying) & ~is_road & ~is_void)
        feet = feet.where(np.isinf(_nearest_alike(feet, placed, width)))
        met, spots = surface.meet(pose[:3, :3] @ camera.rays(feet.columns, feet.rows))
        is_near = np.hypot(*spots[:2]) < _RANGE
        spots = spots[:, is_near] + (pose[:3, :3] @ camera.origin + pose[:3, 3])[:, None]
        return _with_things(marks, spots, tables.movable[feet.labels[met[is_near]]])


def _with_things(marks: Marks, places: Array, can_move: Array) -> Marks:
    return marks._replace(
        resting=np.hstack([marks.resting, places[:, can_move]]),
        fixed=np.hstack([marks.fixed, places[:, ~can_move]]),
    )


def _nearest_alike(asked: _Samples, known: _Samples, width: int) -> Array:
    """Return the least range of the known samples with each one's label, beside it in the image."""
    if not (len(asked.labels) and len(known.labels)):
        return np.full(len(asked.labels), np.inf)
    side = max(round(width * _SPILL), 1)
    labels, rows, columns = map(np.concatenate, zip(asked[:3], known[:3], strict=True))
    layers = np.cumsum(np.bincount(labels) > 0)[labels] - 1
    rows, columns = rows // side, columns // side
    # The labels' pictures lie below one another, with an empty row between them.
    rows = rows + layers * (rows.max() + 2)
    nearest, count = np.full((rows.max() + 1, columns.max() + 1), np.inf, "f4"), len(asked.labels)
    cells = rows * nearest.shape[1] + columns
    np.minimum.at(nearest.ravel(), cells[count:], known.ranges.astype("f4"))
    near = cv2.erode(nearest, np.ones((3, 3), np.uint8), borderType=cv2.BORDER_REPLICATE)
    return np.asarray(near.take(cells[:count]))


def _feet(labels: Pixels, tables: _Tables, up: Array) -> tuple[Array, Array, Array]:
    """Return the labels, rows and columns of the pixels where an obstacle meets free ground."""
    # Of these codes, only an obstacle's less the road's makes 2.
    codes = cv2.LUT(labels, (tables.road + 3 * tables.obstacle).astype(np.uint8)).ravel()
    step, lean = (1, up[0]) if abs(up[0]) > abs(up[1]) else (labels.shape[1], up[1])
    first, second = codes[:-step], codes[step:]
    pixels = np.flatnonzero((first - second if lean < 0 else second - first) == 2)
    if step == 1:
        pixels = pixels[(pixels + 1) % labels.shape[1] > 0]
    pixels += step * (lean >= 0)
    pixels = pixels[:: len(pixels) // _MAX_FEET + 1]
    return labels.take(pixels).astype(np.intp), *np.divmod(pixels, labels.shape[1])


def flat_ground(
    frame: Frame, camera: CameraModel, pose: Array, ground: Array, drivable: Sequence[str]
) -> Marks:
    """Measure occupancy with the camera alone, taking the ground for a plane.

    `ground` is its upward normal in the optical frame, then the camera's height in metres. A cell
    is occupied where an obstacle meets free ground in the picture. What is behind stays unknown.
    """
    lattice, pixels, nearer = _lattice(camera, *ground.round(3).tolist())
    labels, tables = frame.usable_labels.ravel(), _tables((*frame.classes,), (*drivable,))
    own = labels[pixels]
    is_free, is_foot = tables.road[own], tables.obstacle[own] & tables.road[labels[nearer]]
    # A thin obstacle can fall between the lattice's points, so its feet are projected too.
    names, rows, columns = _feet(frame.usable_labels, tables, ground[:3])
    rays, (up, height) = (
        camera.rays(columns, rows),
        (ground[:3], ground[3] + ground[:3] @ camera.origin),
    )
    falls = -up @ rays
    is_near = falls > height / np.hypot(height, _CAMERA_RANGE)
    feet = camera.origin[:, None] + rays[:, is_near] * height / falls[is_near]
    places = move(pose, np.hstack([lattice, feet]))
    # The slope ahead lies between the vehicle's and none. The mean keeps marks on the right level.
    places[2] = (places[2] + pose[2, 3] - ground[3]) / 2
    places, feet = np.hsplit(places, [len(own)])
    return _with_things(
        Marks(places[:, ~is_free], places[:, is_free]),
        np.hstack([places[:, is_foot], feet]),
        tables.movable[np.concatenate([own[is_foot], names[is_near]])],
    )


@lru_cache(maxsize=4)
def _lattice(
    camera: CameraModel, x: float, y: float, z: float, height: float
) -> tuple[Array, Array, Array]:
    """Return points (3, N) on the ground in the optical frame, and two arrays of pixel indices.

    The first has each point's pixel, and the second that of a point a little nearer the camera.
    """
    up = np.array([x, y, z]) / np.linalg.norm([x, y, z])
    ahead = np.cross(up, [1, 0, 0] if abs(up[0]) < 0.9 else [0, 1, 0])
    axes = np.stack([ahead, np.cross(up, ahead)], 1) / np.linalg.norm(ahead)
    # Close enough together to meet every cell, however the grid is turned.
    steps = np.arange(-_CAMERA_RANGE, _CAMERA_RANGE, 0.7 * RESOLUTION) + RESOLUTION / 3
    flat = np.reshape(np.meshgrid(steps, steps), (2, -1))
    flat = flat[:, np.hypot(*flat) < _CAMERA_RANGE]
    pixels = np.full((2, flat.shape[1]), -1)
    for row, places in enumerate((flat, flat * (1 - _BEHIND_FREE / np.hypot(*flat)))):
        inside, columns, rows = camera.project(axes @ places - height * up[:, None])
        pixels[row, inside] = rows * camera.shape[1] + columns
    seen = (pixels >= 0).all(0)
    return axes @ flat[:, seen] - height * up[:, None], *pixels[:, seen]
