"""Detections from Python, without ROS or torch."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pdfnet_core.arrays import Pixels
from pdfnet_core.detection.detection import Detection
from pdfnet_core.detection.settings import DetectionSettings
from pdfnet_core.drawing.overlay import draw_overlay
from pdfnet_core.frame import Frame
from pdfnet_core.geometry.header import DEFAULT_RATE, SECOND, Header
from pdfnet_core.pipeline import ImagePipeline
from pdfnet_core.segmenter import Segmenter, checked_rgb
from pdfnet_core.settings import convert


@dataclass(frozen=True, eq=False)
class Result:
    """What a `Detector` has found in one frame."""

    labels: Pixels
    """uint8 of the frame's height and width: an index into the detector's `classes`."""
    confidence: Pixels
    """uint8 of the same shape: 255 times the probability of each pixel's label."""
    detections: Sequence[Detection]
    _frame: Frame = field(repr=False)

    def overlay(self) -> Pixels:
        """Return the RGB frame with its labels and detections drawn on it."""
        return draw_overlay(self._frame)


class Detector:
    """Finds objects in a camera's frames, as segment_node does.

    The named arguments are `Segmenter`'s. The others are segment_node's detection parameters:
    `classes`, `min_chance`, `min_area`, `min_score`, `track`, `ignore_mask` and `reader`.
    It tracks objects from call to call, so give each camera and each thread a detector of its own.
    """

    def __init__(
        self,
        model: str | Path = "default",
        engine: str = "auto",
        threads: int | None = None,
        *,
        device: str = "auto",
        max_pixels: int | None = None,
        precision: str = "auto",
        **parameters: Any,
    ) -> None:
        plain = {key: str(own) if isinstance(own, Path) else own for key, own in parameters.items()}
        settings = convert(DetectionSettings, plain)
        segmenter = Segmenter(
            model, engine, threads, device=device, max_pixels=max_pixels, precision=precision
        )
        self.classes, self.palette = segmenter.classes, segmenter.palette
        self._pipeline, self._calls = ImagePipeline(segmenter, settings), itertools.count()

    @property
    def engine(self) -> str:
        """The engine and device in use, for people to read."""
        return self._pipeline.segmenter.engine

    def __call__(self, rgb: Pixels, seconds: float | None = None) -> Result:
        """Take a uint8 RGB array of HxWx3, and its time. Without one, frames are 0.1 s apart."""
        seconds = next(self._calls) / DEFAULT_RATE if seconds is None else seconds
        # A copy, since a caller may draw on its array or capture into it again.
        frame = self._pipeline(Frame(Header(round(seconds * SECOND), ""), checked_rgb(rgb).copy()))
        return Result(frame.labels, frame.confidence, frame.detections, frame)
