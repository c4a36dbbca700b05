"""Placing detections in space, from the range points that fall on their own pixels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.geometry.camera import Camera
from pdfnet_core.geometry.lens import Lens
from pdfnet_core.geometry.rigid import move
from pdfnet_core.perception.detect import Detection
from pdfnet_core.perception.view import PointsInView, view_depths, view_points

DEFAULT_MIN_POINTS = 3
# Further off, a pole fits between two of a spinning lidar's rays, which then hit what is behind it.
DEFAULT_MAX_RANGE = 45.0
_THINNEST = 0.05
# Points belong together while their ranges differ by less than this, in metres and as a share.
_GAP, _GAP_SHARE = 0.3, 0.01
_LEAST_SHARE = 0.2
# What more points do not average out: a sensor's bias in metres, and its mounting's in radians.
_RANGE_SIGMA, _BEARING_SIGMA = 0.04, 0.002


@dataclass(frozen=True)
class Placement:
    """In metres in the camera's optical frame: x right, y down, z ahead."""

    detection: Detection
    position: tuple[float, ...]
    size: tuple[float, ...]
    covariance: tuple[float, ...] = (0.0,) * 9
    """Of the position, row by row."""


def locate(
    detections: Sequence[Detection],
    labels: Pixels,
    classes: Sequence[str],
    sighting: PointsInView,
    min_points: int = DEFAULT_MIN_POINTS,
    max_range: float = DEFAULT_MAX_RANGE,
) -> list[Placement]:
    """Return a placement for each detection that enough points support, nearest first."""
    lens = sighting.projection
    if not isinstance(lens, Lens):
        lens = Lens.from_projection(lens, labels.shape)
    # A detection's pixels may have several labels, so each point finds its box first.
    boxed = np.zeros(labels.shape, bool)
    for left, top, across, down in (detection.box for detection in detections):
        boxed[max(top, 0) : top + down, max(left, 0) : left + across] = True
    chosen = np.flatnonzero(boxed[sighting.rows, sighting.columns])
    columns, rows = sighting.columns[chosen], sighting.rows[chosen]
    points, placements = sighting.points[:, chosen].astype(float), []
    for detection, width in zip(detections, _unit_widths(detections, lens), strict=True):
        own = _own_points(detection, columns, rows, labels, classes)
        cluster = _nearest_cluster(points[:, own], min_points)
        if cluster is not None and math.hypot(*cluster[:, 0]) <= max_range:
            placements.append(_place(detection, cluster, width, lens))
    return sorted(placements, key=lambda placement: placement.position[2])


def _unit_widths(detections: Sequence[Detection], lens: Lens) -> list[float]:
    """Return each box's width 1 m ahead or, for a fisheye, 1 m away."""
    left, top, width, height = np.reshape([found.box for found in detections], (-1, 4)).T
    rays = lens.own_rays(np.r_[left, left + width] - 0.5, np.tile(top + height / 2 - 0.5, 2))
    rays /= 1 if lens.is_fisheye else rays[2]
    return list(np.linalg.norm(np.subtract(*np.split(rays, 2, axis=1)), axis=0))


def _own_points(
    detection: Detection, columns: Array, rows: Array, labels: Pixels, classes: Sequence[str]
) -> Array:
    """Without its mask, a detection takes every pixel of its class in its box."""
    left, top, width, height = detection.box
    inside: Array = np.flatnonzero(
        (columns >= left) & (columns < left + width) & (rows >= top) & (rows < top + height)
    )
    if detection.mask is not None:
        return np.extract(detection.mask[rows[inside] - top, columns[inside] - left], inside)
    label = classes.index(detection.name) if detection.name in classes else -1
    return np.extract(labels[rows[inside], columns[inside]].astype(int) == label, inside)


def _nearest_cluster(points: Array, min_points: int) -> Array | None:
    """A mask's edge catches the background, and a few strays in front; the object lies between."""
    if points.shape[1] < min_points:
        return None
    ranges = np.sqrt((points * points).sum(0))
    order = np.argsort(ranges)
    ranges = ranges[order]
    breaks = np.flatnonzero(ranges[1:] - ranges[:-1] > _GAP + _GAP_SHARE * ranges[1:]) + 1
    clusters = np.split(order, breaks)
    enough = max(min_points, _LEAST_SHARE * max(map(len, clusters)))
    return next((points[:, cluster] for cluster in clusters if len(cluster) >= enough), None)


def _place(detection: Detection, cluster: Array, unit_width: float, lens: Lens) -> Placement:
    """The height comes from the points too: a mask gains and loses its tip from frame to frame."""
    count, ordered = cluster.shape[1], np.sort(cluster)
    position = ordered[:, count // 2]
    distance, offsets = math.hypot(*position), cluster - position[:, None]
    spread = np.einsum("in,jn->ij", offsets, offsets) / count
    # Beams crowd near the horizon, so take the middle of the long side, however the camera is
    # turned. One that runs along the ray is more likely the ground behind the object.
    axis = np.linalg.eigh(spread)[1][:, 2]
    if abs(axis @ position) < 0.8 * distance:
        along = (axis[:, None] * offsets).sum(0)
        position = position + axis * (along.min() + along.max()) / 2
    _, height, depth = (ordered[:, -1] - ordered[:, 0]).tolist()
    width = unit_width * (distance if lens.is_fisheye else position[2])
    size = tuple(max(float(side), _THINNEST) for side in (width, height, depth))
    # The points may cover only a part of the object, which their spread stands for.
    covariance = spread / 4 + np.eye(3) * (_RANGE_SIGMA**2 + (_BEARING_SIGMA * distance) ** 2)
    return Placement(detection, tuple(position.tolist()), size, tuple(covariance.ravel().tolist()))


# The first release's names, for a rectified camera given as a matrix.
Landmark, Sighting = Placement, PointsInView


def fit_projection(camera: Camera, shape: tuple[int, ...]) -> Array:
    projection: Array = camera.to_image(shape) @ camera.projection
    projection[:, 3] *= not camera.is_kittis
    return projection


def sight_cloud(
    points: Array, to_camera: Array, projection: Array, shape: tuple[int, ...]
) -> PointsInView:
    seen = view_points(move(to_camera, points.T), Lens.from_projection(projection, shape))
    return replace(seen, projection=projection)


def sight_depths(depths: Array, projection: Array, shape: tuple[int, ...]) -> PointsInView:
    seen = view_depths(depths, Lens.from_projection(projection, shape))
    return replace(seen, projection=projection)
