"""Reading the messages that place a pixel in space, from rclpy or from a bag."""

from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry import Geometry as Geometry
from pdfnet_core.geometry.camera import Camera
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.geometry.scan import Scan
from pdfnet_core.geometry.transforms import Transform, rigid
from pdfnet_core.media.encodings import message_rows

MAX_CLOUD_POINTS = 1 << 24
_POINT_TYPES = {7: "f4", 8: "f8"}
_DEPTH_UNITS = {"16UC1": ("u2", 0.001), "mono16": ("u2", 0.001), "32FC1": ("f4", 1.0)}


def read_header(header: Any) -> Header:
    return Header(int(header.stamp.sec) * SECOND + int(header.stamp.nanosec), header.frame_id)


def read_cloud(message: Any) -> Scan:
    """Read a PointCloud2."""
    fields = {field.name: field for field in message.fields}
    if any(name not in fields or fields[name].datatype not in _POINT_TYPES for name in "xyz"):
        raise PdfnetError("the cloud has no float fields x, y and z; correct the publisher")
    if message.width * message.height > MAX_CLOUD_POINTS:
        raise PdfnetError(f"the cloud has more than {MAX_CLOUD_POINTS:,} points; thin it out")
    shape = message.height, message.width
    strides = max(message.row_step, message.width * message.point_step), message.point_step
    points = np.empty((3, *shape), np.float32)
    try:
        for axis, name in enumerate("xyz" if points.size else ""):
            dtype = "<>"[bool(message.is_bigendian)] + _POINT_TYPES[fields[name].datatype]
            points[axis] = np.ndarray(shape, dtype, message.data, fields[name].offset, strides)
    except (TypeError, ValueError) as error:
        raise PdfnetError(
            "the cloud's data is shorter than it says; correct the publisher"
        ) from error
    return Scan(read_header(message.header), points.reshape(3, -1).T)


def read_depth(message: Any) -> Scan:
    """Read an Image of depths, in millimetres if they are whole numbers and else in metres."""
    if message.encoding not in _DEPTH_UNITS:
        raise PdfnetError(f"{message.encoding[:40]} is no depth image; give one of 16UC1 or 32FC1")
    kind, unit = _DEPTH_UNITS[message.encoding]
    depths = message_rows(message, kind, 1)[..., 0].astype(np.float32) * np.float32(unit)
    return Scan(read_header(message.header), depths, is_depth_image=True)


def read_camera(message: Any) -> Camera:
    """Read a CameraInfo, of ROS 2 or ROS 1."""
    k, p = (message.k, message.p) if hasattr(message, "k") else (message.K, message.P)
    projection = np.array(p, float).reshape(3, 4)
    if not projection.any():
        projection[:, :3] = np.reshape(k, (3, 3))
    if not (np.isfinite(projection).all() and (projection.diagonal() > 0).all()):
        raise PdfnetError("camera_info has no focal length in P or K; calibrate the camera")
    # ROS keeps P[2, 3] at 0. KITTI does not, and its converters put that offset in TF as well.
    if projection[2, 3]:
        projection[:, 3] = 0
    return Camera(projection, (message.width, message.height))


def read_transforms(message: Any, static: bool) -> list[Transform]:
    """Read a TFMessage, leaving out the transforms that are no rigid motion, as tf2 does."""
    transforms = []
    for stamped in message.transforms:
        t, q = stamped.transform.translation, stamped.transform.rotation
        values = np.array([t.x, t.y, t.z, q.x, q.y, q.z, q.w])
        if np.isfinite(values).all() and 0.5 < np.linalg.norm(values[3:]) < 2:
            matrix = rigid(Rotation.from_quat(values[3:]).as_matrix(), values[:3])
            header = read_header(stamped.header)
            transforms.append(Transform(header, stamped.child_frame_id, matrix, static))
    return transforms
