"""What users can set about detections, as parameters, flags and arguments alike."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from pdfnet_core.classes import among
from pdfnet_core.detection.detection import DEFAULT_CLASSES
from pdfnet_core.detection.objects import DEFAULT_MIN_CHANCE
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
    reader: str = setting("reader", "The reader of signs and lights: the shipped one, or a file.")

    def warn_of_lacking(self, detectable: Sequence[str]) -> None:
        """Log the `classes` that a model cannot detect."""
        if lacking := [repr(name) for name in self.classes if not among(name, detectable)]:
            _log.warning(
                "the model has no class %s, so none is detected; set classes to some of: %s",
                " or ".join(lacking),
                ", ".join(detectable),
            )
