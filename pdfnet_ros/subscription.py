"""A subscription that takes its type and reliability from whoever publishes."""

import logging
import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from pdfnet_core.messages.topic_types import COMPRESSED
from pdfnet_ros.fastdds import loss_fix
from pdfnet_ros.messages import message_class
from pdfnet_ros.polling import Poll
from pdfnet_ros.runtime import Throttle

try:
    from rclpy.event_handler import SubscriptionEventCallbacks, UnsupportedEventTypeError
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks, UnsupportedEventTypeError

_log = logging.getLogger(__name__)
_SEARCH_SECONDS, _WATCH_SECONDS = 0.05, 0.5
_CONNECTING_SECONDS = 2.0
_LOSS_WINDOW = 30
_TOLERATED_LOSS = 0.1
_LOSS_REMINDER_SECONDS = 30.0


class MatchingSubscription:
    """Subscribes again whenever the topic's publisher has another type or reliability.

    A reliable subscriber hears nothing of a best-effort publisher, and a best-effort one loses
    large messages that a reliable publisher would have sent again.

    It begins with a guess, since a Discovery Server or ros1_bridge shows no publisher until there
    is a subscriber.

    A type that is given by its name is a driver's own. It is imported once somebody publishes it,
    and its messages are handed on as bytes. With `may_latch`, a latched message is fetched too.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        types: Sequence[type | str],
        callback: Callable[[Any], None],
        reliability: Callable[[], str] = lambda: "auto",
        depth: int = 5,
        may_latch: bool = False,
    ) -> None:
        self._depth, self._may_latch = depth, may_latch
        self._node, self._callback, self._reliability = node, callback, reliability
        self._name, self.topic = topic, node.resolve_topic_name(topic)
        self._types = {_type_name(kind): kind for kind in types}
        self._subscription: Any = None
        self._current: tuple[str, bool, bool] | None = None
        self._subscribed_at = 0.0
        self._has_seen_publisher = False
        self._arrived = self._lost = 0
        self._on_loss: Callable[[Any], None] | None = self._count_lost
        self._throttle = Throttle(_log, _LOSS_REMINDER_SECONDS)
        self._poll = Poll(node, _SEARCH_SECONDS, self._follow)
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
        if not any(_is_installed(p.topic_type) for p in usable):
            kind = usable[0].topic_type
            return (
                f"{self.topic} is of the type {kind}, which this node cannot import; "
                f"source the workspace that has {kind.partition('/')[0]} before starting it"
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

    def poll_slowly(self) -> None:
        """Look for a publisher less often."""
        self._poll.set_period(_WATCH_SECONDS)

    def close(self) -> None:
        self._poll.close()
        self._unsubscribe()

    def _is_published_by_another(self, topic: str) -> bool:
        """Say whether a node of another name publishes it, since our own results are no input."""
        publishers = self._node.get_publishers_info_by_topic(topic)
        return any(p.node_name != self._node.get_name() for p in publishers)

    def _follow(self) -> None:
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        offered = {p.topic_type for p in publishers}
        kind = next((name for name in self._types if name in offered and _is_installed(name)), None)
        if kind is None and self._has_seen_publisher:
            return
        usable = [p for p in publishers if p.topic_type == kind]
        reliable = all(map(_is_reliable, usable))
        latched = self._may_latch and bool(usable) and all(map(_is_latched, usable))
        if self._reliability() != "auto":
            reliable = self._reliability() == "reliable"
        wanted = kind or self._guess_type(), reliable, latched
        is_news = wanted != self._current or not self._has_seen_publisher
        if wanted != self._current and not self._subscribe(*wanted):
            self._poll.set_period(_SEARCH_SECONDS)
        elif kind and is_news:
            self._has_seen_publisher, self._subscribed_at = True, time.monotonic()
            self.poll_slowly()
            _log.info("reading %s (%s, %s)", self.topic, kind, _policy(reliable).name.lower())

    def _guess_type(self) -> str:
        is_compressed = self.topic.endswith(("/compressed", "/compressedDepth"))
        return (
            COMPRESSED if is_compressed and COMPRESSED in self._types else next(iter(self._types))
        )

    def _subscribe(self, kind: str, reliable: bool, latched: bool) -> bool:
        self._unsubscribe()
        durability = DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE
        qos = QoSProfile(depth=self._depth, reliability=_policy(reliable), durability=durability)
        # By default rclpy warns of each mismatch, which `_follow` is about to put right.
        events = SubscriptionEventCallbacks(
            message_lost=None if reliable else self._on_loss, use_default_callbacks=False
        )
        try:
            self._subscription = self._node.create_subscription(
                message_class(kind),
                self._name,
                self._receive,
                qos,
                event_callbacks=events,
                raw=isinstance(self._types[kind], str),
            )
        except UnsupportedEventTypeError:
            self._on_loss = None
            return False
        except RuntimeError:
            # The executor holds the old one until it next waits, and with it the topic's old type.
            return False
        self._current = kind, reliable, latched
        return True

    def _receive(self, message: Any) -> None:
        self._arrived += 1
        self._callback(message)

    def _count_lost(self, event: Any) -> None:
        """Warn if too many were lost, once at least `_LOSS_WINDOW` messages have been sent."""
        self._lost += event.total_count_change
        if (sent := self._arrived + self._lost) < _LOSS_WINDOW:
            return
        if self._lost > _TOLERATED_LOSS * sent:
            self._throttle.warn(
                "loss",
                f"{self._lost} of {sent} best-effort messages on {self.topic} were lost on the "
                f"way; {loss_fix()} (docs/troubleshooting.md)",
            )
        self._arrived = self._lost = 0

    def _unsubscribe(self) -> None:
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        self._subscription = self._current = None


def published_topics(node: Node) -> list[tuple[str, str]]:
    """Return the name and the type of each topic that has a publisher."""
    names = [name for name, _ in node.get_topic_names_and_types()]
    return sorted({(n, p.topic_type) for n in names for p in node.get_publishers_info_by_topic(n)})


def _type_name(kind: type | str) -> str:
    return kind if isinstance(kind, str) else f"{kind.__module__.split('.')[0]}/msg/{kind.__name__}"


@cache
def _is_installed(kind: str) -> bool:
    try:
        message_class(kind)
    except (ImportError, AttributeError):
        return False
    return True


def _policy(reliable: bool) -> Any:
    return ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT


def _is_reliable(publisher: Any) -> bool:
    return bool(publisher.qos_profile.reliability == ReliabilityPolicy.RELIABLE)


def _is_latched(publisher: Any) -> bool:
    return bool(publisher.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL)
