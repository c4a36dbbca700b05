"""The lifecycle node that turns camera images into labels, overlays and detections."""

import logging
import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from sensor_msgs.msg import CompressedImage, Image

from pdfnet_core.errors import PdfnetError, one_line
from pdfnet_ros.health import Health, Report
from pdfnet_ros.labeller import Labeller
from pdfnet_ros.messages import RESULTS
from pdfnet_ros.outputs import Outputs
from pdfnet_ros.parameters import Parameters
from pdfnet_ros.runtime import Stopping, Throttle, log_through, ros, spin, steady_timer
from pdfnet_ros.settings import SegmentSettings
from pdfnet_ros.subscription import MatchingSubscription
from pdfnet_ros.worker import NewestFrameWorker

_log = logging.getLogger(__name__)
_STUCK_SECONDS = 60.0
_CLOSING_SECONDS = 4.0
_REMINDER_SECONDS = 15.0


class SegmentNode(LifecycleNode):
    def __init__(self) -> None:
        super().__init__("segment_node")
        log_through(self)
        self._outputs: Outputs | None = None
        self._labeller: Labeller | None = None
        self._running: tuple[MatchingSubscription, NewestFrameWorker] | None = None
        self._settings = Parameters(self, SegmentSettings, self._change, fixed=("autostart",))
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", RESULTS)
        self._throttle, self._logged_at = Throttle(_log, _REMINDER_SECONDS), time.monotonic()
        steady_timer(self, 1.0, self._watch)
        self._survive_invalid_transitions()
        if self._settings.values.autostart:
            # Outside the transition, which would swallow the reason for a failure.
            self._load()
            self.trigger_configure()
            self.trigger_activate()

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        try:
            self._load()
        except Exception as error:
            _log.error("%s", one_line(error))
            self.release()
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        assert self._labeller
        health = self._labeller.health = Health()
        worker = NewestFrameWorker(self._labeller, lambda: self._settings.values.max_rate)

        def receive(message: Any) -> None:
            health.count("received")
            if worker.offer(message):
                health.count("dropped")

        camera = MatchingSubscription(
            self,
            "image",
            (Image, CompressedImage),
            receive,
            lambda: self._settings.values.reliability,
        )
        self._running = camera, worker
        return TransitionCallbackReturn.SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._stop()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.release()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_error = on_cleanup

    def release(self) -> None:
        self._stop()
        if self._outputs:
            self._outputs.close()
        self._outputs = self._labeller = None

    def _load(self) -> None:
        # Publishers come first, so that subscribers connect while the model loads.
        self._outputs = self._outputs or Outputs(self)
        self._labeller = self._labeller or Labeller(
            self._settings.values, self._outputs, self.get_clock(), self.resolve_topic_name("image")
        )

    def _stop(self) -> None:
        if self._running:
            (camera, worker), self._running = self._running, None
            camera.close()
            worker.close(_CLOSING_SECONDS)

    def _change(self, settings: SegmentSettings) -> None:
        if self._labeller:
            self._labeller.change(settings)

    def _survive_invalid_transitions(self) -> None:
        """rclpy lets the request for a transition that the state lacks end the process."""
        service = self._service_change_state
        change_state = service.callback

        def guarded(request: Any, response: Any) -> Any:
            try:
                return change_state(request, response)
            except RuntimeError as error:
                _log.warning("transition refused: %s", one_line(error))
                response.success = False
                return response

        service.callback = guarded

    def _watch(self) -> None:
        if not (self._running and self._labeller):
            self._diagnose(DiagnosticStatus.OK, "not active", {})
            return
        (camera, worker), settings = self._running, self._settings.values
        failure = self._labeller.failure
        if worker.is_stuck(_STUCK_SECONDS):
            failure = f"the engine has given no result for {_STUCK_SECONDS:.0f} s"
        if failure:
            self._diagnose(DiagnosticStatus.ERROR, failure, {})
            raise PdfnetError(f"{failure}; lower max_pixels, or choose another engine")
        report = self._labeller.health.report(settings.max_rate, camera.why_silent)
        values = {key: str(round(value, 1)) for key, value in report.values.items()}
        engine = self._labeller.pipeline.segmenter.engine
        self._diagnose(
            report.level, report.message, values | {"engine": engine, "model": settings.model}
        )
        if not camera.is_connecting:
            self._log_report(report, settings.log_period)

    def _log_report(self, report: Report, period: float) -> None:
        if report.is_silent:
            self._throttle.warn(report.message[:48], report.message)
        elif period and time.monotonic() >= self._logged_at + period:
            self._logged_at = time.monotonic()
            _log.info(
                "%(input_hz).1f Hz in, %(output_hz).1f Hz out, latency %(latency_ms).0f ms, "
                "%(dropped)d of %(received)d frames dropped",
                report.values,
            )

    def _diagnose(self, level: bytes, message: str, values: dict[str, str]) -> None:
        status = DiagnosticStatus(
            level=level,
            name=self.get_fully_qualified_name(),
            message=message,
            hardware_id=self.resolve_topic_name("image"),
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
        array = DiagnosticArray(status=[status])
        array.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(array)


def main(stopping: Stopping) -> None:
    with ros():
        node = SegmentNode()
        try:
            spin(node, stopping)
        finally:
            node.release()
            node.destroy_node()
