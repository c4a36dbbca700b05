"""Starting and stopping ROS, timers, and sending our log to ROS's."""

import logging
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from pdfnet_core.errors import PdfnetError, one_line, run_command
from pdfnet_core.tuning import tune_for_frames

if TYPE_CHECKING:
    from rclpy.node import Node

Stopping = Callable[[], bool]

# Python runs signal handlers only between waits.
SIGNAL_POLL_SECONDS = 0.2
_REPEAT_SECONDS = 5.0


def run_executable(main: Callable[[], None]) -> int:
    tune_for_frames()
    return run_command(main)


@contextmanager
def ros(extra_arguments: Sequence[str] = ()) -> Iterator[None]:
    import rclpy
    from rclpy.exceptions import InvalidTopicNameException
    from rclpy.signals import SignalHandlerOptions

    try:
        arguments = [*sys.argv, *extra_arguments]
        rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise PdfnetError(f"ROS did not start ({one_line(error)}); check --ros-args") from error
    try:
        yield
    except InvalidTopicNameException as error:
        raise PdfnetError(one_line(error)) from error
    finally:
        rclpy.try_shutdown()


def is_remapped(node: "Node", topic: str) -> bool:
    return bool(node.resolve_topic_name(topic) != node.resolve_topic_name(topic, only_expand=True))


def steady_timer(node: "Node", seconds: float, callback: Callable[[], None]) -> Any:
    """Return a timer that ticks whether simulated time stands, runs or jumps."""
    from rclpy.clock import Clock, ClockType

    return node.create_timer(seconds, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


class Throttle:
    """Logs a warning about each subject at most once in `seconds`."""

    def __init__(self, log: logging.Logger, seconds: float = _REPEAT_SECONDS) -> None:
        self._log, self._seconds = log, seconds
        self._quiet_until: dict[str, float] = {}

    def warn(self, subject: str, message: str) -> None:
        if time.monotonic() >= self._quiet_until.get(subject, 0):
            self._quiet_until[subject] = time.monotonic() + self._seconds
            self._log.warning("%s", message)


class _RosHandler(logging.Handler):
    def __init__(self, node: "Node") -> None:
        super().__init__()
        self._logger = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy ties a severity to each line of source, so they cannot share a call.
        if record.levelno >= logging.ERROR:
            self._logger.error(self.format(record))
        elif record.levelno >= logging.WARNING:
            self._logger.warning(self.format(record))
        else:
            self._logger.info(self.format(record))


def log_through(node: "Node", *names: str) -> None:
    """Send these Python loggers to the node's. A process's first node also gets all our others."""
    for name in ("pdfnet_core", "pdfnet_ros", *names):
        log = logging.getLogger(name)
        if not log.handlers:
            log.handlers, log.propagate = [_RosHandler(node)], False
            log.setLevel(logging.INFO)
