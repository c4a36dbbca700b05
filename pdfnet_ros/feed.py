"""The subscriptions of a node that locates: segment_node's results, and the robot's geometry."""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, Image, NavSatFix, PointCloud2
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray, LabelInfo

from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry import Geometry
from pdfnet_core.geometry.camera import Camera
from pdfnet_core.geometry.header import Header
from pdfnet_core.media import sensors
from pdfnet_core.media.perceived import read_classes, read_labelled
from pdfnet_core.perception.locator import Labelled
from pdfnet_ros.messages import LATCHED
from pdfnet_ros.runtime import Throttle
from pdfnet_ros.subscription import MatchingSubscription

_Item = Geometry | Labelled
_SILENCE_SECONDS = 3.0
_POSES_DEPTH = 100
_PARTIAL_FRAMES = 10
_OPTIONAL = ("instances", "ignored")
_ALTERNATIVES = {"cloud": "depth", "depth": "cloud"}
_IMAGE_TYPES = {"sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"}


class Feed:
    """Decodes each message, joins those of one frame, and hands the items to `take`."""

    def __init__(
        self, node: Node, take: Callable[[_Item], None], throttle: Throttle, fixes: bool = False
    ) -> None:
        self._node, self._take, self._throttle = node, take, throttle
        self._classes: list[str] = []
        self._camera: Camera | None = None
        self._partial: dict[Header, dict[str, Any]] = {}
        self._started = time.monotonic()
        self._heard: dict[str, float] = {}
        self._matching = {
            topic: MatchingSubscription(node, topic, [kind], partial(self._receive, topic, read))
            for topic, kind, read in (
                ("labels", Image, partial(self._join, "labels")),
                ("detections", Detection2DArray, partial(self._join, "detections")),
                *((own, Image, partial(self._join, own)) for own in _OPTIONAL),
                ("camera_info", CameraInfo, self._read_camera),
                ("cloud", PointCloud2, lambda message: [sensors.read_cloud(message)]),
                ("depth", Image, lambda message: [sensors.read_depth(message)]),
            )
        }
        latched = QoSProfile(depth=_POSES_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        # Small and frequent, so a lost one does no harm, and either kind of publisher is heard.
        lossy = QoSProfile(depth=_POSES_DEPTH, reliability=ReliabilityPolicy.BEST_EFFORT)
        mountings = partial(sensors.read_transforms, static=True)
        self._plain = [
            node.create_subscription(kind, topic, partial(self._receive, topic, read), qos)
            for topic, kind, read, qos in (
                ("label_info", LabelInfo, self._read_classes, LATCHED),
                ("/tf", TFMessage, partial(sensors.read_transforms, static=False), _POSES_DEPTH),
                ("/tf_static", TFMessage, mountings, latched),
                # Converted bags often replay it as volatile, which a latched subscriber misses.
                ("/tf_static", TFMessage, mountings, _POSES_DEPTH),
                ("odometry", Odometry, sensors.read_odometry, lossy),
                *[("fix", NavSatFix, sensors.read_fix, lossy)] * fixes,
            )
        ]

    def missing(self, needs_scans: bool) -> dict[str, str]:
        """Return the silent topics that the node cannot do without, and why each is so."""
        has_depth = "depth" in self._heard or is_remapped(self._node, "depth")
        ranging = ["depth" if has_depth else "cloud"] * needs_scans
        # A calibration holds however old it is.
        needed = ["labels", "detections", *["camera_info"] * (not self._camera), *ranging]
        return {
            topic: self._matching[topic].why_silent()
            for topic in needed
            if time.monotonic() - self._heard.get(topic, self._started) > _SILENCE_SECONDS
        }

    def flush(self) -> None:
        """Hand on the frames that still lack a part that they can do without."""
        self._hand_on("labels", lambda: self._release(len(self._partial)))

    def close(self) -> None:
        for matching in self._matching.values():
            matching.close()
        for subscription in self._plain:
            self._node.destroy_subscription(subscription)

    def _receive(self, topic: str, read: Any, message: Any) -> None:
        if topic in _ALTERNATIVES and topic not in self._heard:
            self._matching[_ALTERNATIVES[topic]].relax()
        self._heard[topic] = time.monotonic()
        self._hand_on(topic, lambda: read(message))

    def _hand_on(self, topic: str, read: Callable[[], Iterable[_Item]]) -> None:
        try:
            for item in read():
                self._take(item)
        except PdfnetError as error:
            self._throttle.warn(topic, f"{self._node.resolve_topic_name(topic)}: {error}")

    def _read_classes(self, message: LabelInfo) -> list[_Item]:
        self._classes = read_classes(message)
        return []

    def _read_camera(self, message: CameraInfo) -> list[_Item]:
        self._camera = sensors.read_camera(
            message, self._camera.image_topic if self._camera else ""
        )
        return [self._camera]

    def _join(self, topic: str, message: Any) -> Iterable[_Item]:
        header = sensors.read_header(message.header)
        parts = self._partial.setdefault(header, {})
        parts[topic] = message
        if parts.keys() >= {"labels", "detections", *filter(self._is_published, _OPTIONAL)}:
            # Whatever is older has lost a part for good.
            return self._release(list(self._partial).index(header) + 1)
        return self._release(max(0, len(self._partial) - _PARTIAL_FRAMES))

    def _is_published(self, topic: str) -> bool:
        return bool(self._node.count_publishers(self._matching[topic].topic))

    def _release(self, count: int) -> Iterable[_Item]:
        for parts in [self._partial.pop(header) for header in list(self._partial)[:count]]:
            if not parts.keys() >= {"labels", "detections"}:
                continue
            if not self._classes:
                raise PdfnetError(
                    "no label_info has come; run this node in segment_node's namespace"
                )
            if self._camera and not self._camera.image_topic:
                self._camera = replace(self._camera, image_topic=self._image_topic())
                yield self._camera
            instances, ignored = map(parts.get, _OPTIONAL)
            yield read_labelled(
                parts["labels"], parts["detections"], instances, ignored, self._classes
            )

    def _image_topic(self) -> str:
        """Return the topic that the labels are made from, whose name tells if it is rectified."""
        node = self._node
        if is_remapped(node, "image"):
            return str(node.resolve_topic_name("image"))
        for maker in node.get_publishers_info_by_topic(self._matching["labels"].topic):
            if (
                name := (maker.node_name, maker.node_namespace)
            ) in node.get_node_names_and_namespaces():
                for topic, types in node.get_subscriber_names_and_types_by_node(*name):
                    if _IMAGE_TYPES & set(types):
                        return str(topic)
        return ""


def is_remapped(node: Node, topic: str) -> bool:
    return bool(node.resolve_topic_name(topic) != node.resolve_topic_name(topic, only_expand=True))
