"""Finding a camera's CameraInfo, when nothing publishes it where the node listens."""

import logging
from collections.abc import Callable
from functools import partial

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo

from pdfnet_core.messages.calibration_topics import info_by_frame, info_by_name
from pdfnet_core.messages.topic_types import CAMERA_INFO
from pdfnet_ros.subscription import MatchingSubscription, published_topics

_log = logging.getLogger(__name__)


class CameraSearch:
    """Listens to the candidates, and hands on the messages of the one that fits."""

    def __init__(self, node: Node, callback: Callable[[CameraInfo], None]) -> None:
        self._node, self._callback = node, callback
        self._candidates: dict[str, MatchingSubscription] = {}
        self._latest: dict[str, CameraInfo] = {}
        self._chosen: str | None = None

    def look(self, image_topic: str, frame: str) -> None:
        """Choose a topic if one fits by now. Call it periodically; `image_topic` may be empty."""
        if self._chosen:
            return
        topics = [name for name, kind in published_topics(self._node) if kind == CAMERA_INFO]
        named = info_by_name(image_topic, topics) if image_topic else None
        new = [name for name in ([named] if named else topics) if name not in self._candidates]
        for name in new:
            self._candidates[name] = MatchingSubscription(
                self._node, name, [CameraInfo], partial(self._receive, name), may_latch=True
            )
        frames = {name: message.header.frame_id for name, message in self._latest.items()}
        # New candidates have until the next look to be heard.
        if chosen := named or (None if new else info_by_frame(image_topic, frame, frames)):
            self._choose(chosen)

    def close(self) -> None:
        while self._candidates:
            self._candidates.popitem()[1].close()
        self._latest, self._chosen = {}, None

    def _choose(self, topic: str) -> None:
        _log.info("the calibration is taken from %s", topic)
        self._chosen = topic
        for name in self._candidates.keys() - {topic}:
            self._candidates.pop(name).close()
        if topic in self._latest:
            self._callback(self._latest[topic])

    def _receive(self, topic: str, message: CameraInfo) -> None:
        self._latest[topic] = message
        if topic == self._chosen:
            self._callback(message)
