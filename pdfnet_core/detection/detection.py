"""A detection: one object in one frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pdfnet_core.arrays import Array

DEFAULT_CLASSES = ("pole", "traffic sign", "traffic light")
MAX_DETECTIONS = 256


@dataclass(frozen=True)
class Detection:
    name: str
    score: float
    """The calibrated score, which is the probability that the object is real."""
    box: tuple[int, int, int, int]
    """Left, top, width and height, in the frame's pixels."""
    id: str = ""
    """The same from frame to frame, once tracked."""
    state: str | None = None
    """A light's colour: red, yellow or green. None when unsure, and for other classes."""
    mask: Array | None = field(default=None, compare=False, repr=False)
    """bool, of the box's height and width: the object's own pixels, where they are known."""
    state_score: float | None = None
    """The chance that `state` is right."""
    kind: str | None = None
    """Which sign it is, such as `stop` or `speed limit 30`. None when unsure."""
    kind_score: float | None = None
    """The chance that `kind` is right."""
    kind_chances: Mapping[str, float] = field(default_factory=dict, compare=False, repr=False)
    """The chances that this frame alone gives to the likelier kinds, for a track's vote."""

    @property
    def title(self) -> str:
        """What people call it, such as `red traffic light`, `speed limit 30` or `pole`."""
        return self.kind or (f"{self.state} {self.name}" if self.state else self.name)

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
