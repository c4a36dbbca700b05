"""Photographs paired with masks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import LabelSet, class_mapping
from pdfnet_core.datasets.masks import MaskCode
from pdfnet_core.errors import PdfnetError
from pdfnet_core.images import read_rgb

_EXIF_ORIENTATION = 0x0112  # Pillow names it only from 9.3 on.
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
    true_size: tuple[int, int] | None = None
    """The camera's width and height, where photographs or masks may be stored at another."""
    broader: Mapping[str, str] = field(default_factory=dict)
    """A user's additions to the classes that one of `classes` covers: each with its cover."""
    is_export: bool = False
    """Whether it is a labelling tool's export, in which void is only what nobody painted."""
    has_val: bool = False
    """Whether a user's data names frames of its own to validate on."""
    has_test: bool = False
    """Whether it names frames of its own to test on."""

    def __len__(self) -> int:
        return len(self.pairs)

    def merging(self, classes: Sequence[str]) -> Array:
        """Return the label that this data set gives each of a model's classes, or VOID."""
        return class_mapping(classes, self.classes.names, self.broader)

    def read(self, index: int) -> tuple[Pixels, Pixels]:
        """Return a frame and its labels, which index `classes` or are VOID."""
        rgb, labels = self.read_truth(index)
        return rgb, resize_labels(labels, rgb.shape)

    def read_truth(self, index: int) -> tuple[Pixels, Pixels]:
        """Like `read`, but a mask that is coarser than its frame stays so."""
        image_path, mask_path = self.pairs[index]
        rgb = self.photograph(image_path)
        labels = _upright(self.code.read(mask_path), image_path, rgb.shape[:2])
        (height, width), (rows, columns) = rgb.shape[:2], labels.shape
        coarse = self.true_size and columns < width and rows * width == columns * height
        if (rows, columns) != (height, width) and not coarse:
            raise PdfnetError(
                f"{mask_path} is {columns}x{rows} and {image_path} is {width}x{height}; "
                "save the mask at its image's size"
            )
        if self.size and (not coarse or columns > self.size[0]):
            labels = cv2.resize(labels, self.size, interpolation=cv2.INTER_NEAREST)
        return self.resized(rgb), labels

    def resized(self, rgb: Pixels) -> Pixels:
        return cv2.resize(rgb, self.size) if self.size else rgb

    def photograph(self, path: Path) -> Pixels:
        rgb = read_rgb(path)
        return cv2.resize(rgb, self.true_size) if self.true_size else rgb

    def check(self) -> None:
        """Read every frame now, so that a bad one does not stop a run hours in."""
        for index in range(len(self)):
            self.read(index)


def resize_labels(labels: Pixels, shape: Sequence[int]) -> Pixels:
    """Return a plane of `shape`'s height and width, with the nearest pixel's value in each."""
    if labels.shape == tuple(shape[:2]):
        return labels
    return cv2.resize(labels, (shape[1], shape[0]), interpolation=cv2.INTER_NEAREST_EXACT)


def _upright(labels: Pixels, image_path: Path, shape: tuple[int, ...]) -> Pixels:
    """Rotate a mask to match its image's EXIF orientation, if its shape shows the need.

    Some labelling tools apply that rotation and some do not.
    """
    with Image.open(image_path) as image:
        orientation = Image.Image.getexif(image).get(_EXIF_ORIENTATION, 1)
    if orientation in (2, 3, 4) or (orientation in _QUARTER_TURNS and shape[0] == shape[1]):
        raise PdfnetError(
            f"{image_path} has an EXIF rotation, and its mask may have been drawn with or without "
            "it; save the image the way up that the mask is, without EXIF data"
        )
    if orientation in _QUARTER_TURNS and labels.shape == shape[::-1]:
        down, across = _QUARTER_TURNS[orientation]
        return np.ascontiguousarray(labels.T[::down, ::across])
    return labels
