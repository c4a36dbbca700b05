"""Livox's CustomMsg, from its bytes. rclpy and rosbags would make an object of every point."""

import struct

import numpy as np

from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.geometry.scan import Scan
from pdfnet_core.messages.clouds import LONGEST_SWEEP_SECONDS, check_point_count

# A point is uint32 offset_time, float32 x, y and z, and three bytes. CDR pads all but the last.
_POINT_BYTES, _CDR_POINT_BYTES = 19, 20


def read_livox(data: bytes, ros1: bool = False) -> Scan:
    """Read a message as ROS 2 serialises it, or as ROS 1 does."""
    order = "<" if ros1 or any(data[1:2]) else ">"
    try:
        # Before the stamp, CDR has its byte order and ROS 1 a sequence number.
        seconds, nanoseconds, length = struct.unpack_from(f"{order}4xiII", data)
        frame = data[16 : 16 + length].rstrip(b"\0").decode()
        at = 16 + length + (0 if ros1 else -(12 + length) % 8)
        # timebase, point_num, lidar_id and rsvd come before the points.
        (count,) = struct.unpack_from(f"{order}16xI", data, at)
    except (struct.error, UnicodeDecodeError) as error:
        raise _invalid() from error
    check_point_count(count)
    start, step = at + 20, _POINT_BYTES if ros1 else _CDR_POINT_BYTES
    if not -1 <= len(data) - start - count * step < 4:
        raise _invalid()
    offsets = np.ndarray(count, f"{order}u4", data, start, (step,))
    points = np.ndarray((count, 4), f"{order}f4", data, start, (step, 4))[:, 1:]
    # A ray without an echo is sent as a point at the origin.
    echoed = points.any(axis=1)
    times = (offsets[echoed] / SECOND).astype(np.float32)
    is_timed = len(times) and times.max() < LONGEST_SWEEP_SECONDS
    return Scan(
        Header(seconds * SECOND + nanoseconds, frame),
        points[echoed].astype(np.float32),
        times=times if is_timed else None,
    )


def _invalid() -> PdfnetError:
    return PdfnetError(
        "the message is not laid out as Livox's CustomMsg; "
        "set the driver's xfer_format to 0, for a PointCloud2"
    )
