"""Photographs paired with masks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import LabelSet
from pdfnet_core.datasets.masks import MaskCode
from pdfnet_core.errors import PdfnetError
from pdfnet_core.media.images import read_rgb

# The EXIF orientations that swap width and height, as the steps by which to walk the transpose.
_QUARTER_TURNS = {5: (1, 1), 6: (1, -1), 7: (-1, -1), 8: (-1, 1)}


@dataclass(frozen=True)
class Dataset:
    """One split of a data set."""

    name: str
    terms: str | None
    classes: LabelSet
    pairs: Sequence[tuple[Path, Path]]
    code: MaskCode
    size: tuple[int, int] | None = None
    """The width and height to which frames are resized."""

    def __len__(self) -> int:
        return len(self.pairs)

    def read(self, index: int) -> tuple[Pixels, Pixels]:
        """Return a frame and its labels, which index `classes` or are VOID."""
        image_path, mask_path = self.pairs[index]
        rgb = read_rgb(image_path)
        labels = _upright(self.code.read(mask_path), image_path, rgb.shape[:2])
        if labels.shape != rgb.shape[:2]:
            raise PdfnetError(
                f"{mask_path} is {labels.shape[1]}x{labels.shape[0]} and {image_path} is "
                f"{rgb.shape[1]}x{rgb.shape[0]}; save the mask at its image's size"
            )
        if self.size:
            rgb = cv2.resize(rgb, self.size, interpolation=cv2.INTER_LINEAR)
            labels = cv2.resize(labels, self.size, interpolation=cv2.INTER_NEAREST)
        return rgb, labels

    def check(self) -> None:
        """Read every frame now, so that a bad one does not stop a run hours in."""
        for index in range(len(self)):
            self.read(index)


def _upright(labels: Pixels, image_path: Path, shape: tuple[int, ...]) -> Pixels:
    """Some labelling tools heed EXIF rotation and some do not; only the mask's shape can tell."""
    with Image.open(image_path) as image:
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    if orientation in (2, 3, 4) or (orientation in _QUARTER_TURNS and shape[0] == shape[1]):
        raise PdfnetError(
            f"{image_path} has an EXIF rotation, and its mask may have been drawn with or without "
            "it; save the image the way up that the mask is, without EXIF data"
        )
    if orientation in _QUARTER_TURNS and labels.shape == shape[::-1]:
        down, across = _QUARTER_TURNS[orientation]
        return np.ascontiguousarray(labels.T[::down, ::across])
    return labels
