"""A subscription that takes its type and reliability from whoever publishes."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy

from pdfnet_ros.runtime import steady_timer

_log = logging.getLogger(__name__)
_SEARCH_SECONDS, _WATCH_SECONDS = 0.05, 0.5
_CONNECTING_SECONDS = 2.0


class MatchingSubscription:
    """A reliable subscriber hears nothing of a best-effort publisher, and a best-effort one loses
    large messages that a reliable publisher would have sent again.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        types: Sequence[type],
        callback: Callable[[Any], None],
        reliability: Callable[[], str] = lambda: "auto",
    ) -> None:
        self._node, self._callback, self._reliability = node, callback, reliability
        self._name, self.topic = topic, node.resolve_topic_name(topic)
        self._types = {f"{t.__module__.split('.')[0]}/msg/{t.__name__}": t for t in types}
        self._subscription: Any = None
        self._current: tuple[str, bool] | None = None
        self._subscribed_at = 0.0
        self._timer = steady_timer(node, _SEARCH_SECONDS, self._follow)
        self._follow()

    @property
    def is_connecting(self) -> bool:
        return time.monotonic() < self._subscribed_at + _CONNECTING_SECONDS

    def why_silent(self) -> str:
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        if not publishers:
            others = [
                name
                for name, types in sorted(self._node.get_topic_names_and_types())
                if self._types.keys() & set(types) and self._is_published_by_another(name)
            ]
            fix = f"choose one of: {', '.join(others)}" if others else "nor any topic of its type"
            return f"nothing publishes {self.topic}; {fix}"
        if not (usable := [p for p in publishers if p.topic_type in self._types]):
            return (
                f"{self.topic} is of the wrong type, {publishers[0].topic_type}; "
                f"choose a topic of {' or '.join(self._types)}"
            )
        if self._reliability() == "reliable" and not all(map(_is_reliable, usable)):
            return (
                f"incompatible QoS on {self.topic}: its publisher is best effort; "
                "set the parameter reliability to auto"
            )
        return (
            f"{self.topic} has a publisher, but nothing arrives; check that it is sending, "
            "and that large messages get through (docs/troubleshooting.md)"
        )

    def close(self) -> None:
        self._node.destroy_timer(self._timer)
        self._unsubscribe()

    def _is_published_by_another(self, topic: str) -> bool:
        """Our own results are no camera, and nor are those of our twin on a second one."""
        publishers = self._node.get_publishers_info_by_topic(topic)
        return any(p.node_name != self._node.get_name() for p in publishers)

    def _follow(self) -> None:
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        offered = {p.topic_type for p in publishers}
        if (kind := next((name for name in self._types if name in offered), None)) is None:
            return
        reliable = all(_is_reliable(p) for p in publishers if p.topic_type == kind)
        if self._reliability() != "auto":
            reliable = self._reliability() == "reliable"
        if (kind, reliable) == self._current:
            return
        self._unsubscribe()
        policy = ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT
        qos = QoSProfile(depth=5, reliability=policy)
        try:
            self._subscription = self._node.create_subscription(
                self._types[kind], self._name, self._callback, qos
            )
        except RuntimeError:
            # The executor holds the old one until it next waits, and with it the topic's old type.
            self._timer.timer_period_ns = int(_SEARCH_SECONDS * 1e9)
            return
        self._current, self._subscribed_at = (kind, reliable), time.monotonic()
        self._timer.timer_period_ns = int(_WATCH_SECONDS * 1e9)
        _log.info("reading %s (%s, %s)", self.topic, kind, policy.name.lower())

    def _unsubscribe(self) -> None:
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        self._subscription = self._current = None


def _is_reliable(publisher: Any) -> bool:
    return bool(publisher.qos_profile.reliability == ReliabilityPolicy.RELIABLE)
