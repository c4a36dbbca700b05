"""The topics of a map_node that localises, which are those of AMCL."""

import logging
from typing import TYPE_CHECKING

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.node import Node
from tf2_msgs.msg import TFMessage

from pdfnet_core.frame import Frame
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.geometry.transforms import Transform, strip_slash
from pdfnet_core.locating.poses import LIDAR_WORLD
from pdfnet_core.messages import sensors
from pdfnet_ros import geometry_messages
from pdfnet_ros.messages import build
from pdfnet_ros.publishers import Publishers

if TYPE_CHECKING:
    from pdfnet_core.mapping.localization.localizer import Localizer

_log = logging.getLogger("pdfnet_ros.map_node")
_TOPICS = {"pose": PoseWithCovarianceStamped, "/tf": TFMessage}


class PlaceTopics:
    def __init__(self, node: Node, localizer: "Localizer", map_frame: str) -> None:
        self._node, self._localizer, self._frame = node, localizer, map_frame
        self._publishers = Publishers(node, _TOPICS, tuple(_TOPICS))
        # Reliable, since it is sent only once, and often just after its publisher has started.
        self._initial = node.create_subscription(
            PoseWithCovarianceStamped, "/initialpose", self._start_at, 1
        )

    def publish(self, frame: Frame, tolerance: float) -> None:
        """Publish the vehicle's pose, and the transform post-dated by `tolerance` seconds."""
        assert frame.to_map is not None and frame.pose is not None
        camera, stamp_ns = frame.to_map @ frame.pose, frame.header.stamp_ns
        pose = camera if frame.vehicle is None else frame.to_map @ frame.vehicle
        # An error in the heading swings the vehicle about the camera.
        lever = np.eye(6)
        lever[:3, 3:] = np.cross(pose[:3, 3] - camera[:3, 3], np.eye(3))
        covariance = lever @ np.asarray(frame.pose_covariance) @ lever.T
        header = build.header(Header(stamp_ns, self._frame))
        topics = {"pose": lambda: build.pose_with_covariance(header, pose, covariance)}
        # The lidar's own odometry is not in TF, and poses in the map's frame have their localiser.
        if frame.world not in (LIDAR_WORLD, self._frame):
            later = Header(stamp_ns + round(tolerance * SECOND), self._frame)
            link = geometry_messages.transform(Transform(later, frame.world, frame.to_map, False))
            topics["/tf"] = lambda: TFMessage(transforms=[link])
        self._publishers.publish(topics)

    def close(self) -> None:
        self._publishers.close()
        self._node.destroy_subscription(self._initial)

    def _start_at(self, message: PoseWithCovarianceStamped) -> None:
        stated, poses = strip_slash(message.header.frame_id), sensors.read_odometry(message)
        if stated not in ("", self._frame):
            _log.warning(
                "/initialpose is in '%s', and is ignored; give it in '%s'", stated, self._frame
            )
        elif not poses:
            _log.warning("/initialpose is no valid pose, and is ignored; give a unit quaternion")
        else:
            self._localizer.start_at(poses[0].matrix[:3, 3])
