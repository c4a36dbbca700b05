"""Photographs paired with masks."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import LabelSet
from pdfnet_core.errors import PdfnetError
from pdfnet_core.media.images import list_images, read_image, read_rgb


@dataclass(frozen=True)
class Dataset:
    """One split of a data set."""

    name: str
    terms: str
    classes: LabelSet
    pairs: Sequence[tuple[Path, Path]]
    mask_values: Mapping[int, int]
    """The label for each value that a mask file may hold."""
    size: tuple[int, int] | None = None
    """The width and height to which frames are resized."""

    def __len__(self) -> int:
        return len(self.pairs)

    def read(self, index: int) -> tuple[Pixels, Pixels]:
        """Return a frame and its labels, which index `classes` or are VOID."""
        image_path, mask_path = self.pairs[index]
        rgb, mask = read_rgb(image_path), read_image(mask_path, cv2.IMREAD_UNCHANGED)
        if mask.shape != rgb.shape[:2] or mask.dtype.kind != "u":
            raise PdfnetError(
                f"{mask_path} is not a one-channel mask of {rgb.shape[1]}x{rgb.shape[0]}, "
                f"the size of {image_path.name}; give the mask of class ids"
            )
        table = np.full(1 << 16, -1, np.int16)
        table[list(self.mask_values)] = list(self.mask_values.values())
        labels = table[mask]
        if labels.min() < 0:
            raise PdfnetError(
                f"{mask_path} holds the value {mask[labels < 0][0]}, which is no class of "
                f"{self.name}; check the data set's name and the mask"
            )
        labels = labels.astype(np.uint8)
        if self.size:
            rgb = cv2.resize(rgb, self.size, interpolation=cv2.INTER_LINEAR)
            labels = cv2.resize(labels, self.size, interpolation=cv2.INTER_NEAREST)
        return rgb, labels

    def check(self) -> None:
        """Read every frame now, so that a bad one does not stop a run hours in."""
        for index in range(len(self)):
            self.read(index)


def pair_by_name(
    images: Path, masks: Path, names: Collection[str] | None = None
) -> list[tuple[Path, Path]]:
    """Pair the files of two folders by their stems: those in `names`, or all the images."""
    image_files, mask_files = _by_stem(images), _by_stem(masks)
    wanted = image_files if names is None else names
    if not wanted:
        raise PdfnetError(f"no frames to read from {images}; check the root and the split")
    for name in wanted:
        for folder, files in ((images, image_files), (masks, mask_files)):
            if name not in files:
                raise PdfnetError(f"{folder} has no file for the frame '{name}'; add it")
    return [(image_files[name], mask_files[name]) for name in wanted]


def _by_stem(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise PdfnetError(f"{folder} is not a folder; check the data set's root and split")
    files: dict[str, Path] = {}
    for path in list_images(folder):
        if files.setdefault(path.stem, path) != path:
            raise PdfnetError(f"{files[path.stem]} and {path.name} are one frame; remove one")
    return files
