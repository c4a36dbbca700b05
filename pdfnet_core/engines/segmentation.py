"""What every engine returns."""

from typing import NamedTuple

from pdfnet_core.arrays import Pixels
from pdfnet_core.box_maps import BoxMaps


class Segmentation(NamedTuple):
    """The result for one frame, at the frame's size."""

    labels: Pixels
    """uint8 HxW: an index into `Segmenter.classes`."""
    confidence: Pixels
    """uint8 HxW: 255 times the winning probability."""
    box_maps: BoxMaps | None = None
    """From a model that has learnt boxes."""
