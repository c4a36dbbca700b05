"""A frame to labels and tracked detections. The node and `pdfnet segment` share it."""

import logging
import time
from dataclasses import dataclass

from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import LabelSet
from pdfnet_core.geometry.header import Header
from pdfnet_core.perception import draw
from pdfnet_core.perception.detect import (
    DEFAULT_CLASSES,
    DEFAULT_MIN_AREA,
    DEFAULT_MIN_SCORE,
    Detection,
    detect,
)
from pdfnet_core.perception.locator import Labelled
from pdfnet_core.perception.streams import Streams
from pdfnet_core.perception.track import Tracker
from pdfnet_core.segmenter import Segmenter
from pdfnet_core.settings import setting

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DetectionSettings:
    classes: tuple[str, ...] = setting(DEFAULT_CLASSES, "The classes to report as detections.")
    min_area: int = setting(DEFAULT_MIN_AREA, "A detection's least area, in the input's pixels.", 1)
    min_score: float = setting(DEFAULT_MIN_SCORE, "A detection's least mean confidence.", 0, 1)
    track: bool = setting(True, "Give detections lasting ids, and hold back one-frame flickers.")


@dataclass(frozen=True, eq=False)
class Result:
    rgb: Pixels
    labels: Pixels
    confidence: Pixels
    detections: list[Detection]
    classes: LabelSet
    seconds: float
    """How long the segmenter took."""

    def labelled(self, header: Header) -> Labelled:
        return Labelled(header, self.labels, self.classes.names, self.detections, self.rgb)

    def color(self) -> Pixels:
        return draw.colorize(self.labels, self.classes)

    def overlay(self) -> Pixels:
        picture = draw.overlay(self.rgb, self.labels, self.classes)
        draw.add_boxes(picture, self.detections)
        return picture


class Pipeline:
    """To change settings in mid-drive and keep the ids, hand the tracker on to a new pipeline."""

    def __init__(
        self,
        segmenter: Segmenter,
        settings: DetectionSettings,
        tracker: Tracker | Streams | None = None,
    ) -> None:
        self.segmenter, self._settings = segmenter, settings
        self.tracker = tracker if isinstance(tracker, Streams) else Streams(tracker or Tracker())
        names = segmenter.classes
        self.classes = LabelSet(names, segmenter.palette)
        self._wanted = {name: names.index(name) for name in settings.classes if name in names}
        if lacking := [repr(name) for name in settings.classes if name not in names]:
            _log.warning(
                "the model has no class %s, so none is detected; set classes to some of: %s",
                " or ".join(lacking),
                ", ".join(names),
            )

    def __call__(self, rgb: Pixels, stamp_ns: int, frame_id: str = "") -> Result:
        started, settings = time.monotonic(), self._settings
        found = self.segmenter(rgb)
        seconds = time.monotonic() - started
        detections = detect(
            found.labels, found.confidence, self._wanted, settings.min_area, settings.min_score
        )
        if settings.track:
            detections = self.tracker.update(
                detections, Header(stamp_ns, frame_id), found.labels.shape
            )
        return Result(rgb, found.labels, found.confidence, detections, self.classes, seconds)
