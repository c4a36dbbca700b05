"""A recording's geometry as the ROS messages that it came from."""

from typing import Any

import numpy as np
from geometry_msgs.msg import TransformStamped
from nav_msgs import msg as nav_msgs
from sensor_msgs.msg import (
    CameraInfo,
    Image,
    NavSatFix,
    NavSatStatus,
    PointCloud2,
    RegionOfInterest,
)

from pdfnet_core.geometry.calibration import Calibration
from pdfnet_core.geometry.earth import Fix
from pdfnet_core.geometry.scan import Scan
from pdfnet_core.geometry.transforms import Odometry, Transform
from pdfnet_ros.messages import build


def scan(item: Scan) -> Image | PointCloud2:
    header = build.header(item.header)
    if item.is_depth_image:
        return build.image(header, item.points)
    return build.cloud(header, item.points.T, {} if item.times is None else {"time": item.times})


def camera_info(header: Any, camera: Calibration) -> CameraInfo:
    camera = camera.rectified() if camera.matrix is None else camera
    left, top, width, height = camera.region
    return CameraInfo(
        header=header,
        width=camera.size[0],
        height=camera.size[1],
        distortion_model=camera.model,
        d=camera.distortion,
        k=np.ravel(camera.matrix),  # type: ignore[arg-type]
        r=camera.rectification.ravel(),
        p=camera.projection.ravel(),
        binning_x=camera.binning[0],
        binning_y=camera.binning[1],
        roi=RegionOfInterest(
            x_offset=left, y_offset=top, width=width, height=height, do_rectify=camera.do_rectify
        ),
    )


def transform(link: Transform) -> TransformStamped:
    stamped = TransformStamped(header=build.header(link.header), child_frame_id=link.child)
    stamped.transform.rotation = build.quaternion(link.matrix[:3, :3])
    stamped.transform.translation = build.xyz("Vector3", link.matrix[:3, 3])
    return stamped


def odometry(item: Odometry) -> nav_msgs.Odometry:
    message = nav_msgs.Odometry(header=build.header(item.header), child_frame_id=item.child)
    message.pose.pose = build.pose(item.matrix[:3, 3], build.quaternion(item.matrix[:3, :3]))
    return message


def fix(item: Fix) -> NavSatFix:
    return NavSatFix(
        header=build.header(item.header),
        status=NavSatStatus(status=NavSatStatus.STATUS_FIX),
        latitude=item.latitude,
        longitude=item.longitude,
        altitude=item.altitude,
    )
