"""The subscriptions of a node that locates: segment_node's results, and the robot's geometry."""

import logging
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, NavSatFix, PointCloud, PointCloud2
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray, LabelInfo

from pdfnet_core.errors import PdfnetError
from pdfnet_core.frame import Frame
from pdfnet_core.geometry import Geometry
from pdfnet_core.geometry.calibration import Calibration
from pdfnet_core.geometry.header import Header
from pdfnet_core.messages import sensors, topic_types
from pdfnet_core.messages.calibration_topics import camera_info_topic
from pdfnet_core.messages.livox import read_livox
from pdfnet_core.messages.pose_reader import PoseReader
from pdfnet_core.messages.result_reader import read_classes, read_frame
from pdfnet_ros.camera_search import CameraSearch
from pdfnet_ros.messages import LATCHED, message_class
from pdfnet_ros.runtime import Throttle, steady_timer
from pdfnet_ros.subscription import MatchingSubscription
from pdfnet_ros.unused_topics import UnusedTopics

_Item = Geometry | Frame
_SILENCE_SECONDS = 3.0
_SEARCH_SECONDS, _SURVEY_SECONDS = 0.5, 5.0
_POSES_DEPTH = 100
_PARTIAL_FRAMES = 10
_OPTIONAL = ("instances", "ignored")
_ALTERNATIVES = {"cloud": "depth", "depth": "cloud"}
_IMAGE_TYPES = {topic_types.IMAGE, topic_types.COMPRESSED}


class Feed:
    """Decodes each message, joins those of one frame, and hands the items to `take`."""

    def __init__(
        self,
        node: Node,
        take: Callable[[_Item], None],
        throttle: Throttle,
        fixes: bool = False,
        pose_frame: str = "",
    ) -> None:
        self._node, self._take, self._throttle = node, take, throttle
        self._classes: list[str] = []
        self._camera: Calibration | None = None
        self._frame: str | None = None
        self._partial: dict[Header, dict[str, Any]] = {}
        self._started = time.monotonic()
        self._heard: dict[str, float] = {}
        self._poses = PoseReader(node.resolve_topic_name("odometry"), "set pose_frame", pose_frame)
        self._matching: dict[str, MatchingSubscription] = {}
        self._match("labels", [Image], partial(self._join, "labels"))
        self._match("detections", [Detection2DArray], partial(self._join, "detections"))
        for topic in _OPTIONAL:
            self._match(topic, [Image], partial(self._join, topic))
        self._match("camera_info", [CameraInfo], self._read_camera, may_latch=True)
        self._match("cloud", [PointCloud2, PointCloud, *topic_types.LIVOX], _read_cloud)
        self._match("depth", [Image, CompressedImage], lambda own: [sensors.read_depth(own)])
        # Small and frequent, so a lost one does no harm, and either kind of publisher is heard.
        lossy = QoSProfile(depth=_POSES_DEPTH, reliability=ReliabilityPolicy.BEST_EFFORT)
        self._match(
            "odometry",
            list(map(message_class, topic_types.POSES)),
            self._poses.read,
            reliability=lambda: "best_effort",
            depth=_POSES_DEPTH,
        )
        self._matching["odometry"].relax()
        latched = QoSProfile(depth=_POSES_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        mountings = partial(self._poses.read_transforms, static=True)
        motions = partial(self._poses.read_transforms, static=False)
        self._plain = [
            node.create_subscription(kind, topic, partial(self._receive, topic, read), qos)
            for topic, kind, read, qos in (
                ("label_info", LabelInfo, self._read_classes, LATCHED),
                ("/tf", TFMessage, motions, _POSES_DEPTH),
                ("/tf_static", TFMessage, mountings, latched),
                # Converted bags often replay it as volatile, which a latched subscriber misses.
                ("/tf_static", TFMessage, mountings, _POSES_DEPTH),
                *[("fix", NavSatFix, sensors.read_fix, lossy)] * fixes,
            )
        ]
        self._search = CameraSearch(node, partial(self._receive, "camera_info", self._read_camera))
        self._unused, self._reads_fixes = UnusedTopics(node), fixes
        self._timers = [
            steady_timer(node, _SEARCH_SECONDS, self._find_camera),
            steady_timer(node, _SURVEY_SECONDS, self._name_unused),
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
        for timer in self._timers:
            self._node.destroy_timer(timer)
        self._search.close()
        for matching in self._matching.values():
            matching.close()
        for subscription in self._plain:
            self._node.destroy_subscription(subscription)

    def _match(self, topic: str, types: list[Any], read: Any, **options: Any) -> None:
        receive = partial(self._receive, topic, read)
        self._matching[topic] = MatchingSubscription(self._node, topic, types, receive, **options)

    def _find_camera(self) -> None:
        node, own, frame = self._node, self._matching["camera_info"].topic, self._frame
        if node.count_publishers(own):
            self._search.close()
        elif frame is not None and self._camera is None:
            image = self._image_topic()
            # A topic that the user chose is waited for.
            if not is_remapped(node, "camera_info") or own == camera_info_topic(image):
                self._search.look(image, frame)

    def _name_unused(self) -> None:
        if time.monotonic() - self._heard.get("labels", -math.inf) > _SURVEY_SECONDS:
            return
        lacking = {}
        if not self._heard.keys() & _ALTERNATIVES:
            lacking["ranges"] = logging.WARNING
        if "odometry" not in self._heard:
            lacking["poses"] = logging.INFO if "/tf" in self._heard else logging.WARNING
        if self._reads_fixes and "fix" not in self._heard:
            lacking["fixes"] = logging.INFO
        if lacking:
            self._unused.name(lacking)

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
        self._frame = self._poses.camera = header.frame_id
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
            yield read_frame(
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


def _read_cloud(message: Any) -> list[_Item]:
    return [read_livox(message) if isinstance(message, bytes) else sensors.read_cloud(message)]


def is_remapped(node: Node, topic: str) -> bool:
    return bool(node.resolve_topic_name(topic) != node.resolve_topic_name(topic, only_expand=True))
