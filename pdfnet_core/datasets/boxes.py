"""Boxes round objects, from a COCO JSON file."""

import json
import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2

from pdfnet_core.arrays import Pixels
from pdfnet_core.datasets.dataset import Dataset
from pdfnet_core.datasets.pairing import files_by_name, listed_images
from pdfnet_core.errors import PdfnetError, one_line
from pdfnet_core.media.data_folder import IMAGES
from pdfnet_core.media.images import read_rgb
from pdfnet_core.media.limits import check_size

BOXES = "boxes.json"

Size = tuple[int, int]
_MALFORMED = (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError)
_log = logging.getLogger(__name__)


class Box(NamedTuple):
    """Its edges are shares of the frame's width and height, so it holds at any size."""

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

    def read(self) -> Pixels:
        return cv2.resize(read_rgb(self.path), self.size)


def read_boxes(path: Path) -> dict[str, list[Box]]:
    """Return the boxes of every image in the file, by the image's name without its suffix."""
    return {name: boxes for name, (_, boxes) in _read_coco(path)[1].items()}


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
    coco = _read_coco(path)[1]
    known = [image for image in images if image.stem in coco]
    if not known:
        raise PdfnetError(f"{path} has none of the split's images; check its file_name values")
    if len(known) < len(images):
        _log.warning("%s lacks %d of the split's images", path, len(images) - len(known))
    return [BoxedFrame(image, size or coco[image.stem][0], coco[image.stem][1]) for image in known]


def _read_coco(path: Path) -> tuple[tuple[str, ...], dict[str, tuple[Size, list[Box]]]]:
    if not path.is_file():
        raise PdfnetError(f"{path} not found; give the path of a COCO JSON file")
    try:
        coco = json.loads(path.read_bytes())
        names = {category["id"]: str(category["name"]) for category in coco["categories"]}
        sizes = {image["id"]: _size(image) for image in coco["images"]}
        boxes = defaultdict(list)
        for entry in coco["annotations"]:
            key = entry["image_id"]
            boxes[key].append(_box(entry, names[entry["category_id"]], sizes[key]))
        frames = {}
        for image in coco["images"]:
            # Tools on Windows write their own separator.
            name = Path(image["file_name"].replace("\\", "/")).stem
            if name in frames:
                raise PdfnetError(f"it has two images named '{name}'; rename one")
            frames[name] = sizes[image["id"]], boxes[image["id"]]
    except PdfnetError as error:
        raise PdfnetError(f"{path}: {error}") from error
    except _MALFORMED as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else one_line(error)
        raise PdfnetError(f"{path} is not COCO JSON ({cause}); export it again") from error
    return tuple(dict.fromkeys(names.values())), frames


def _size(image: dict[str, Any]) -> Size:
    width, height = max(int(image["width"]), 0), max(int(image["height"]), 0)
    check_size(width, height)
    return width, height


def _box(annotation: dict[str, Any], name: str, size: Size) -> Box:
    (left, top, width, height), (across, down) = annotation["bbox"], size
    if min(width, height) < 0 or not math.isfinite(left + top + width + height):
        raise ValueError(f"{annotation['bbox']} is no left, top, width and height")
    edges = left / across, top / down, (left + width) / across, (top + height) / down
    return Box(name, *edges, is_crowd=bool(annotation.get("iscrowd")))
