"""Boxes round objects, from a COCO JSON file."""

import json
import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from pdfnet_core.arrays import Pixels
from pdfnet_core.data_folder import IMAGES
from pdfnet_core.datasets.coco_file import Annotation, Size, parse_coco
from pdfnet_core.datasets.dataset import Dataset
from pdfnet_core.datasets.pairing import files_by_name, listed_images
from pdfnet_core.errors import PdfnetError, parsing
from pdfnet_core.images import read_rgb

BOXES = "boxes.json"

_log = logging.getLogger(__name__)


class Box(NamedTuple):
    """A box whose edges are fractions of the frame's width and height, so it holds at any size."""

    name: str
    left: float
    top: float
    right: float
    bottom: float
    is_crowd: bool = False

    def in_pixels(self, size: Size) -> tuple[float, float, float, float]:
        """Return left, top, width and height, rounded so that 12 pixels come back as 12."""
        shares = self.left, self.top, self.right - self.left, self.bottom - self.top
        left, top, width, height = (round(a * b, 6) for a, b in zip(shares, size * 2, strict=True))
        return left, top, width, height


class BoxedFrame(NamedTuple):
    path: Path
    size: Size
    boxes: list[Box]
    categories: tuple[str, ...]
    """The classes that its file has boxes for. Objects of other classes may be in the frame."""

    def read(self) -> Pixels:
        return cv2.resize(read_rgb(self.path), self.size)


def read_categories(path: Path) -> tuple[str, ...]:
    """Return the names of the classes that the file lists, with a box or without."""
    return _read_coco(path)[0]


def split_images(root: Path, split: str, masked: Dataset | None = None) -> list[Path]:
    """Return the images that `SPLIT.txt` names, or else those of the masks' split, or else all."""
    if (root / IMAGES).is_dir() and (root / f"{split}.txt").is_file():
        return listed_images(root / IMAGES, root / f"{split}.txt")
    if masked:
        return [image for image, _ in masked.pairs]
    if split != "all" and any((root / f"{other}.txt").exists() for other in ("train", "val")):
        raise PdfnetError(f"{root / split}.txt not found; name the frames there, one a line")
    return list(files_by_name(root / IMAGES).values())


def boxed_frames(path: Path, images: Sequence[Path], size: Size | None = None) -> list[BoxedFrame]:
    """Return those of the images that the file knows, at `size` or else the size that it states."""
    categories, coco = _read_coco(path)
    known = [image for image in images if image.stem in coco]
    if not known:
        raise PdfnetError(f"{path} has none of the split's images; check its file_name values")
    if len(known) < len(images):
        _log.warning("%s lacks %d of the split's images", path, len(images) - len(known))
    return [
        BoxedFrame(image, size or coco[image.stem][0], coco[image.stem][1], categories)
        for image in known
    ]


def _read_coco(path: Path) -> tuple[tuple[str, ...], dict[str, tuple[Size, list[Box]]]]:
    if not path.is_file():
        raise PdfnetError(f"{path} not found; give the path of a COCO JSON file")
    content = path.read_bytes()
    with parsing(path, "is not COCO JSON", "export it again"):
        coco, frames = parse_coco(json.loads(content)), {}
        for image in coco.images:
            if (name := Path(image.name).stem) in frames:
                raise PdfnetError(f"it has two images named '{name}'; rename one")
            size = image.size or _size_beside(path, image.name)
            boxes = (_box(annotation, size) for annotation in image.annotations)
            frames[name] = size, list(filter(None, boxes))
        count = sum(len(image.annotations) for image in coco.images)
        if left_out := count - sum(len(boxes) for _, boxes in frames.values()):
            if left_out == count:
                raise ValueError("every annotation lacks 'bbox' or 'category_id'")
            _log.warning(
                "%s: %d annotations have no box or class, and are left out", path, left_out
            )
    return coco.categories, frames


def _size_beside(path: Path, name: str) -> Size:
    """Return the size of an image for which the file at `path` states none."""
    for folder in (path.parent / IMAGES, path.parent, path.parent.parent / IMAGES):
        for image in (folder / name, folder / Path(name).name):
            if image.is_file():
                height, width = read_rgb(image).shape[:2]
                return width, height
    raise PdfnetError(
        f"'{name}' has no width and height; give them, or put it in {path.parent / IMAGES}"
    )


def _box(annotation: Annotation, size: Size) -> Box | None:
    bbox, (across, down) = annotation.bbox or _outline_box(annotation, size), size
    if not (bbox and annotation.name):
        return None
    left, top, width, height = bbox
    if min(width, height) < 0 or not math.isfinite(left + top + width + height):
        raise ValueError(f"{bbox} is no left, top, width and height")
    edges = left / across, top / down, (left + width) / across, (top + height) / down
    return Box(annotation.name, *edges, is_crowd=annotation.is_crowd)


def _outline_box(annotation: Annotation, size: Size) -> Sequence[float] | None:
    if not annotation.segmentation or not (inside := annotation.inside(size)).any():
        return None
    return cv2.boundingRect(inside.astype(np.uint8))
