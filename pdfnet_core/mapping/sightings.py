"""A frame's detections as measurements for the map: bearings and positions in its level axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.classes import LARGE_VEHICLES, MOVABLE, among, class_table
from pdfnet_core.detection.detection import Detection
from pdfnet_core.detection.objects import is_signal
from pdfnet_core.frame import Frame, Placement
from pdfnet_core.geometry.camera_model import CameraModel
from pdfnet_core.geometry.rigid import inverse, move

_PIXEL_SIGMA, _WIDTH_SIGMA, _HEADING_SIGMA = 1.0, 0.12, 0.0015
_EDGE = 2
_ON_A_VEHICLE = 0.6
# Across and down, in shares of a box: places just outside it.
_AROUND = np.array([(x, y) for x in (0, 0.5, 1) for y in (0, 0.25, 0.5, 0.75, 1) if x != 0.5]).T
# In metres: the space just under a sign or light, in which the points show what holds it up.
_SUPPORT_RADIUS, _SUPPORT_DEPTH = 0.6, 0.7
_MIN_SUPPORT_POINTS, _ON_A_ROOF = 3, 0.8


@dataclass(frozen=True, eq=False)
class Bearing:
    """A detection's direction from the camera, in the level axes. Angles are in radians."""

    detection: Detection
    azimuth: float
    sigma: float
    width: float
    bottom: float
    top: float
    """`bottom` and `top` are slopes: metres above the camera for each metre along the ground."""
    is_cut: bool
    """The frame's upper or lower edge hides a part."""
    is_at_side: bool


class Estimate(NamedTuple):
    """A horizontal position in metres, and its covariance in square metres."""

    x: float
    y: float
    xx: float
    xy: float
    yy: float

    @property
    def sigma(self) -> float:
        """The standard deviation along the least certain direction."""
        return math.sqrt((self.xx + self.yy) / 2 + math.hypot((self.xx - self.yy) / 2, self.xy))

    def fused(self, other: "Estimate") -> "Estimate":
        """Return the Kalman update of this estimate with an independent one."""
        xx, xy, yy = self.xx + other.xx, self.xy + other.xy, self.yy + other.yy
        scale = 1 / (xx * yy - xy * xy)
        a, b = (self.xx * yy - self.xy * xy) * scale, (self.xy * xx - self.xx * xy) * scale
        c, d = (self.xy * yy - self.yy * xy) * scale, (self.yy * xx - self.xy * xy) * scale
        dx, dy = other.x - self.x, other.y - self.y
        return Estimate(
            self.x + a * dx + b * dy,
            self.y + c * dx + d * dy,
            a * other.xx + b * other.xy,
            a * other.xy + b * other.yy,
            c * other.xy + d * other.yy,
        )


class Sighting(NamedTuple):
    """One measurement of one object, in metres in the map's level axes."""

    bearing: Bearing
    estimate: Estimate
    bottom: float
    top: float
    width: float
    viewpoint: Sequence[float]

    @property
    def seen_from(self) -> float:
        return self.viewpoint[2]


def bearings(frame: Frame, camera: CameraModel, pose: Array) -> list[Bearing]:
    """Return the bearings of static objects. `pose` leads from the optical frame to level axes.

    People and vehicles are left out, and so is what they surround, such as a lorry's lettering.
    """
    if not frame.detections:
        return []
    left, top, width, height = np.array([found.box for found in frame.detections], float).T
    rows, columns = frame.usable_labels.shape
    around = frame.usable_labels[
        (top[:, None] + _AROUND[1] * height[:, None]).clip(0, rows - 1).astype(int),
        (left[:, None] - 4 + _AROUND[0] * (width[:, None] + 7)).clip(0, columns - 1).astype(int),
    ]
    is_carried = class_table(tuple(frame.classes), MOVABLE)[around].mean(1) > _ON_A_VEHICLE
    middle, centre, thickness = np.array([_upright(found) for found in frame.detections]).T
    across = np.concatenate([centre - thickness / 2, centre + thickness / 2, centre, centre])
    down = np.concatenate([middle, middle, top + height, top])
    rays = pose[:3, :3] @ camera.rays(across - 0.5, down - 0.5)
    rays = (rays / np.maximum(np.hypot(rays[0], rays[1]), 1e-3)).reshape(3, 4, -1)
    azimuth = np.arctan2(rays[1, 0] + rays[1, 1], rays[0, 0] + rays[0, 1])
    angle = np.hypot(*(rays[:2, 0] - rays[:2, 1]))
    sigma = np.hypot(
        _WIDTH_SIGMA * angle, math.hypot(_PIXEL_SIGMA / camera.focal[0], _HEADING_SIGMA)
    )
    slopes = np.sort(rays[2, 2:], axis=0)
    is_cut = (top < _EDGE) | (top + height > rows - _EDGE)
    is_at_side = (left < _EDGE) | (left + width > columns - _EDGE)
    measures = (own.tolist() for own in (azimuth, sigma, angle, *slopes, is_cut, is_at_side))
    return [
        Bearing(found, *own)
        for found, carried, *own in zip(frame.detections, is_carried, *measures, strict=True)
        if not (carried or among(found.name, MOVABLE))
    ]


def _upright(found: Detection) -> tuple[float, float, float]:
    """Return the row, column and width, in pixels, of its shaft without any arm or lean."""
    left, top, width, height = found.box
    if found.mask is None or height < 2 * width or not any(rows := found.mask.sum(0).tolist()):
        return top + height / 2, left + width / 2, width
    weights = [count * count for count in rows]
    centre = sum(column * weight for column, weight in enumerate(weights)) / sum(weights) + 0.5
    return top + height / 2, left + centre, sum(rows) / height


def ranged(placement: Placement, pose: Array) -> Estimate:
    """Return a position that the range sensor has measured, in the level axes."""
    rotation = pose[:2, :3]
    x, y = (rotation @ placement.position + pose[:2, 3]).tolist()
    (xx, xy), (_, yy) = (rotation @ np.reshape(placement.covariance, (3, 3)) @ rotation.T).tolist()
    return Estimate(x, y, xx, xy, yy)


def sighting(bearing: Bearing, estimate: Estimate, viewpoint: list[float]) -> Sighting:
    """Add heights to a position. They come from the picture, since a lidar misses most tops."""
    distance = math.hypot(estimate.x - viewpoint[0], estimate.y - viewpoint[1])
    bottom, top = (viewpoint[2] + distance * slope for slope in (bearing.bottom, bearing.top))
    return Sighting(bearing, estimate, bottom, top, distance * bearing.width, viewpoint)


def is_on_a_roof(seen: Sighting, frame: Frame, pose: Array) -> bool:
    """Say whether a sign or light stands on a vehicle, as a beacon does.

    It takes range points, since in the picture a real light often shows just above a vehicle.
    """
    view = frame.points
    if view is None or not is_signal(seen.bearing.detection.name):
        return False
    to_foot = pose.copy()
    to_foot[:3, 3] -= seen.estimate.x, seen.estimate.y, seen.bottom
    # A depth image has too many points to move them all for each sign.
    reach = math.hypot(_SUPPORT_RADIUS, _SUPPORT_DEPTH)
    near = np.flatnonzero(abs(view.points[2] - float(inverse(to_foot)[2, 3])) < reach)
    x, y, z = move(to_foot, view.points[:, near])
    under = near[(np.hypot(x, y) < _SUPPORT_RADIUS) & (z < 0) & (z > -_SUPPORT_DEPTH)]
    labels = frame.usable_labels[view.rows[under], view.columns[under]]
    is_vehicle = class_table(tuple(frame.classes), LARGE_VEHICLES)[labels]
    return bool(len(under) >= _MIN_SUPPORT_POINTS and is_vehicle.mean() > _ON_A_ROOF)
