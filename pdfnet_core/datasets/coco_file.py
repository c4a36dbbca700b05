"""Parsing COCO JSON for masks and boxes, allowing for the fields that tools leave out."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.classes import spelling
from pdfnet_core.datasets.shapes import polygon, runs
from pdfnet_core.errors import PdfnetError
from pdfnet_core.limits import check_size

Size = tuple[int, int]
_NAME_KEYS = ("file_name", "path", "coco_url", "flickr_url")


class Annotation(NamedTuple):
    """One object. Its `area` is not read, since tools leave it out or give the box's."""

    name: str | None
    segmentation: Any
    """Polygons or run lengths, or None."""
    bbox: list[float] | None
    is_crowd: bool

    def inside(self, size: Size) -> Array:
        """Return the segmentation as booleans of (H, W). `size` is the width and height."""
        shape = size[::-1]
        if isinstance(self.segmentation, list):
            return np.asarray(np.any([polygon(part, shape) for part in self.segmentation], axis=0))
        if tuple(self.segmentation.get("size") or shape) != shape:
            raise ValueError("a mask is not of its image's size")
        counts = self.segmentation["counts"]
        lengths = _unpacked(counts) if isinstance(counts, str) else counts
        return runs(lengths, size[0] * size[1]).reshape(size).T


@dataclass
class CocoImage:
    name: str
    size: Size | None
    annotations: list[Annotation] = field(default_factory=list)


class Coco(NamedTuple):
    categories: tuple[str, ...]
    """Each class once, as it is first spelt."""
    groups: set[str]
    """Categories that only stand above others, as Roboflow lists the project."""
    images: list[CocoImage]


def parse_coco(keys: dict[str, Any]) -> Coco:
    spelt: dict[str, str] = {}
    categories = _by_id(keys["categories"], "categories")
    names = {key: _name(category, spelt) for key, category in categories.items()}
    images = {key: _image(entry) for key, entry in _by_id(keys["images"], "images").items()}
    for entry in keys["annotations"] or ():
        image, category = _id(entry["image_id"]), _id(entry.get("category_id"))
        if image not in images:
            raise PdfnetError(f"it lacks the image {image!r} of an annotation; export it again")
        if category and category not in names:
            raise PdfnetError(
                f"it lacks the category {category!r} of an annotation; export it again"
            )
        images[image].annotations.append(_annotation(entry, names.get(category)))
    used = {annotation.name for image in images.values() for annotation in image.annotations}
    above = {
        category.get("supercategory")
        for category in categories.values()
        if category.get("supercategory") != category["name"]
    }
    return Coco(
        tuple(spelt.values()),
        {name for name in spelt.values() if name in above - used},
        list(images.values()),
    )


def _id(value: Any) -> str:
    """Return an id as text, since a spreadsheet or a script may turn 1 into "1" or 1.0."""
    return "" if value is None else str(value).strip().removesuffix(".0")


def _by_id(entries: Iterable[dict[str, Any]], kind: str) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for entry in entries:
        if found.setdefault(key := _id(entry["id"]), entry) != entry:
            raise PdfnetError(f"two of its {kind} have the id {key!r}; give each its own")
    return found


def _name(category: dict[str, Any], spelt: dict[str, str]) -> str:
    if category["name"] is None or not (name := str(category["name"]).strip()):
        raise PdfnetError(f"the category {category['id']} has no name; give it one")
    return spelt.setdefault(spelling(name), name)


def _image(entry: dict[str, Any]) -> CocoImage:
    if not (name := next(filter(None, map(entry.get, _NAME_KEYS)), None)):
        raise PdfnetError(f"the image {entry['id']} has no file_name; give it one")
    width, height = (max(int(float(entry.get(key) or 0)), 0) for key in ("width", "height"))
    if width and height:
        check_size(width, height)
    # Tools on Windows write their own separator.
    return CocoImage(name.strip().replace("\\", "/"), (width, height) if width and height else None)


def _annotation(entry: dict[str, Any], name: str | None) -> Annotation:
    shape = entry.get("segmentation") or []
    if isinstance(shape, dict):
        shape = shape if shape.get("counts") else None
    elif shape and not isinstance(shape[0], list | None):
        shape = [shape]  # One polygon, without the list round it.
    else:
        shape = [part for part in shape if part]
    bbox = entry.get("bbox") or ()
    is_crowd = _id(entry.get("iscrowd")).lower() not in ("", "0", "false")
    return Annotation(name, shape or None, list(map(float, bbox)) if any(bbox) else None, is_crowd)


def _unpacked(text: str) -> list[int]:
    """Decode COCO's compressed run lengths, which pycocotools does without checking them.

    Each letter holds five bits, and each length is relative to the last but one.
    """
    lengths: list[int] = []
    value = bits = 0
    for letter in text.encode():
        code = letter - 48
        value, bits = value | (code & 31) << bits, bits + 5
        if bits > 40:
            raise ValueError("a mask's run lengths are damaged")
        if not code & 32:
            value -= (code & 16) << (bits - 4)
            lengths.append(value + (lengths[-2] if len(lengths) > 2 else 0))
            value = bits = 0
    return lengths
