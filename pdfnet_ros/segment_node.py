"""The node that turns camera images into labels, overlays and detections."""

import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from sensor_msgs.msg import CompressedImage, Image

from pdfnet_core.errors import PdfnetError
from pdfnet_ros.health import Health, Report
from pdfnet_ros.labeller import Labeller
from pdfnet_ros.managed_node import ManagedNode
from pdfnet_ros.publishers import SegmentPublishers
from pdfnet_ros.settings import SegmentSettings
from pdfnet_ros.subscription import MatchingSubscription
from pdfnet_ros.worker import NewestFrameWorker

_STUCK_SECONDS = 60.0
_CLOSING_SECONDS = 4.0


class SegmentNode(ManagedNode[SegmentSettings]):
    def __init__(self) -> None:
        super().__init__("segment_node", SegmentSettings, "image")
        self._outputs: SegmentPublishers | None = None
        self._labeller: Labeller | None = None
        self._logged_at = time.monotonic()

    def load(self) -> None:
        # Publishers come first, so that subscribers connect while the model loads.
        self._outputs = SegmentPublishers(self)
        topic = self.resolve_topic_name("image")
        self._labeller = Labeller(self.settings, self._outputs, self.get_clock(), topic)

    def start(self) -> None:
        assert self._labeller
        health = self._labeller.health = Health()
        worker = self._worker = NewestFrameWorker(self._labeller, lambda: self.settings.max_rate)

        def receive(message: Any) -> None:
            health.count("received")
            if worker.offer(message):
                health.count("dropped")

        self._camera = MatchingSubscription(
            self, "image", (Image, CompressedImage), receive, lambda: self.settings.reliability
        )

    def change(self, settings: SegmentSettings) -> None:
        if self._labeller:
            self._labeller.change(settings)

    def stop(self) -> None:
        self._camera.close()
        self._worker.close(_CLOSING_SECONDS)
        if self._labeller:
            self._labeller.finish(_CLOSING_SECONDS)

    def unload(self) -> None:
        if self._labeller:
            self._labeller.close()
        if self._outputs:
            self._outputs.close()
        self._outputs = self._labeller = None

    def tick(self) -> None:
        assert self._labeller
        failure = self._labeller.failure
        if self._worker.is_stuck(_STUCK_SECONDS):
            failure = f"the engine has given no result for {_STUCK_SECONDS:.0f} s"
        if failure:
            self.diagnose(DiagnosticStatus.ERROR, failure, {})
            raise PdfnetError(f"{failure}; lower max_pixels, or choose another engine")
        report = self._labeller.health.report(self.settings.max_rate, self._camera.why_silent)
        running = {"engine": self._labeller.pipeline.segmenter.engine, "model": self.settings.model}
        self.diagnose(report.level, report.message, {**report.values, **running})
        if not self._camera.is_connecting:
            self._log_report(report, self.settings.log_period)

    def _log_report(self, report: Report, period: float) -> None:
        if report.is_silent:
            self.throttle.warn(report.message[:48], report.message)
        elif period and time.monotonic() >= self._logged_at + period:
            self._logged_at = time.monotonic()
            self.log.info(
                "%(input_hz).1f Hz in, %(output_hz).1f Hz out, latency %(latency_ms).0f ms, "
                "%(dropped)d of %(received)d frames dropped",
                report.values,
            )
