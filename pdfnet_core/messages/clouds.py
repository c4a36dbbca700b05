"""Reading a PointCloud2, as drivers send it."""

from typing import Any

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry.header import SECOND

MAX_CLOUD_POINTS = 1 << 24
LONGEST_SWEEP_SECONDS = 0.5
_FLOATS = {7: "f4", 8: "f8"}
_TYPES = {5: "i4", 6: "u4", **_FLOATS}
# Velodyne's, Ouster's, Hesai's and RoboSense's, Livox's and Autoware's.
_TIME_FIELDS = ("time", "t", "timestamp", "offset_time", "time_stamp")


def check_point_count(count: int) -> None:
    if count > MAX_CLOUD_POINTS:
        raise PdfnetError(f"the cloud has more than {MAX_CLOUD_POINTS:,} points; thin it out")


def cloud_points(message: Any) -> Array:
    """Return the points as float32 (N, 3), in metres in the cloud's frame."""
    fields = {field.name: field for field in message.fields}
    if any(name not in fields or fields[name].datatype not in _FLOATS for name in "xyz"):
        raise PdfnetError("the cloud has no float fields x, y and z; correct the publisher")
    check_point_count(int(message.width) * int(message.height))
    with np.errstate(all="ignore"):
        columns = [_column(message, fields[name]) for name in "xyz"]
        return np.array(columns, np.float32).reshape(3, -1).T


def cloud_times(message: Any, stamp_ns: int) -> Array | None:
    """Return the seconds from the stamp to each point, if a field holds times near the stamp."""
    fields = {field.name: field for field in message.fields if field.datatype in _TYPES}
    field = next((fields[name] for name in _TIME_FIELDS if name in fields), None)
    if field is None or not message.width * message.height:
        return None
    with np.errstate(all="ignore"):
        values = _column(message, field).astype(float).ravel()
    first, last = np.fmin.reduce(values), np.fmax.reduce(values)
    # No standard gives the unit, or says whether the stamp is included.
    for unit in (1, 1e-3, 1e-9) if field.datatype in _FLOATS else (1e-9,):
        for zero in (stamp_ns / SECOND, 0):
            if all(abs(end * unit - zero) < LONGEST_SWEEP_SECONDS for end in (first, last)):
                return np.where(np.isnan(values), 0, values * unit - zero).astype(np.float32)
    return None


def _column(message: Any, field: Any) -> Array:
    height, width, point_step = int(message.height), int(message.width), int(message.point_step)
    if not height * width:
        return np.empty((height, width))
    row_step = max(int(message.row_step), width * point_step)
    # Some drivers give the whole cloud's length as its row_step.
    if len(message.data) == height * width * point_step:
        row_step = width * point_step
    dtype = "<>"[bool(message.is_bigendian)] + _TYPES[field.datatype]
    try:
        return np.ndarray(
            (height, width), dtype, message.data, field.offset, (row_step, point_step)
        )
    except (TypeError, ValueError) as error:
        raise PdfnetError(
            "the cloud's data is shorter than it says; correct the publisher"
        ) from error
