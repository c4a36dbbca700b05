"""Rates, drops and latency, and the verdict that /diagnostics gives on them."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from statistics import fmean
from typing import NamedTuple

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.clock import Clock

from pdfnet_core.frame import Frame
from pdfnet_core.geometry.header import SECOND

_WINDOW_SECONDS = 3.0
_SILENCE_SECONDS = _FAILURE_SECONDS = 2.0
_BEHIND_SHARE = 0.1


class Timing(NamedTuple):
    """In seconds."""

    inference: float
    latency: float
    """From the frame's arrival to its results' publication."""
    age: float
    """From the frame's stamp to its results' publication, on the node's clock."""


def timing_of(frame: Frame, clock: Clock) -> Timing:
    """Return the timing of a frame whose results have just been published."""
    latency_ns = time.monotonic_ns() - frame.received_ns
    age_ns = clock.now().nanoseconds - frame.header.stamp_ns
    return Timing(frame.engine_seconds, latency_ns / SECOND, age_ns / SECOND)


class Report(NamedTuple):
    level: bytes
    message: str
    values: dict[str, float]
    is_silent: bool


class Health:
    """Events are `received`, `dropped`, `bad`, `fault` and `published`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._totals: Counter[str] = Counter()
        self._recent: deque[tuple[float, str, Timing | None]] = deque()
        self._last_input = time.monotonic()
        self._problem = ""
        self._failure = "", 0.0

    def count(self, event: str, timing: Timing | None = None, problem: str = "") -> None:
        with self._lock:
            self._totals[event] += 1
            self._recent.append((time.monotonic(), event, timing))
            self._problem = problem or self._problem
            if event == "received":
                self._last_input = time.monotonic()

    def fail(self, message: str) -> None:
        """Report an error for the next two seconds, even though frames are published."""
        self._failure = message, time.monotonic() + _FAILURE_SECONDS

    def report(self, max_rate: float, why_silent: Callable[[], str]) -> Report:
        now = time.monotonic()
        with self._lock:
            while self._recent and self._recent[0][0] < now - _WINDOW_SECONDS:
                self._recent.popleft()
            recent = list(self._recent)
        seen = Counter(event for _, event, _ in recent)
        timings = [timing for *_, timing in recent if timing] or [Timing(0, 0, 0)]
        mean = Timing(*map(fmean, zip(*timings, strict=True)))
        values = {
            "input_hz": _rate([at for at, event, _ in recent if event == "received"]),
            "output_hz": _rate([at for at, event, _ in recent if event == "published"]),
            **{f"{name}_ms": 1000 * seconds for name, seconds in mean._asdict().items()},
            **{e: self._totals[e] for e in ("received", "published", "dropped", "bad", "fault")},
        }
        if now - self._last_input > _SILENCE_SECONDS:
            return Report(DiagnosticStatus.WARN, f"no input: {why_silent()}", values, True)
        if now < self._failure[1] and not seen["fault"]:
            return Report(DiagnosticStatus.ERROR, self._failure[0], values, False)
        if seen["fault"] or seen["bad"]:
            unharmed = seen["published"] and not seen["fault"]
            level = DiagnosticStatus.WARN if unharmed else DiagnosticStatus.ERROR
            return Report(level, self._problem, values, False)
        held_back = max_rate > 0 and mean.inference * max_rate < 1
        if seen["dropped"] > _BEHIND_SHARE * seen["received"] and not held_back:
            message = "falling behind the camera; lower max_pixels, or use more threads or a GPU"
            return Report(DiagnosticStatus.WARN, message, values, False)
        return Report(DiagnosticStatus.OK, "running", values, False)


def _rate(times: list[float]) -> float:
    return (len(times) - 1) / (times[-1] - times[0]) if len(times) > 1 else 0.0
