"""Which places on the ground a frame shows to be free, and which occupied."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.classes import MOVABLE, VOID, class_table
from pdfnet_core.geometry.lens import Lens
from pdfnet_core.geometry.rigid import move
from pdfnet_core.mapping.grid import RESOLUTION, Marks
from pdfnet_core.perception.locator import Labelled
from pdfnet_core.perception.objects import KINDS
from pdfnet_core.perception.view import PointsInView

_RANGE, _CAMERA_RANGE = 20.0, 14.0
_MOST_POINTS, _PLANE_POINTS, _LEAST_PLANE_POINTS = 12_000, 200, 20
# Metres above the road's plane that are still ground, what with camber and kerbs.
_GROUND = 0.35
# Their labels spill onto the ground beside them, which says nothing of that ground.
_THINGS = (*MOVABLE, *KINDS, "sky")
_BEHIND_FREE = 0.4
_DAMPING = np.diag([1, 1, 1e-6])


class ScannedGround:
    """Shape overrules labels: whatever stands on the ground is occupied, and what hangs is not."""

    def __init__(self) -> None:
        self._plane: Array | None = None
        """The road's height as a x + b y + c from the camera, along the map's axes."""

    def __call__(
        self,
        frame: Labelled,
        seen: PointsInView,
        pose: Array,
        drivable: Sequence[str],
        clearance: float,
    ) -> Marks:
        step, names = len(seen.rows) // _MOST_POINTS + 1, tuple(frame.classes)
        pixels = seen.rows[::step] * frame.labels.shape[1] + seen.columns[::step]
        labels = frame.labels.take(pixels).astype(np.intp)
        x, y, z = points = pose[:3, :3].astype(np.float32) @ seen.points[:, ::step]
        is_near, is_road = x * x + y * y < _RANGE**2, class_table(names, tuple(drivable))[labels]
        if len(road := np.flatnonzero(is_near & is_road)) >= _LEAST_PLANE_POINTS:
            self._plane = _fit_plane(points[:, road[:: len(road) // _PLANE_POINTS + 1]])
        if self._plane is None:
            return Marks(*np.empty((3, 2, 0)))
        a, b, c = self._plane.tolist()
        height = z - a * x - b * y - c
        is_low = height < _GROUND
        is_rough = ~(is_road | class_table(names, _THINGS)[labels])
        is_free = is_near & is_road & is_low
        is_occupied = is_near & (height < clearance) & (~is_low | is_rough)
        return _marks(
            points[:2] + pose[:2, 3:], is_free, is_occupied, class_table(names, MOVABLE)[labels]
        )


def _marks(places: Array, is_free: Array, is_occupied: Array, can_move: Array) -> Marks:
    kinds = is_free, is_occupied & can_move, is_occupied & ~can_move
    return Marks(*(places.compress(own, 1) for own in kinds))


def _fit_plane(points: Array) -> Array:
    """Starting level at the median, and trusting only what is near, ignores mislabelled points."""
    design, heights = points.T.astype(float), points[2].astype(float)
    design[:, 2] = 1
    plane = np.array([0, 0, np.sort(heights)[len(heights) // 2]])
    for scale in (0.5, 0.1):
        errors = heights - design @ plane
        weighted = design.T / (1 + (errors / scale) ** 2) ** 2
        plane += np.linalg.solve(weighted @ design + _DAMPING, weighted @ errors)
    return plane


def flat_ground(
    frame: Labelled, lens: Lens, pose: Array, ground: Array, drivable: Sequence[str]
) -> Marks:
    """Take the ground for a plane. `ground` is its upward normal and the camera's height.

    A thing is occupied where it meets free ground in the picture. What is behind stays unknown.
    """
    places, pixels, nearer = _lattice(lens, *ground.round(3).tolist())
    labels, names = frame.labels.ravel(), tuple(frame.classes)
    is_road = class_table(names, tuple(drivable))
    own = labels[pixels]
    is_free = is_road[own]
    is_occupied = ~is_free & is_road[labels[nearer]] & (own != VOID)
    return _marks(move(pose, places)[:2], is_free, is_occupied, class_table(names, MOVABLE)[own])


@lru_cache(maxsize=4)
def _lattice(lens: Lens, x: float, y: float, z: float, height: float) -> tuple[Array, Array, Array]:
    """Return places on the plane, their pixels, and those of places a little nearer."""
    up = np.array([x, y, z]) / np.linalg.norm([x, y, z])
    ahead = np.cross(up, [1, 0, 0] if abs(up[0]) < 0.9 else [0, 1, 0])
    axes = np.stack([ahead, np.cross(up, ahead)], 1) / np.linalg.norm(ahead)
    # Close enough together to meet every cell, however the grid is turned.
    steps = np.arange(-_CAMERA_RANGE, _CAMERA_RANGE, 0.7 * RESOLUTION) + RESOLUTION / 3
    flat = np.reshape(np.meshgrid(steps, steps), (2, -1))
    flat = flat[:, np.hypot(*flat) < _CAMERA_RANGE]
    pixels = np.full((2, flat.shape[1]), -1)
    for row, places in enumerate((flat, flat * (1 - _BEHIND_FREE / np.hypot(*flat)))):
        inside, columns, rows = lens.project(axes @ places - height * up[:, None])
        pixels[row, inside] = rows * lens.shape[1] + columns
    seen = (pixels >= 0).all(0)
    return axes @ flat[:, seen] - height * up[:, None], *pixels[:, seen]
