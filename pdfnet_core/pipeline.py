"""The whole algorithm, which the nodes and `pdfnet segment` share.

`Pipeline` takes an image: segment, detect, track. `Survey` takes its result: locate, map.
"""

import logging
import time
from dataclasses import dataclass
from pathlib import Path

from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import LabelSet, among, class_table
from pdfnet_core.geometry import Geometry
from pdfnet_core.geometry.header import Header
from pdfnet_core.mapping.mapper import Mapper
from pdfnet_core.perception import draw
from pdfnet_core.perception.blindness import find_blindness
from pdfnet_core.perception.detect import DEFAULT_CLASSES, Detection
from pdfnet_core.perception.ego import without_ego
from pdfnet_core.perception.ignore import IgnoreMask
from pdfnet_core.perception.lamps import with_colors
from pdfnet_core.perception.locator import Labelled, Located, Locator
from pdfnet_core.perception.objects import DEFAULT_MIN_CHANCE, find_objects
from pdfnet_core.perception.streams import Streams
from pdfnet_core.perception.track import Tracker
from pdfnet_core.segmenter import Segmenter
from pdfnet_core.settings import setting

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DetectionSettings:
    classes: tuple[str, ...] = setting(DEFAULT_CLASSES, "The classes to report as detections.")
    min_area: int = setting(1, "A detection's least area, in the input's pixels.", 1)
    min_score: float = setting(0.0, "A detection's least mean confidence.", 0, 1)
    track: bool = setting(True, "Give detections lasting ids, and hold back one-frame flickers.")
    min_chance: float = setting(DEFAULT_MIN_CHANCE, "A detection's least score.", 0, 1)
    ignore_mask: str = setting(
        "", "A picture whose non-zero pixels give no detection and no ground."
    )


@dataclass(frozen=True, eq=False)
class Result:
    rgb: Pixels
    labels: Pixels
    confidence: Pixels
    detections: list[Detection]
    classes: LabelSet
    seconds: float
    """How long the segmenter took."""
    usable_labels: Pixels
    """`labels`, but void on the ego vehicle, under `ignore_mask`, and where the camera is blind."""
    blind: str = ""
    """Why the picture shows nothing, and the fix."""

    def labelled(self, header: Header) -> Labelled:
        return Labelled(header, self.usable_labels, self.classes.names, self.detections, self.rgb)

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
        mask = settings.ignore_mask
        self._ignore = IgnoreMask(Path(mask).expanduser()) if mask else None
        if lacking := [
            repr(name) for name in settings.classes if not among(name, segmenter.detectable)
        ]:
            _log.warning(
                "the model has no class %s, so none is detected; set classes to some of: %s",
                " or ".join(lacking),
                ", ".join(segmenter.detectable),
            )

    def __call__(self, rgb: Pixels, stamp_ns: int, frame_id: str = "") -> Result:
        started, settings = time.monotonic(), self._settings
        found = self.segmenter(rgb)
        seconds = time.monotonic() - started
        labels = without_ego(found)
        if self._ignore:
            labels = self._ignore(labels)
        least = settings.min_chance, settings.min_area, settings.min_score
        objects = find_objects(
            labels, found.confidence, self.classes.names, settings.classes, *least, found.box_maps
        )
        detections = with_colors(objects, rgb)
        if settings.track:
            detections = self.tracker.update(detections, Header(stamp_ns, frame_id), rgb)
        blindness = find_blindness(rgb)
        usable = (
            blindness.voided(labels, class_table(self.classes.names, ("sky",))),
            blindness.cause,
        )
        return Result(
            rgb, found.labels, found.confidence, detections, self.classes, seconds, *usable
        )


@dataclass(frozen=True)
class Survey:
    """Frames and geometry go in, in any order. A frame comes out once its geometry is in."""

    locator: Locator
    mapper: Mapper | None = None

    def add(self, item: Labelled | Geometry) -> list[Located]:
        return self._mapped(self.locator.add(item))

    def flush(self) -> list[Located]:
        return self._mapped(self.locator.flush())

    def _mapped(self, frames: list[Located]) -> list[Located]:
        for located in frames:
            if self.mapper:
                self.mapper.add(located)
        return frames
