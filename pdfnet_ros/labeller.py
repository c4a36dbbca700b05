"""segment_node's work on a frame, and its recovery when the engine fails.

While one frame is labelled, the last is published and the next is decoded.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from rclpy.clock import Clock

from pdfnet_core import PdfnetError, Segmenter
from pdfnet_core.classes import among
from pdfnet_core.errors import one_line, suggest
from pdfnet_core.frame import Frame
from pdfnet_core.geometry.header import SECOND
from pdfnet_core.messages.encodings import decode_message
from pdfnet_core.messages.sensors import read_header
from pdfnet_core.pipeline import ImagePipeline
from pdfnet_ros.health import Health, timing_of
from pdfnet_ros.publishers import SegmentPublishers
from pdfnet_ros.runtime import Throttle
from pdfnet_ros.settings import SegmentSettings
from pdfnet_ros.worker import JobThread

_log = logging.getLogger(__name__)
_FAULTS_IN_A_ROW = 3


class Labeller:
    def __init__(
        self, settings: SegmentSettings, outputs: SegmentPublishers, clock: Clock, topic: str
    ) -> None:
        self._settings, self._outputs, self._clock, self._topic = settings, outputs, clock, topic
        self.pipeline = ImagePipeline(_load(settings), settings)
        self.health = Health()
        self.failure: str | None = None
        """Why the engine has failed for good, if it has."""
        self._changing = threading.RLock()
        self._throttle = Throttle(_log)
        self._faults, self._inference_seconds = 0, 0.0
        self._labelling, self._publishing = JobThread(), JobThread()
        outputs.announce(self.pipeline.classes.names)

    def change(self, settings: SegmentSettings, reload: bool = False) -> None:
        """Use other settings from the next frame on. If this raises, the old ones stay."""
        with self._changing:
            reload |= settings.engine_choice != self._settings.engine_choice
            segmenter = _load(settings) if reload else self.pipeline.segmenter
            for name in settings.classes:
                if not among(name, segmenter.detectable + self._settings.classes):
                    raise PdfnetError(
                        f"the model has no class {name!r}; {suggest(name, segmenter.detectable)}"
                    )
            self.pipeline = ImagePipeline(segmenter, settings, self.pipeline.tracker)
            self._settings = settings

    def __call__(self, message: Any, arrived: float) -> None:
        """Decode a frame and hand it on. Return when it is time to decode the next one."""
        if self.failure:
            return
        with self._guarded():
            started = time.monotonic()
            frame = Frame(read_header(message.header), decode_message(message))
            frame.received_ns = round(arrived * SECOND)
            lead = self._inference_seconds - (time.monotonic() - started)
            self._labelling.submit(partial(self._label, frame))
            # The next frame is taken as late as possible, so that it is the newest.
            self._labelling.wait(lead)

    def finish(self, seconds: float) -> None:
        """Wait for the frames that are under way."""
        self._labelling.wait(seconds)
        self._publishing.wait(seconds)

    def close(self) -> None:
        self._labelling.close()
        self._publishing.close()

    def _label(self, frame: Frame) -> None:
        if self.failure:
            return
        with self._guarded():
            self.pipeline(frame)
            self._inference_seconds = frame.engine_seconds
            self._publishing.submit(partial(self._publish, frame))

    def _publish(self, frame: Frame) -> None:
        with self._guarded():
            self._outputs.publish(frame)
            self.health.count("published", timing_of(frame, self._clock))
            self._faults = 0
            if frame.blind:
                self.health.fail(frame.blind)
                self._throttle.warn("blind", frame.blind)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except PdfnetError as error:
            problem = f"skipping frames of {self._topic}: {error}"
            self.health.count("bad", problem=problem)
            self._throttle.warn("bad", problem)
        except Exception as error:
            self._recover(f"{type(error).__name__}: {one_line(error)}")

    def _recover(self, cause: str) -> None:
        self._faults += 1
        self.health.count("fault", problem=f"engine fault: {cause}")
        if self._faults >= _FAULTS_IN_A_ROW:
            self.failure = f"the engine failed {self._faults} times in a row ({cause})"
            return
        _log.error("engine fault (%s); starting the engine again", cause)
        try:
            # Read under the lock, or a change that is under way would be undone.
            with self._changing:
                self.change(self._settings, reload=True)
        except Exception as error:
            self.failure = f"the engine failed ({cause}) and did not restart ({one_line(error)})"


def _load(settings: SegmentSettings) -> Segmenter:
    return Segmenter(
        settings.model,
        settings.engine,
        settings.threads or None,
        device=settings.device,
        max_pixels=settings.max_pixels or None,
        precision=settings.precision,
    )
