"""Exports that are mask images and a class list: CVAT's, LabelMe's VOC, and Roboflow's."""

import csv
from collections.abc import Iterator
from pathlib import Path

from pdfnet_core.classes import VOID, Color
from pdfnet_core.datasets.exports.painted import IGNORED, UNPAINTED, Export, Painted
from pdfnet_core.datasets.masks import MaskCode
from pdfnet_core.files import read_lines

_VOC_BORDER = (224, 224, 192)


def read_labelmap(export: Export, path: Path) -> Iterator[Painted]:
    """CVAT's "Segmentation mask", whose masks are in the list's colours."""
    ids, colors = {VOID: VOID}, {(0, 0, 0): UNPAINTED, _VOC_BORDER: VOID}
    for number, line in enumerate(line for line in read_lines(path) if not line.startswith("#")):
        name, rgb, *_ = line.rsplit(":", 3)
        red, green, blue = map(int, rgb.split(",")) if rgb else _voc_color(number)
        color: Color = red, green, blue
        ids[number] = colors[color] = export.label(name, color)
    return _voc_masks(export, path, MaskCode(ids, colors, f"list it in {path.name}"))


def read_class_names(export: Export, path: Path) -> Iterator[Painted]:
    """labelme2voc's, whose masks hold the names' numbers."""
    names = [name for name in read_lines(path) if name != IGNORED]
    ids = {number: export.label(name) for number, name in enumerate(names)} | {VOID: VOID}
    colors = {_voc_color(number): label for number, label in ids.items()}
    return _voc_masks(export, path, MaskCode(ids, colors, f"list it in {path.name}"))


def read_roboflow(export: Export, path: Path) -> Iterator[Painted]:
    rows = list(csv.reader(read_lines(path), skipinitialspace=True))[1:]
    code = MaskCode(
        {int(number): export.label(name) for number, name in rows}, {}, f"list it in {path.name}"
    )
    for mask in export.files:
        if mask.parent == path.parent and mask.stem.endswith("_mask"):
            image = export.image(mask.stem.removesuffix("_mask"), path, has_suffix=False)
            yield Painted(image, code.read(mask), export.split(path))


def _voc_masks(export: Export, listing: Path, code: MaskCode) -> Iterator[Painted]:
    splits = {
        name: export.split(listing, path.stem)
        for path in export.files
        if path.parent == listing.parent / "ImageSets/Segmentation"
        and export.split(listing, path.stem)
        for name in read_lines(path)
    }
    for folder in (listing.parent / "SegmentationClass", listing.parent / "SegmentationClassPNG"):
        for mask in export.files:
            if mask.is_relative_to(folder) and mask.suffix.lower() == ".png":
                name = str(mask.relative_to(folder).with_suffix(""))
                image = export.image(name, listing, has_suffix=False)
                yield Painted(image, code.read(mask), splits.get(name) or export.split(listing))


def _voc_color(number: int) -> Color:
    """Pascal VOC deals a number's bits out to red, green and blue in turn, from the top."""
    red, green, blue = (
        sum((number >> (3 * bit + own) & 1) << (7 - bit) for bit in range(3)) for own in range(3)
    )
    return red, green, blue
