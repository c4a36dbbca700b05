"""COCO JSON with polygons or run lengths, as CVAT, Roboflow and others write it."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.datasets.exports.painted import Export, Painted, blank, polygon, runs


def read_coco(export: Export, path: Path, coco: dict[str, Any]) -> Iterator[Painted]:
    by_image, used = defaultdict(list), {entry["category_id"] for entry in coco["annotations"]}
    # Roboflow lists the project as a category, above the real ones.
    groups = {category.get("supercategory") for category in coco["categories"]}
    labels = {
        category["id"]: export.label(category["name"])
        for category in coco["categories"]
        if category["id"] in used or category["name"] not in groups
    }
    for entry in coco["annotations"]:
        if entry.get("segmentation"):
            by_image[entry["image_id"]].append(entry)
        else:
            export.skipped["box"] += 1
    for image in coco["images"]:
        painted = blank(image["width"], image["height"])
        # COCO has no order, and a small thing is more often in front of a large one than behind.
        for entry in sorted(by_image[image["id"]], key=lambda entry: -entry.get("area", 0)):
            painted[_inside(entry["segmentation"], painted.shape)] = labels[entry["category_id"]]
        found = export.image(image["file_name"], path / path.stem.rpartition("_")[2])
        yield Painted(found, painted, export.split(path, path.stem.rpartition("_")[2]))


def _inside(segmentation: Any, shape: tuple[int, ...]) -> Array:
    if isinstance(segmentation, list):
        return np.asarray(np.any([polygon(part, shape) for part in segmentation], axis=0))
    if tuple(segmentation["size"]) != shape:
        raise ValueError("a mask is not of its image's size")
    counts = segmentation["counts"]
    lengths = _unpacked(counts) if isinstance(counts, str) else counts
    return runs(lengths, shape[0] * shape[1]).reshape(shape[::-1]).T


def _unpacked(text: str) -> list[int]:
    """Five bits a letter, each length against the last but one. pycocotools trusts its input."""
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
