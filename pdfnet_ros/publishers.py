"""The nodes' publishers."""

from collections.abc import Mapping
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray, LabelInfo

from pdfnet_core.arrays import Pixels
from pdfnet_core.frame import Frame
from pdfnet_core.geometry.header import Header
from pdfnet_core.messages.topics import Topics, costmap_topics, result_topics
from pdfnet_ros.messages import LATCHED, RESULTS, build

try:
    from rclpy.event_handler import PublisherEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import PublisherEventCallbacks

# Each handler of events slows every wait of rclpy's executor. A subscriber that does not match
# gives its own warning.
_NO_EVENTS = PublisherEventCallbacks(use_default_callbacks=False)
_IMAGES = ("labels", "usable_labels", "instances", "ignored", "confidence", "overlay", "color")


class Publishers:
    """A topic that is not named in `always` is built only while it has a subscriber."""

    def __init__(
        self, node: Node, kinds: Mapping[str, type], always: tuple[str, ...], qos: Any = RESULTS
    ) -> None:
        self._node, self._always = node, always
        self._all = {
            topic: node.create_publisher(kind, topic, qos, event_callbacks=_NO_EVENTS)
            for topic, kind in kinds.items()
        }

    def publish(self, topics: Topics) -> None:
        for topic, make in topics.items():
            if topic in self._always or self._all[topic].get_subscription_count():
                self._all[topic].publish(make())

    def close(self) -> None:
        for publisher in self._all.values():
            self._node.destroy_publisher(publisher)


class SegmentPublishers:
    def __init__(self, node: Node) -> None:
        kinds = {**dict.fromkeys(_IMAGES, Image), "detections": Detection2DArray}
        self._results = Publishers(node, kinds, ("labels", "detections"))
        self._classes = Publishers(node, {"label_info": LabelInfo}, ("label_info",), LATCHED)
        self._announced: tuple[tuple[str, ...], str] | None = None
        self._last_rgb: Pixels | None = None

    def announce(self, names: tuple[str, ...], header: Any = None) -> None:
        """Publish label_info if the classes, or the camera's frame, are new."""
        header = header or build.header(Header(0, ""))
        if self._announced != (names, header.frame_id):
            self._announced = names, header.frame_id
            self._classes.publish({"label_info": lambda: build.label_info(header, names)})

    def publish(self, frame: Frame) -> None:
        header = build.header(frame.header)
        self.announce(tuple(frame.classes), header)
        last_rgb, self._last_rgb = self._last_rgb, frame.rgb
        self._results.publish(result_topics(build, header, frame))
        self._results.publish(costmap_topics(build, header, frame, last_rgb))

    def close(self) -> None:
        self._results.close()
        self._classes.close()
