"""A frame's detections as the map sees them: directions and places in the world."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.classes import MOVABLE, among, class_table
from pdfnet_core.detection.detection import Detection
from pdfnet_core.frame import Frame, Placement
from pdfnet_core.geometry.camera_model import CameraModel

_PIXEL_DOUBT, _WIDTH_DOUBT, _HEADING_DOUBT = 1.0, 0.12, 0.0015
_EDGE = 2
_ON_A_VEHICLE = 0.6
# Across and down, in shares of a box: places just outside it.
_AROUND = np.array([(x, y) for x in (0, 0.5, 1) for y in (0, 0.25, 0.5, 0.75, 1) if x != 0.5]).T


@dataclass(frozen=True, eq=False)
class Bearing:
    """Where a detection is, but not how far. Angles are in radians."""

    detection: Detection
    azimuth: float
    sigma: float
    width: float
    bottom: float
    top: float
    """Slopes: metres above the camera for each metre along the ground."""
    is_cut: bool
    """The frame's upper or lower edge hides a part."""
    is_at_side: bool


class Spot(NamedTuple):
    """A place on the ground plane, and its covariance."""

    x: float
    y: float
    xx: float
    xy: float
    yy: float

    def widened(self, sigma: float) -> "Spot":
        return self._replace(xx=self.xx + sigma**2, yy=self.yy + sigma**2)

    @property
    def sigma(self) -> float:
        """Along its least certain direction."""
        return math.sqrt((self.xx + self.yy) / 2 + math.hypot((self.xx - self.yy) / 2, self.xy))

    def fused(self, other: "Spot") -> "Spot":
        xx, xy, yy = self.xx + other.xx, self.xy + other.xy, self.yy + other.yy
        scale = 1 / (xx * yy - xy * xy)
        a, b = (self.xx * yy - self.xy * xy) * scale, (self.xy * xx - self.xx * xy) * scale
        c, d = (self.xy * yy - self.yy * xy) * scale, (self.yy * xx - self.xy * xy) * scale
        dx, dy = other.x - self.x, other.y - self.y
        return Spot(
            self.x + a * dx + b * dy,
            self.y + c * dx + d * dy,
            a * other.xx + b * other.xy,
            a * other.xy + b * other.yy,
            c * other.xy + d * other.yy,
        )


class Sighting(NamedTuple):
    """One observation of one thing, in metres in the map's frame."""

    bearing: Bearing
    spot: Spot
    bottom: float
    top: float
    width: float
    eye: Sequence[float]

    @property
    def seen_from(self) -> float:
        return self.eye[2]


def bearings(frame: Frame, camera: CameraModel, pose: Array) -> list[Bearing]:
    """Leave out people and vehicles, and what they surround, such as a lorry's lettering."""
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
        _WIDTH_DOUBT * angle, math.hypot(_PIXEL_DOUBT / camera.focal[0], _HEADING_DOUBT)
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
    """Return the row, column and width of its middle. A pole's arm or lean widens only its box."""
    left, top, width, height = found.box
    if found.mask is None or height < 2 * width or not any(rows := found.mask.sum(0).tolist()):
        return top + height / 2, left + width / 2, width
    weights = [count * count for count in rows]
    centre = sum(column * weight for column, weight in enumerate(weights)) / sum(weights) + 0.5
    return top + height / 2, left + centre, sum(rows) / height


def ranged(placement: Placement, pose: Array) -> Spot:
    turn = pose[:2, :3]
    x, y = (turn @ placement.position + pose[:2, 3]).tolist()
    (xx, xy), (_, yy) = (turn @ np.reshape(placement.covariance, (3, 3)) @ turn.T).tolist()
    return Spot(x, y, xx, xy, yy)


def sighting(bearing: Bearing, spot: Spot, eye: list[float]) -> Sighting:
    """Heights come from the picture, since a lidar misses the top of most things."""
    distance = math.hypot(spot.x - eye[0], spot.y - eye[1])
    bottom, top = (eye[2] + distance * slope for slope in (bearing.bottom, bearing.top))
    return Sighting(bearing, spot, bottom, top, distance * bearing.width, eye)
