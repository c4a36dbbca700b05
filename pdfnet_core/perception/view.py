"""What a camera sees of a scan."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry.lens import NEAREST, Lens
from pdfnet_core.geometry.rigid import inverse, move


@dataclass(frozen=True, eq=False)
class PointsInView:
    """The range points that the camera sees."""

    projection: Lens | Array
    """A bare 3x4 matrix is that of a rectified image."""
    points: Array
    """(3, N), in the camera's optical frame."""
    columns: Array
    rows: Array


def view_points(points: Array, lens: Lens) -> PointsInView:
    """`points` is (3, N), in the camera's optical frame."""
    seen, columns, rows = lens.project(points)
    return PointsInView(lens, points.take(seen, axis=1), columns, rows)


def view_depths(depths: Array, lens: Lens) -> PointsInView:
    """Take the points of a depth image that is registered to the camera, at any resolution."""
    (height, width), shape = depths.shape, lens.shape
    if abs(shape[1] * height / (shape[0] * width) - 1) > 0.02:
        raise PdfnetError(
            f"the depth image is {width}x{height} and the camera's is "
            f"{shape[1]}x{shape[0]}; give the depth that is registered to the colour camera"
        )
    rays, columns, rows = _depth_rays(lens, height, width)
    valid = np.flatnonzero(
        np.isfinite(depths) & (depths > NEAREST) & (rays[2] > 0).reshape(height, -1)
    )
    points = rays.take(valid, axis=1) * depths.ravel()[valid].astype(np.float32)
    if lens.mounting is not None:
        points = move(inverse(lens.mounting), points)
    return PointsInView(lens, points, columns[valid], rows[valid])


@lru_cache(maxsize=1)
def _depth_rays(lens: Lens, height: int, width: int) -> tuple[Array, Array, Array]:
    """Return each depth pixel's ray to a depth of 1 in the lens's own frame, and its pixel."""
    rows, columns = np.mgrid[:height, :width].reshape(2, -1) + 0.5
    columns, rows = columns * lens.shape[1] / width, rows * lens.shape[0] / height
    rays = lens.own_rays(columns - 0.5, rows - 0.5)
    return (rays / abs(rays[2])).astype(np.float32), columns.astype(np.int32), rows.astype(np.int32)
