"""Clouds, calibration, transforms and markers as ROS messages."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from geometry_msgs.msg import Quaternion, TransformStamped
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, PointCloud2, PointField
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from pdfnet_core.arrays import Array
from pdfnet_core.classes import color_for
from pdfnet_core.geometry.camera import Camera
from pdfnet_core.geometry.transforms import Transform
from pdfnet_core.perception.locate import Placement
from pdfnet_ros.messages import build


def cloud(header: Any, points: Array, labels: Array | None = None) -> PointCloud2:
    """`points` is (3, N). `labels` is (2, N) of uint32: packed colours, then class indices."""
    names = ("x", "y", "z") if labels is None else ("x", "y", "z", "rgb", "label")
    table = np.empty((points.shape[1], len(names)), "<f4")
    table[:, :3] = points.T
    if labels is not None:
        table.view("<u4")[:, 3:] = labels.T
    # PCL's convention, which RViz follows, calls the packed colour a float.
    kinds = [PointField.UINT32 if name == "label" else PointField.FLOAT32 for name in names]
    return PointCloud2(
        header=header,
        height=1,
        width=len(table),
        fields=[
            PointField(name=name, offset=4 * index, datatype=kinds[index], count=1)
            for index, name in enumerate(names)
        ],
        point_step=4 * len(names),
        row_step=table.nbytes,
        data=build.pack(table),
        is_dense=labels is not None,
    )


def camera_info(header: Any, camera: Camera) -> CameraInfo:
    return CameraInfo(
        header=header,
        width=camera.size[0],
        height=camera.size[1],
        distortion_model="plumb_bob",
        d=[0.0] * 5,
        k=camera.projection[:, :3].ravel(),
        r=np.eye(3).ravel(),
        p=camera.projection.ravel(),
    )


def transform(link: Transform) -> TransformStamped:
    stamped = TransformStamped(header=build.header(link.header), child_frame_id=link.child)
    x, y, z, w = Rotation.from_matrix(link.matrix[:3, :3]).as_quat().tolist()
    stamped.transform.rotation = Quaternion(x=x, y=y, z=z, w=w)
    stamped.transform.translation = build.xyz("Vector3", link.matrix[:3, 3].tolist())
    return stamped


def markers(header: Any, landmarks: Sequence[Placement]) -> MarkerArray:
    """A box and a caption for each landmark, in place of the last frame's."""
    shown = [Marker(header=header, action=Marker.DELETEALL)]
    for index, landmark in enumerate(landmarks):
        found, (x, y, z) = landmark.detection, landmark.position
        red, green, blue = (channel / 255 for channel in color_for(found.name))
        box = Marker(header=header, ns="boxes", id=index, type=Marker.CUBE)
        box.pose, box.scale = build.pose(landmark.position), build.xyz("Vector3", landmark.size)
        box.color = ColorRGBA(r=red, g=green, b=blue, a=0.8)
        caption = Marker(header=header, ns="captions", id=index, type=Marker.TEXT_VIEW_FACING)
        caption.pose = build.pose((x, y - landmark.size[1] / 2 - 0.4, z))
        caption.text, caption.scale.z = f"{found.name} {found.id}", 0.4
        caption.color = ColorRGBA(r=1.0, g=1.0, b=1.0, a=1.0)
        shown += [box, caption]
    return MarkerArray(markers=shown)
