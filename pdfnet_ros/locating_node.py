"""What locate_node and map_node have in common: a feed, a spatial pipeline and a diagnosis."""

import time
from collections.abc import Hashable, Iterable
from dataclasses import fields
from typing import Any, TypeVar

from diagnostic_msgs.msg import DiagnosticStatus

from pdfnet_core.frame import Frame
from pdfnet_core.geometry import Geometry
from pdfnet_core.locating.settings import LocateSettings
from pdfnet_core.pipeline import SpatialPipeline
from pdfnet_ros.feed import Feed
from pdfnet_ros.health import Health, timing_of
from pdfnet_ros.managed_node import ManagedNode
from pdfnet_ros.settings import LocateNodeSettings

T = TypeVar("T", bound=LocateNodeSettings)
_PAUSE_SECONDS = 1.0
_DECIDE_LOCATING = [own.name for own in fields(LocateSettings) if own.name != "target_frame"]


class LocatingNode(ManagedNode[T]):
    """In one process, two nodes with the same locating settings are handed the same frame.

    The pipeline that is ready first locates it, and the other uses that result. Each node keeps its
    own pipeline, so neither waits for a transform that only the other needs.
    """

    def make_pipeline(self) -> SpatialPipeline:
        return SpatialPipeline(self.settings)

    def use(self, frame: Frame) -> str:
        """Do the node's work on a frame. Return why that failed, or an empty string."""
        raise NotImplementedError

    def diagnostic_values(self) -> dict[str, Any]:
        return {}

    def warning(self) -> str:
        """Return what is wrong even while the frames go well, and the fix."""
        return self._pipeline.scene.transforms.loop

    @property
    def locating(self) -> Hashable:
        values = (getattr(self.settings, name) for name in _DECIDE_LOCATING)
        return self._pipeline.uses_scans, *values

    def start(self) -> None:
        self._pipeline, self._health = self.make_pipeline(), Health()
        self._last_frame = time.monotonic()
        self.feed = Feed.join(self, self, self.settings.pose_frame)

    def stop(self) -> None:
        self.feed.leave(self)

    def take(self, item: Geometry | Frame) -> None:
        if isinstance(item, Frame):
            self._health.count("received")
            self._last_frame = time.monotonic()
        self._pipeline.settings = self.settings
        self._finish(self._pipeline.add(item))

    def flush(self) -> None:
        """Finish the frames that still wait for a message or for their geometry."""
        self.feed.flush()
        self._finish(self._pipeline.flush())

    def tick(self) -> None:
        if time.monotonic() > self._last_frame + _PAUSE_SECONDS:
            self.flush()
        missing = self.feed.missing(self._pipeline.uses_scans)
        for topic, reason in missing.items():
            self.throttle.warn(f"no {topic}", f"no {topic}: {reason}")
        report = self._health.report(0, lambda: next(iter(missing.values()), "no frame has come"))
        unused = ("inference_ms", "dropped", "fault")
        values = {key: value for key, value in report.values.items() if key not in unused}
        level, message = report.level, report.message
        if warning := self.warning():
            message = warning if level == DiagnosticStatus.OK else f"{message}; {warning}"
            level = max(level, DiagnosticStatus.WARN)
        self.diagnose(level, message, values | self.diagnostic_values())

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
