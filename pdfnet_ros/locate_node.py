"""The node that places detections in 3D, from a lidar cloud or a depth image."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray, Detection3DArray, LabelInfo
from visualization_msgs.msg import MarkerArray

from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import VOID, color_for
from pdfnet_core.errors import PdfnetError
from pdfnet_core.media import sensors
from pdfnet_core.media.encodings import message_rows
from pdfnet_core.media.perceived import read_detections
from pdfnet_core.media.sensors import read_header
from pdfnet_core.perception.locate import (
    DEFAULT_MAX_RANGE,
    DEFAULT_MIN_POINTS,
    PointsInView,
    locate,
)
from pdfnet_core.perception.scene import DEFAULT_MAX_OFFSET, MAX_WAITING_FRAMES, Scene
from pdfnet_core.settings import setting
from pdfnet_ros import geometry_messages
from pdfnet_ros.messages import LATCHED, RESULTS, build
from pdfnet_ros.parameters import Parameters
from pdfnet_ros.runtime import Stopping, Throttle, log_through, ros, spin, steady_timer
from pdfnet_ros.subscription import MatchingSubscription

_log = logging.getLogger(__name__)
_SILENCE_SECONDS = 3.0
_REMINDER_SECONDS = 15.0
_TF_DEPTH = 100


@dataclass(frozen=True)
class LocateSettings:
    min_points: int = setting(DEFAULT_MIN_POINTS, "The fewest points that place an object.", 1)
    max_range: float = setting(DEFAULT_MAX_RANGE, "Metres ahead beyond which none is placed.", 0)
    max_offset: float = setting(DEFAULT_MAX_OFFSET, "The most seconds from image to scan.", 0, 60)


class LocateNode(Node):
    def __init__(self) -> None:
        super().__init__("locate_node")
        log_through(self)
        self._settings = Parameters(self, LocateSettings)
        self._scene, self._throttle = Scene(), Throttle(_log, _REMINDER_SECONDS)
        self._classes: list[str] = []
        self._labels: deque[Image] = deque(maxlen=MAX_WAITING_FRAMES + 2)
        self._detections: deque[Detection2DArray] = deque(maxlen=MAX_WAITING_FRAMES + 2)
        self._started = time.monotonic()
        self._heard: dict[str, float] = {}
        self._landmarks = self.create_publisher(Detection3DArray, "detections_3d", RESULTS)
        self._points = self.create_publisher(PointCloud2, "labelled_points", RESULTS)
        self._markers = self.create_publisher(MarkerArray, "markers", RESULTS)
        self.create_subscription(LabelInfo, "label_info", self._on_label_info, LATCHED)
        self._subscribe_to_transforms()
        self._inputs = {
            topic: MatchingSubscription(self, topic, [kind], partial(self._receive, topic, keep))
            for topic, kind, keep in (
                ("labels", Image, self._labels.append),
                ("detections", Detection2DArray, self._detections.append),
                ("camera_info", CameraInfo, self._into_scene(sensors.read_camera)),
                ("cloud", PointCloud2, self._into_scene(sensors.read_cloud)),
                ("depth", Image, self._into_scene(sensors.read_depth)),
            )
        }
        steady_timer(self, 1.0, self._say_what_is_missing)

    def _subscribe_to_transforms(self) -> None:
        latched = QoSProfile(depth=_TF_DEPTH, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        # Converted bags often replay /tf_static as volatile, which a latched subscriber misses.
        for topic, qos in (("/tf", _TF_DEPTH), ("/tf_static", _TF_DEPTH), ("/tf_static", latched)):
            self.create_subscription(TFMessage, topic, partial(self._on_tf, topic != "/tf"), qos)

    def _on_tf(self, static: bool, message: TFMessage) -> None:
        for transform in sensors.read_transforms(message, static):
            self._scene.add(transform)

    def _on_label_info(self, message: LabelInfo) -> None:
        names = {entry.class_id: entry.class_name for entry in message.class_map}
        self._classes = [names.get(label, "") for label in range(VOID + 1)]

    def _into_scene(self, read: Callable[[Any], sensors.Geometry]) -> Callable[[Any], None]:
        return lambda message: self._scene.add(read(message))

    def _receive(self, topic: str, keep: Callable[[Any], None], message: Any) -> None:
        self._heard[topic] = time.monotonic()
        try:
            keep(message)
        except PdfnetError as error:
            self._throttle.warn(topic, f"{self.resolve_topic_name(topic)}: {error}")
        for labels, detections in self._ready():
            try:
                self._place(labels, detections)
            except PdfnetError as error:
                self._throttle.warn(str(error)[:12], f"no 3D positions: {error}")

    def _ready(self) -> Iterable[tuple[Image, Detection2DArray]]:
        """Yield the frames whose scan is in, and those that have waited too long for it."""
        for detections in list(self._detections):
            labels = next((m for m in self._labels if m.header == detections.header), None)
            if labels is None:
                continue
            stamp_ns, max_offset = (
                read_header(labels.header).stamp_ns,
                self._settings.values.max_offset,
            )
            overdue = len(self._detections) > MAX_WAITING_FRAMES
            if not (overdue or self._scene.is_settled(stamp_ns, max_offset)):
                continue
            # Whatever is older will never be wanted: its partner was lost, or time jumped back.
            for waiting, found in ((self._labels, labels), (self._detections, detections)):
                while waiting.popleft() is not found:
                    pass
            yield labels, detections

    def _place(self, image: Image, detections: Detection2DArray) -> None:
        if not self._classes:
            raise PdfnetError(
                "no label_info has arrived; run this node in segment_node's namespace"
            )
        labels, settings = message_rows(image, "u1", 1)[..., 0], self._settings.values
        sighting = self._scene.sight(read_header(image.header), labels.shape, settings.max_offset)
        found = read_detections(detections)
        landmarks = locate(
            found, labels, self._classes, sighting, settings.min_points, settings.max_range
        )
        self._landmarks.publish(build.landmarks(image.header, landmarks))
        if self._markers.get_subscription_count():
            self._markers.publish(geometry_messages.markers(image.header, landmarks))
        if self._points.get_subscription_count():
            self._points.publish(self._labelled_points(image.header, labels, sighting))

    def _labelled_points(self, header: Any, labels: Pixels, sighting: PointsInView) -> PointCloud2:
        colors = np.array([color_for(name) for name in self._classes]) @ [1 << 16, 1 << 8, 1]
        own = labels[sighting.rows, sighting.columns]
        return geometry_messages.cloud(header, sighting.points, np.stack([colors[own], own]))

    def _say_what_is_missing(self) -> None:
        wanted_depth = self._inputs["depth"].topic != self.resolve_topic_name(
            "depth", only_expand=True
        )
        ranging = "depth" if wanted_depth or "depth" in self._heard else "cloud"
        for topic in ("labels", "detections", "camera_info", ranging):
            silence = time.monotonic() - self._heard.get(topic, self._started)
            # A calibration holds however old it is.
            if silence > _SILENCE_SECONDS and not (topic == "camera_info" and topic in self._heard):
                self._throttle.warn(
                    f"no {topic}", f"no {topic}: {self._inputs[topic].why_silent()}"
                )


def main(stopping: Stopping) -> None:
    with ros():
        node = LocateNode()
        spin(node, stopping)
        node.destroy_node()
