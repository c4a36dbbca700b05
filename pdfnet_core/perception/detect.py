"""A detection, and the plainest way to find some: one for each connected region of a class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.perception.regions import connected_regions

DEFAULT_CLASSES = ("pole", "traffic sign", "traffic light")
DEFAULT_MIN_AREA = 60
DEFAULT_MIN_SCORE = 0.6
MAX_DETECTIONS = 256


@dataclass(frozen=True)
class Detection:
    name: str
    score: float
    """The chance that it is real; from `detect`, the region's mean confidence."""
    box: tuple[int, int, int, int]
    """Left, top, width and height, in the frame's pixels."""
    id: str = ""
    """The same from frame to frame, once tracked."""
    state: str | None = None
    """A light's colour: red, yellow or green. None when unsure, and for other classes."""
    mask: Array | None = field(default=None, compare=False, repr=False)
    """bool, of the box's height and width: the object's own pixels, where they are known."""

    @property
    def center(self) -> tuple[float, float]:
        left, top, width, height = self.box
        return left + width / 2, top + height / 2

    @property
    def window(self) -> tuple[slice, slice]:
        """The box, as an index into a picture."""
        left, top, width, height = self.box
        return slice(top, top + height), slice(left, left + width)


def paint_instances(detections: Sequence[Detection], shape: tuple[int, ...]) -> Array:
    """Return a uint16 image: each detection's index plus 1 on its own pixels, and 0 elsewhere."""
    instances = np.zeros(shape[:2], np.uint16)
    for number, detection in enumerate(detections, 1):
        if detection.mask is not None:
            instances[detection.window][detection.mask] = number
    return instances


def detect(
    labels: Pixels, confidence: Pixels, wanted: Mapping[str, int], min_area: int, min_score: float
) -> list[Detection]:
    """Return the regions of the `wanted` labels, best first. Pixels join at corners too."""
    detections = [
        Detection(name, score, region.box, mask=region.mask.view(bool))
        for name, label in wanted.items()
        for region in connected_regions(labels == label, min_area)
        if (score := region.mean_of(confidence) / 255) >= min_score
    ]
    return sorted(detections, key=lambda detection: -detection.score)[:MAX_DETECTIONS]
