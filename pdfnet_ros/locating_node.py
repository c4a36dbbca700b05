"""A node that feeds a locator from its subscriptions, and reports how that goes."""

import time
from collections.abc import Iterable
from typing import Any, TypeVar

from diagnostic_msgs.msg import DiagnosticStatus

from pdfnet_core.frame import Frame
from pdfnet_core.geometry import Geometry
from pdfnet_core.pipeline import SpatialPipeline
from pdfnet_ros.feed import Feed
from pdfnet_ros.health import Health, timing_of
from pdfnet_ros.managed_node import ManagedNode
from pdfnet_ros.settings import LocateNodeSettings

T = TypeVar("T", bound=LocateNodeSettings)
_PAUSE_SECONDS = 1.0


class LocatingNode(ManagedNode[T]):
    reads_fixes = False

    def make_pipeline(self) -> SpatialPipeline:
        return SpatialPipeline(self.settings)

    def use(self, frame: Frame) -> str:
        """Do the node's work on a frame. Return why it could not, if so."""
        raise NotImplementedError

    def figures(self) -> dict[str, Any]:
        """Return the node's own values for its diagnosis."""
        return {}

    def caution(self) -> str:
        """Return what is wrong even while the frames go well, and the fix."""
        return self._pipeline.scene.transforms.loop

    def flush(self) -> None:
        """Finish the frames that still wait for a part or for their geometry."""
        self._feed.flush()
        self._finish(self._pipeline.flush())

    def start(self) -> None:
        self._pipeline, self._health = self.make_pipeline(), Health()
        self._last_frame = time.monotonic()
        self._feed = Feed(
            self, self._take, self.throttle, self.reads_fixes, self.settings.pose_frame
        )

    def change(self, settings: T) -> None:
        """The locator is handed the settings with each item."""

    def stop(self) -> None:
        self._feed.close()

    def watch(self) -> None:
        if time.monotonic() > self._last_frame + _PAUSE_SECONDS:
            self.flush()
        missing = self._feed.missing(self._pipeline.uses_scans)
        for topic, reason in missing.items():
            self.throttle.warn(f"no {topic}", f"no {topic}: {reason}")
        report = self._health.report(0, lambda: next(iter(missing.values()), "no frame has come"))
        unused = ("inference_ms", "dropped", "fault")
        values = {key: value for key, value in report.values.items() if key not in unused}
        level, message = report.level, report.message
        if caution := self.caution():
            message = caution if level == DiagnosticStatus.OK else f"{message}; {caution}"
            level = max(level, DiagnosticStatus.WARN)
        self.diagnose(level, message, values | self.figures())

    def _take(self, item: Geometry | Frame) -> None:
        if isinstance(item, Frame):
            self._health.count("received")
            self._last_frame = time.monotonic()
            item.received_ns = time.monotonic_ns()
        self._pipeline.settings = self.settings
        self._finish(self._pipeline.add(item))

    def _finish(self, frames: Iterable[Frame]) -> None:
        for frame in frames:
            if frame.blind:
                self._health.fail(frame.blind)
                self.throttle.warn("blind", frame.blind)
            if problem := self.use(frame):
                self._health.count("bad", problem=problem)
                self.throttle.warn(problem[:28], problem)
            else:
                self._health.count("published", timing_of(frame, self.get_clock()))
