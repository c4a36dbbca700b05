"""Reading clouds, depths, calibrations, poses and fixes, from rclpy's or a bag's messages."""

import math
from typing import Any

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry.calibration import Calibration
from pdfnet_core.geometry.earth import Fix
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.geometry.rigid import from_quaternion, is_rotation, rigid
from pdfnet_core.geometry.scan import Scan
from pdfnet_core.geometry.transforms import Odometry, Transform
from pdfnet_core.messages.clouds import check_point_count, cloud_points, cloud_times
from pdfnet_core.messages.compressed_depth import decode_depths
from pdfnet_core.messages.encodings import message_rows

_DEPTH_UNITS = {"16UC1": ("u2", 0.001), "mono16": ("u2", 0.001), "32FC1": ("f4", 1.0)}
_FURTHEST_METRES = 1e8
# NavSatStatus. Its default since Jazzy is -2, unknown, which simulators leave as it is.
_NO_FIX = -1


def read_header(header: Any) -> Header:
    return Header(int(header.stamp.sec) * SECOND + int(header.stamp.nanosec), header.frame_id)


def read_cloud(message: Any) -> Scan:
    """Read a PointCloud2, or the older PointCloud."""
    header = read_header(message.header)
    if hasattr(message, "points"):
        check_point_count(len(message.points))
        points = np.array([(point.x, point.y, point.z) for point in message.points], np.float32)
        return Scan(header, points.reshape(-1, 3))
    return Scan(header, cloud_points(message), times=cloud_times(message, header.stamp_ns))


def read_depth(message: Any) -> Scan:
    """Read an Image or a CompressedImage of depths: whole millimetres, or else metres."""
    if not hasattr(message, "encoding"):
        return Scan(read_header(message.header), decode_depths(message), is_depth_image=True)
    if message.encoding not in _DEPTH_UNITS:
        raise PdfnetError(f"{message.encoding[:40]} is no depth image; give one of 16UC1 or 32FC1")
    kind, unit = _DEPTH_UNITS[message.encoding]
    depths = message_rows(message, kind, 1)[..., 0].astype(np.float32) * np.float32(unit)
    return Scan(read_header(message.header), depths, is_depth_image=True)


def read_camera(message: Any, image_topic: str = "") -> Calibration:
    """Read a CameraInfo, of ROS 2 or ROS 1."""
    d, k, r, p = (getattr(message, name) for name in ("dkrp" if hasattr(message, "k") else "DKRP"))
    matrix, rotation, projection = (np.array(values, float).reshape(3, -1) for values in (k, r, p))
    if not projection.any():
        projection[:, :3], rotation = matrix, np.eye(3)
    if not is_projection(projection):
        raise PdfnetError("camera_info has no focal length in P or K; calibrate the camera")
    if rotation.any() and not is_rotation(rotation):
        raise PdfnetError("camera_info's R is no rotation; calibrate the camera")
    roi = message.roi
    return Calibration(
        projection,
        (int(message.width), int(message.height)),
        matrix if is_projection(matrix) else None,
        tuple(map(float, d)),
        message.distortion_model,
        rotation if rotation.any() else np.eye(3),
        (int(roi.x_offset), int(roi.y_offset), int(roi.width), int(roi.height)),
        (int(message.binning_x), int(message.binning_y)),
        bool(roi.do_rectify),
        message.header.frame_id,
        image_topic,
    )


def is_projection(matrix: Array) -> bool:
    """Say whether this can be a camera's K or P."""
    is_upper = not np.tril(matrix, -1).any() and matrix[2, 2] == 1
    return bool(is_upper and (abs(matrix) < 1e7).all() and (matrix.diagonal() > 1e-3).all())


def read_transforms(message: Any, static: bool) -> list[Transform]:
    """Read a TFMessage, leaving out the transforms that are no rigid motion, as tf2 does."""
    return [
        Transform(read_header(stamped.header), stamped.child_frame_id, matrix, static)
        for stamped in message.transforms
        if (matrix := _pose(stamped.transform.translation, stamped.transform.rotation)) is not None
    ]


def read_odometry(message: Any) -> list[Odometry]:
    """Read an Odometry, PoseStamped, PoseWithCovarianceStamped or TransformStamped.

    The child frame is empty if the message names none. An invalid pose gives an empty list.
    """
    if hasattr(message, "transform"):
        matrix = _pose(message.transform.translation, message.transform.rotation)
    else:
        pose = getattr(message.pose, "pose", message.pose)
        matrix = _pose(pose.position, pose.orientation)
    header = Header(read_header(message.header).stamp_ns, message.header.frame_id or "odom")
    child = getattr(message, "child_frame_id", "")
    return [] if matrix is None else [Odometry(header, child, matrix)]


def read_fix(message: Any) -> list[Fix]:
    """Read a NavSatFix; it gives nothing while the receiver has no fix."""
    latitude, longitude = message.latitude, message.longitude
    # Some drivers send 0, 0 or NaN until their first fix, whatever their status says.
    is_place = abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude)
    if message.status.status == _NO_FIX or not is_place:
        return []
    return [Fix(read_header(message.header), latitude, longitude, message.altitude)]


def _pose(position: Any, rotation: Any) -> Array | None:
    xyz = [position.x, position.y, position.z]
    xyzw = [rotation.x, rotation.y, rotation.z, rotation.w]
    if not (math.hypot(*xyz) < _FURTHEST_METRES and 0.5 < math.hypot(*xyzw) < 2):
        return None
    return rigid(from_quaternion(xyzw), np.array(xyz))
