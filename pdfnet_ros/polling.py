"""Polls that share a timer, since each time rclpy wakes up costs it a millisecond."""

from collections.abc import Callable

from rclpy.node import Node

from pdfnet_ros.runtime import steady_timer


class Poll:
    """Calls back periodically, together with the node's other polls of the same period."""

    def __init__(self, node: Node, seconds: float, callback: Callable[[], None]) -> None:
        self._node, self.callback = node, callback
        self._join(seconds)

    def set_period(self, seconds: float) -> None:
        if seconds != self._seconds:
            self.close()
            self._join(seconds)

    def close(self) -> None:
        shared = _timers[self._node, self._seconds]
        shared.polls.remove(self)
        if not shared.polls:
            self._node.destroy_timer(_timers.pop((self._node, self._seconds)).timer)

    def _join(self, seconds: float) -> None:
        self._seconds = seconds
        if (self._node, seconds) not in _timers:
            _timers[self._node, seconds] = _SharedTimer(self._node, seconds)
        _timers[self._node, seconds].polls.append(self)


class _SharedTimer:
    def __init__(self, node: Node, seconds: float) -> None:
        self.polls: list[Poll] = []
        self.timer = steady_timer(node, seconds, self._tick)

    def _tick(self) -> None:
        for poll in list(self.polls):
            if poll in self.polls:  # An earlier callback may have closed it.
                poll.callback()


_timers: dict[tuple[Node, float], _SharedTimer] = {}
