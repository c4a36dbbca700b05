"""The inputs of the nodes that locate: segment_node's results, and the robot's geometry.

The nodes of one process share a feed, so each message is received and decoded once.
"""

import logging
import math
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, NavSatFix, PointCloud, PointCloud2
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray, LabelInfo

from pdfnet_core.errors import PdfnetError
from pdfnet_core.frame import Frame
from pdfnet_core.geometry import Geometry
from pdfnet_core.geometry.calibration import Calibration
from pdfnet_core.geometry.transforms import Transform
from pdfnet_core.messages import sensors, topic_types
from pdfnet_core.messages.calibration_topics import camera_info_topic
from pdfnet_core.messages.livox import read_livox
from pdfnet_core.messages.pose_reader import PoseReader
from pdfnet_core.messages.result_reader import OPTIONAL_PARTS, ResultReader
from pdfnet_ros.camera_search import CameraSearch
from pdfnet_ros.messages import LATCHED, message_class
from pdfnet_ros.polling import Poll
from pdfnet_ros.runtime import Throttle, is_remapped
from pdfnet_ros.subscription import MatchingSubscription
from pdfnet_ros.unused_topics import UnusedTopics

_log = logging.getLogger(__name__)
_Item = Geometry | Frame
_Read = Callable[[Any], Iterable[_Item]]
_SILENCE_SECONDS, _REMINDER_SECONDS = 3.0, 15.0
_SEARCH_SECONDS, _SURVEY_SECONDS = 0.5, 5.0
_POSES_DEPTH = 100
_ALTERNATIVES = {"cloud": "depth", "depth": "cloud"}
_IMAGE_TYPES = {topic_types.IMAGE, topic_types.COMPRESSED}
_RESULTS = ("labels", "detections", *OPTIONAL_PARTS, "label_info")
_TOPICS = (*_RESULTS, "image", "camera_info", "cloud", "depth", "odometry", "/tf", "/tf_static")


class Listener(Protocol):
    @property
    def locating(self) -> Hashable:
        """Equal for listeners that would locate a frame alike. Those are handed the same frame."""

    def take(self, item: _Item) -> None: ...


class Feed:
    """Decodes each message, and hands the frames and the geometry to every listener.

    The subscriptions belong to the node that joined first, until the last listener has left.
    """

    def __init__(self, node: Node, pose_frame: str) -> None:
        self._node, self._throttle = node, Throttle(_log, _REMINDER_SECONDS)
        self._listeners: list[Listener] = []
        self._results = ResultReader(self._is_published)
        self._poses = PoseReader(node.resolve_topic_name("odometry"), "set pose_frame", pose_frame)
        self._camera: Calibration | None = None
        self._static_links: dict[str, Transform] = {}
        self._started = time.monotonic()
        self._heard: dict[str, float] = {}
        self._matching: dict[str, MatchingSubscription] = {}
        self._match("detections", [Detection2DArray], partial(self._read_result, "detections"))
        for topic in ("labels", *OPTIONAL_PARTS):
            self._match(topic, [Image], partial(self._read_result, topic))
        self._match("camera_info", [CameraInfo], self._read_camera, may_latch=True)
        self._match("cloud", [PointCloud2, PointCloud, *topic_types.LIVOX], _read_cloud)
        self._match("depth", [Image, CompressedImage], lambda own: [sensors.read_depth(own)])
        # Poses are frequent, so a lost one does no harm, and best effort hears any publisher.
        self._match(
            "odometry",
            list(map(message_class, topic_types.POSES)),
            self._poses.read,
            reliability=lambda: "best_effort",
            depth=_POSES_DEPTH,
        )
        self._matching["odometry"].poll_slowly()
        latched = QoSProfile(depth=_POSES_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._plain = [
            node.create_subscription(kind, topic, partial(self._receive, topic, read), qos)
            for topic, kind, read, qos in (
                ("label_info", LabelInfo, self._read_classes, LATCHED),
                (
                    "/tf",
                    TFMessage,
                    partial(self._poses.read_transforms, static=False),
                    _POSES_DEPTH,
                ),
                ("/tf_static", TFMessage, self._read_static_links, latched),
                # Converted bags often replay it as volatile, which a latched subscriber misses.
                ("/tf_static", TFMessage, self._read_static_links, _POSES_DEPTH),
            )
        ]
        self._search = CameraSearch(node, partial(self._receive, "camera_info", self._read_camera))
        self._unused, self._reads_fixes = UnusedTopics(node), False
        self._polls = [
            Poll(node, _SEARCH_SECONDS, self._find_camera),
            Poll(node, _SURVEY_SECONDS, self._log_unused_topics),
        ]

    @classmethod
    def join(cls, node: Node, listener: Listener, pose_frame: str = "") -> "Feed":
        """Return the process's feed of the node's topics, which is opened if there is none."""
        key = (pose_frame, *map(node.resolve_topic_name, _TOPICS))
        if key not in _open_feeds:
            _open_feeds[key] = cls(node, pose_frame)
        feed = _open_feeds[key]
        feed._listeners.append(listener)
        # These are sent only once, perhaps before this listener came.
        for item in filter(None, [*feed._static_links.values(), feed._camera]):
            feed._deliver("/tf_static", item, [listener])
        return feed

    def leave(self, listener: Listener) -> None:
        """Stop handing items to the listener. The last one to leave closes the subscriptions."""
        self._listeners.remove(listener)
        if self._listeners:
            return
        del _open_feeds[next(key for key, feed in _open_feeds.items() if feed is self)]
        for poll in self._polls:
            poll.close()
        self._search.close()
        for matching in self._matching.values():
            matching.close()
        for subscription in self._plain:
            self._node.destroy_subscription(subscription)

    def subscribe_to_fixes(self, node: Node) -> Any:
        """Return a subscription to the node's `fix` topic, which the node must destroy."""
        self._reads_fixes = True
        qos = QoSProfile(depth=_POSES_DEPTH, reliability=ReliabilityPolicy.BEST_EFFORT)
        receive = partial(self._receive, "fix", sensors.read_fix)
        return node.create_subscription(NavSatFix, "fix", receive, qos)

    def missing(self, needs_scans: bool) -> dict[str, str]:
        """Return the needed topics that are silent, each with the reason."""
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
        """Hand on the frames that wait only for an optional message."""
        self._hand_on("labels", self._results.flush)

    def _match(self, topic: str, types: list[Any], read: _Read, **options: Any) -> None:
        receive = partial(self._receive, topic, read)
        self._matching[topic] = MatchingSubscription(self._node, topic, types, receive, **options)

    def _receive(self, topic: str, read: _Read, message: Any) -> None:
        if topic in _ALTERNATIVES and topic not in self._heard:
            self._matching[_ALTERNATIVES[topic]].poll_slowly()
        self._heard[topic] = time.monotonic()
        self._hand_on(topic, partial(read, message))

    def _hand_on(self, topic: str, read: Callable[[], Iterable[_Item]]) -> None:
        with self._warning_of(topic):
            for item in read():
                if isinstance(item, Frame):
                    item.received_ns = time.monotonic_ns()
                    self._name_cameras_topic()
                self._deliver(topic, item, self._listeners)

    def _deliver(self, topic: str, item: _Item, listeners: list[Listener]) -> None:
        # A frame gains results, so listeners that locate differently each need a copy.
        is_frame = isinstance(item, Frame)
        copies = {own.locating: replace(item) if is_frame else item for own in listeners}
        for listener in listeners:
            with self._warning_of(topic):
                listener.take(copies[listener.locating])

    @contextmanager
    def _warning_of(self, topic: str) -> Iterator[None]:
        try:
            yield
        except PdfnetError as error:
            self._throttle.warn(topic, f"{self._node.resolve_topic_name(topic)}: {error}")

    def _read_result(self, topic: str, message: Any) -> Iterable[Frame]:
        self._poses.camera = sensors.read_header(message.header).frame_id
        return self._results.add(topic, message)

    def _read_classes(self, message: LabelInfo) -> list[_Item]:
        self._results.read_classes(message)
        return []

    def _read_camera(self, message: CameraInfo) -> list[Calibration]:
        image_topic = self._camera.image_topic if self._camera else ""
        self._camera = sensors.read_camera(message, image_topic)
        return [self._camera]

    def _read_static_links(self, message: TFMessage) -> list[Transform]:
        links = self._poses.read_transforms(message, static=True)
        self._static_links |= {link.child: link for link in links}
        return links

    def _is_published(self, topic: str) -> bool:
        return bool(self._node.count_publishers(self._matching[topic].topic))

    def _name_cameras_topic(self) -> None:
        """Give the calibration the images' topic, whose name tells whether they are rectified."""
        if self._camera and not self._camera.image_topic:
            self._camera = replace(self._camera, image_topic=self._image_topic())
            self._deliver("camera_info", self._camera, self._listeners)

    def _image_topic(self) -> str:
        """Return the topic that the labels are made from, or an empty string if it is unknown."""
        node = self._node
        if is_remapped(node, "image"):
            return str(node.resolve_topic_name("image"))
        for publisher in node.get_publishers_info_by_topic(self._matching["labels"].topic):
            name = publisher.node_name, publisher.node_namespace
            if name in node.get_node_names_and_namespaces():
                for topic, types in node.get_subscriber_names_and_types_by_node(*name):
                    if _IMAGE_TYPES & set(types):
                        return str(topic)
        return ""

    def _find_camera(self) -> None:
        node, own, frame = self._node, self._matching["camera_info"].topic, self._poses.camera
        if node.count_publishers(own):
            self._search.close()
        elif frame is not None and self._camera is None:
            image = self._image_topic()
            # A topic that the user chose is waited for.
            if not is_remapped(node, "camera_info") or own == camera_info_topic(image):
                self._search.look(image, frame)

    def _log_unused_topics(self) -> None:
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
            self._unused.log(lacking)


_open_feeds: dict[tuple[str, ...], Feed] = {}


def _read_cloud(message: Any) -> list[_Item]:
    return [read_livox(message) if isinstance(message, bytes) else sensors.read_cloud(message)]
