"""A box and a score for each connected region of a class."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from pdfnet_core.arrays import Pixels

DEFAULT_CLASSES = ("pole", "traffic sign", "traffic light")
DEFAULT_MIN_AREA = 60
DEFAULT_MIN_SCORE = 0.6
MAX_DETECTIONS = 256


@dataclass(frozen=True)
class Detection:
    name: str
    score: float
    """The region's mean confidence, from 0 to 1."""
    box: tuple[int, int, int, int]
    """Left, top, width and height, in the frame's pixels."""
    id: str = ""
    """The same from frame to frame, once tracked."""

    @property
    def center(self) -> tuple[float, float]:
        left, top, width, height = self.box
        return left + width / 2, top + height / 2


def detect(
    labels: Pixels, confidence: Pixels, wanted: Mapping[str, int], min_area: int, min_score: float
) -> list[Detection]:
    """Return the regions of the `wanted` labels, best first. Pixels join at corners too."""
    detections = []
    for name, label in wanted.items():
        mask = (labels == label).view(np.uint8)
        # Tracing outlines touches far fewer pixels than labelling components does.
        for outline in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            left, top, width, height = cv2.boundingRect(outline)
            if width * height < min_area:
                continue
            window = slice(top, top + height), slice(left, left + width)
            region = np.zeros((height, width), np.uint8)
            cv2.drawContours(region, [outline], 0, [1], cv2.FILLED, offset=(-left, -top))
            region &= mask[window]
            score = cv2.mean(confidence[window], region)[0] / 255
            if cv2.countNonZero(region) >= min_area and score >= min_score:
                detections.append(Detection(name, score, (left, top, width, height)))
    return sorted(detections, key=lambda detection: -detection.score)[:MAX_DETECTIONS]
