"""Which way is up in a world frame, and the level axes in which a map is made.

The level axes are the frame's own, turned by the least rotation that makes z point up.
"""

import math

import cv2
import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.classes import class_table
from pdfnet_core.detection.objects import category_of
from pdfnet_core.frame import Frame
from pdfnet_core.geometry.rigid import rigid
from pdfnet_core.mapping.surface import fit_plane

Up = tuple[float, float, float]
Z_UP: Up = (0.0, 0.0, 1.0)
STEEPEST_ROAD = math.radians(25)
_USUAL_SLOPE = math.radians(9)
_AXES = np.vstack([np.eye(3), -np.eye(3)])
# A camera looks down more often than up.
_PICTURE_UP = np.array([0, -0.97, -0.26])
_MIN_POLE_SPREAD = 25


def find_up(frame: Frame, drivable: tuple[str, ...]) -> Up:
    """Return the unit vector that points up in the frame's world.

    It comes from the vehicle's pose, or else the road's plane, or else the camera's orientation. If
    it differs from a coordinate axis only by the road's slope, that axis is returned.
    """
    assert frame.pose is not None
    rotation, labels = frame.pose[:3, :3], frame.usable_labels
    is_road = class_table(tuple(frame.classes), drivable)
    up = picture = rotation @ _PICTURE_UP
    axis = _AXES[(_AXES @ picture).argmax()]
    if frame.vehicle is not None:
        up = frame.vehicle[:3, 2]
        above, below = (is_road[half].sum() for half in np.array_split(labels[::4, ::4], 2))
        # Either the vehicle's own z is down, or the camera is upside down.
        if up @ picture < -0.5 and below >= above:
            up = -up
    elif seen := frame.points:
        axes = rotation_to(picture)
        road = seen.points[:, is_road[labels[seen.rows, seen.columns]]]
        up = axis
        if (plane := fit_plane(axes.T @ rotation @ road)) is not None:
            up = axes @ [-plane[0], -plane[1], 1] / math.hypot(*plane[:2], 1)
    else:
        up = axis
    axis = _AXES[(_AXES @ up).argmax()]
    if angle(up, axis) < _USUAL_SLOPE or _is_slope(frame, rotation.T @ up, rotation.T @ axis):
        up = axis
    x, y, z = (round(value, 6) + 0.0 for value in up.tolist())
    return x, y, z


def _is_slope(frame: Frame, ground_up: Array, axis: Array) -> bool:
    """Say whether the ground slopes. If so, poles align with `axis` and not with its normal."""
    leanings = []
    for own in frame.measured:
        spreads, axes = np.linalg.eigh(np.reshape(own.covariance, (3, 3)))
        if category_of(own.detection.name) == "pole" and spreads[2] > _MIN_POLE_SPREAD * spreads[1]:
            leanings.append(abs(axes[:, 2] @ axis) - abs(axes[:, 2] @ ground_up))
    return bool(leanings and np.median(leanings) > 0 and angle(ground_up, axis) < STEEPEST_ROAD)


def angle(one: Array | Up, other: Array | Up) -> float:
    """Return the angle between two vectors, in radians."""
    return math.atan2(np.linalg.norm(np.cross(one, other)), np.dot(one, other))


def rotation_to(up: Array | Up) -> Array:
    """Return the least rotation that takes z to `up`."""
    axis = np.cross(Z_UP, up)
    axis = axis / length if (length := np.linalg.norm(axis)) > 1e-9 else _AXES[0]
    return np.asarray(cv2.Rodrigues(axis * angle(Z_UP, up))[0])


def is_mirrored(up: Up) -> bool:
    """Say whether the level axes' x and y are as seen from below."""
    return up[2] < -0.7


def levelling(up: Up) -> Array:
    """Return the matrix from a frame to its level axes.

    A frame with z down keeps its x and y, so that its grid is in its own coordinates.
    """
    if is_mirrored(up):
        return rigid(np.diag([1, 1, -1]) @ rotation_to(np.negative(up)).T, np.zeros(3))
    return rigid(rotation_to(up).T, np.zeros(3))


def describe(up: Up) -> str:
    tilt = math.degrees(angle(Z_UP, up))
    return "has z down, as NED has" if tilt > 179.9 else f"is tilted by {tilt:.0f} degrees"
