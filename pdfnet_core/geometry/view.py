"""Projecting a cloud or a depth image into a camera's image."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry.camera_model import MIN_RANGE_METRES, CameraModel
from pdfnet_core.geometry.rigid import inverse, move, pose_distance
from pdfnet_core.geometry.scan import Scan

# In radians, for rotations whose numbers were rounded.
_ANGLE_TOLERANCE = 0.02


@dataclass(frozen=True, eq=False)
class PointsInView:
    """The points that fall inside the image, with the pixel of each."""

    camera: CameraModel
    points: Array
    """(3, N), in metres in the camera's optical frame."""
    columns: Array
    rows: Array


def view_points(points: Array, camera: CameraModel) -> PointsInView:
    """Project points (3, N), in metres in the camera's optical frame."""
    seen, columns, rows = camera.project(points)
    return PointsInView(camera, points.take(seen, axis=1), columns, rows)


def view_cloud(scan: Scan, first: Array, last: Array, camera: CameraModel) -> PointsInView:
    """Deskew a cloud and project it.

    `first` and `last` are 4x4, from the lidar to the optical frame, at the sweep's start and end.
    """
    kept = _in_view_cone(scan.points.T, first, last, camera)
    own = scan.points.T.take(kept, 1)
    points = move(first, own)
    if scan.times is not None and not np.array_equal(first, last):
        shares = (scan.times[kept] - scan.times.min()) / np.ptp(scan.times)
        points += shares * move(last - first, own)
    return view_points(points, camera)


def _in_view_cone(points: Array, first: Array, last: Array, camera: CameraModel) -> Array:
    """Return the indices of all points that may be in view. Most of a lidar's are not."""
    if camera.extrinsics is not None:
        first, last = camera.extrinsics @ first, camera.extrinsics @ last
    angle = min(camera.max_angle + pose_distance(first, last)[1] + _ANGLE_TOLERANCE, math.pi)
    # Seen from the lens and not from the lidar, depth and range each differ by this at most.
    apart = max(math.hypot(*matrix[:3, 3]) for matrix in (first, last))
    least = np.einsum("in,in->n", points, points, dtype=np.result_type(points, np.float32))
    np.sqrt(least, out=least)
    least *= math.cos(angle)
    least -= 2 * apart
    return np.flatnonzero(np.einsum("i,in->n", first[2, :3].astype(least.dtype), points) > least)


def view_depths(depths: Array, camera: CameraModel) -> PointsInView:
    """Take the points of a depth image that is registered to the camera, at any resolution."""
    (height, width), shape = depths.shape, camera.shape
    if abs(shape[1] * height / (shape[0] * width) - 1) > 0.02:
        raise PdfnetError(
            f"the depth image is {width}x{height} and the camera's is "
            f"{shape[1]}x{shape[0]}; give the depth that is registered to the colour camera"
        )
    rays, columns, rows = _depth_rays(camera, height, width)
    is_ahead = (rays[2] > 0).reshape(height, -1)
    valid = np.flatnonzero(np.isfinite(depths) & (depths > MIN_RANGE_METRES) & is_ahead)
    points = rays.take(valid, axis=1) * depths.ravel()[valid].astype(np.float32)
    if camera.extrinsics is not None:
        points = move(inverse(camera.extrinsics), points)
    return PointsInView(camera, points, columns[valid], rows[valid])


@lru_cache(maxsize=1)
def _depth_rays(camera: CameraModel, height: int, width: int) -> tuple[Array, Array, Array]:
    """Return each depth pixel's ray to z = 1 in the camera's own frame, and its image pixel."""
    rows, columns = np.mgrid[:height, :width].reshape(2, -1) + 0.5
    columns, rows = columns * camera.shape[1] / width, rows * camera.shape[0] / height
    rays = camera.camera_rays(columns - 0.5, rows - 0.5)
    return (rays / abs(rays[2])).astype(np.float32), columns.astype(np.int32), rows.astype(np.int32)
