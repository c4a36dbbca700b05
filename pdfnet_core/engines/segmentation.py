"""What an engine is, and what it returns."""

from typing import NamedTuple, Protocol

from pdfnet_core.arrays import Pixels
from pdfnet_core.box_maps import BoxHead, BoxMaps


class Segmentation(NamedTuple):
    """The result for one frame, at the frame's size."""

    labels: Pixels
    """uint8 HxW: an index into `Segmenter.classes`."""
    confidence: Pixels
    """uint8 HxW: 255 times the winning probability."""
    box_maps: BoxMaps | None = None
    """From a model that has learnt boxes."""


class Engine(Protocol):
    on_gpu: bool
    box_head: BoxHead | None

    @property
    def description(self) -> str:
        """The engine and device in use, for people to read."""

    def __call__(self, rgb: Pixels) -> Segmentation:
        """Run the model on a contiguous frame of at least 16x16."""
