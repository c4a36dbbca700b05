"""Placing detections in space, from the range points that fall on their masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry.camera import Camera
from pdfnet_core.perception.detect import Detection

DEFAULT_MIN_POINTS = 3
# Further off, a pole fits between two of a spinning lidar's rays, which then hit what is behind it.
DEFAULT_MAX_RANGE = 45.0
_THINNEST = 0.05
_NEAREST = 0.1
# Points belong together while their depths differ by less than this, in metres and as a share.
_GAP, _GAP_SHARE = 0.3, 0.01
_LEAST_SHARE = 0.2


@dataclass(frozen=True)
class Placement:
    """In metres in the camera's optical frame: x right, y down, z ahead."""

    detection: Detection
    position: tuple[float, ...]
    size: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class PointsInView:
    """The range points that the camera sees."""

    projection: Array
    points: Array
    """(3, N), in the camera's optical frame."""
    columns: Array
    rows: Array


def fit_projection(camera: Camera, shape: tuple[int, ...]) -> Array:
    """Return the camera's projection for an image of this shape."""
    size = shape[1], shape[0]
    # Converters write a size of 0, or swap width and height, and still mean this image.
    if 0 in camera.size or camera.size in (size, size[::-1]):
        return camera.projection
    across, down = np.divide(size, camera.size)
    if abs(across / down - 1) > 0.02:
        raise PdfnetError(
            f"camera_info is for {camera.size[0]}x{camera.size[1]} and the image is "
            f"{size[0]}x{size[1]}; give the calibration of this image"
        )
    scaling = np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])
    projection: Array = scaling @ camera.projection
    return projection


def sight_cloud(
    points: Array, to_camera: Array, projection: Array, shape: tuple[int, ...]
) -> PointsInView:
    """Project points (N, 3) into an image."""
    matrix = (projection @ to_camera).astype(np.float32)
    with np.errstate(all="ignore"):
        # Not a matrix product, which would wake BLAS's threads and leave them spinning.
        x, y, z = np.ascontiguousarray(points.T)
        u, v, w = (a * x + b * y + c * z + d for a, b, c, d in matrix)
        u, v = u / w + 0.5, v / w + 0.5
        seen = np.flatnonzero(
            (w > _NEAREST) & (u >= 0) & (u < shape[1]) & (v >= 0) & (v < shape[0])
        )
    x, y, z = x[seen], y[seen], z[seen]
    placed = np.stack(
        [a * x + b * y + c * z + d for a, b, c, d in to_camera[:3].astype(np.float32)]
    )
    return PointsInView(projection, placed, u[seen].astype(np.int32), v[seen].astype(np.int32))


def sight_depths(depths: Array, projection: Array, shape: tuple[int, ...]) -> PointsInView:
    """Take the points of a depth image that is registered to the camera, at any resolution."""
    across, down = shape[1] / depths.shape[1], shape[0] / depths.shape[0]
    if abs(across / down - 1) > 0.02:
        raise PdfnetError(
            f"the depth image is {depths.shape[1]}x{depths.shape[0]} and the camera's is "
            f"{shape[1]}x{shape[0]}; give the depth that is registered to the colour camera"
        )
    valid = np.isfinite(depths) & (depths > _NEAREST)
    rows, columns = np.nonzero(valid)
    u, v = (columns + 0.5) * across, (rows + 0.5) * down
    points = _unproject(projection, u - 0.5, v - 0.5, depths[valid]).astype(np.float32)
    return PointsInView(projection, points, u.astype(np.int32), v.astype(np.int32))


def locate(
    detections: Sequence[Detection],
    labels: Pixels,
    classes: Sequence[str],
    sighting: PointsInView,
    min_points: int = DEFAULT_MIN_POINTS,
    max_range: float = DEFAULT_MAX_RANGE,
) -> list[Placement]:
    """Return a landmark for each detection that enough points support."""
    point_labels, landmarks = labels[sighting.rows, sighting.columns], []
    for name in {detection.name for detection in detections}.intersection(classes):
        own = np.flatnonzero(point_labels == classes.index(name))
        columns, rows, points = sighting.columns[own], sighting.rows[own], sighting.points[:, own]
        for detection in (d for d in detections if d.name == name):
            left, top, width, height = detection.box
            inside = (
                (columns >= left) & (columns < left + width) & (rows >= top) & (rows < top + height)
            )
            cluster = _nearest_cluster(points[:, inside], min_points)
            if cluster is not None and cluster[2, 0] <= max_range:
                landmarks.append(_landmark(detection, cluster, sighting.projection))
    return sorted(landmarks, key=lambda landmark: landmark.position[2])


def _nearest_cluster(points: Array, min_points: int) -> Array | None:
    """A mask's edge catches the background, and a few strays in front; the object lies between."""
    points = points[:, np.argsort(points[2])]
    depths = points[2]
    breaks = np.flatnonzero(np.diff(depths) > _GAP + _GAP_SHARE * depths[1:]) + 1
    bounds = np.concatenate([[0], breaks, [len(depths)]])
    counts = np.diff(bounds)
    enough = np.flatnonzero(counts >= max(min_points, _LEAST_SHARE * counts.max()))
    return points[:, bounds[enough[0]] : bounds[enough[0] + 1]] if len(enough) else None


def _landmark(detection: Detection, cluster: Array, projection: Array) -> Placement:
    """The height comes from the points too: a mask gains and loses its tip from frame to frame."""
    middle = cluster.shape[1] // 2
    across, depth = np.sort(cluster[0])[middle], cluster[2, middle]
    top, bottom = cluster[1].min(), cluster[1].max()
    size = (detection.box[2] * depth / projection[0, 0], bottom - top, np.ptp(cluster[2]))
    position = (across, (top + bottom) / 2, depth)
    return Placement(
        detection, tuple(map(float, position)), tuple(max(float(s), _THINNEST) for s in size)
    )


def _unproject(projection: Array, u: Array, v: Array, depth: Array) -> Array:
    (fx, _, cx, tx), (_, fy, cy, ty), _ = projection
    return np.array([((u - cx) * depth - tx) / fx, ((v - cy) * depth - ty) / fy, depth])


Landmark, Sighting = Placement, PointsInView  # Their earlier names.
