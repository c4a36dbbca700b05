"""Logging the published topics that could give a node an input that it lacks."""

import logging
from collections.abc import Mapping

from rclpy.node import Node

from pdfnet_core.messages import topic_types
from pdfnet_ros.subscription import published_topics

_log = logging.getLogger(__name__)
_INPUTS = ("cloud", "depth", "odometry", "fix")


class UnusedTopics:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._named: set[str] = set()

    def log(self, lacking: Mapping[str, int]) -> None:
        """Log each topic once. `lacking` has a log level for `ranges`, `poses` or `fixes`."""
        inputs = set(map(self._node.resolve_topic_name, _INPUTS))
        for topic, kind in published_topics(self._node):
            held = topic_types.content(topic, kind) or ""
            if held not in lacking or topic in self._named or topic.endswith("/labelled_points"):
                continue
            reason = topic_types.why_unreadable(kind)
            if not reason and topic not in inputs:
                reason = _remapping(topic, kind, held)
            if reason:
                self._named.add(topic)
                _log.log(lacking[held], "not using %s (%s): %s", topic, kind, reason)


def _remapping(topic: str, kind: str, held: str) -> str | None:
    if held == "poses":
        is_likely = topic_types.is_vehicle_pose(topic, kind)
        return f"if TF lacks the vehicle's pose, give odometry:={topic}" if is_likely else None
    name = "fix" if held == "fixes" else "cloud" if topic_types.is_cloud(kind) else "depth"
    return f"to use it, give {name}:={topic}"
