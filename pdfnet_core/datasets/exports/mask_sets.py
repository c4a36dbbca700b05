"""Exports that are mask images and a class list: CVAT's, LabelMe's VOC, and Roboflow's."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from pdfnet_core.classes import VOID, Color, spelling
from pdfnet_core.datasets.exports.painted import IGNORED, UNPAINTED, Export, Painted
from pdfnet_core.datasets.masks import MaskCode, shared_colors
from pdfnet_core.errors import PdfnetError
from pdfnet_core.files import read_lines

_VOC_BORDER = (224, 224, 192)
_LABEL = re.compile(r"(.+?): *(?:(\d+)[,;\s]+(\d+)[,;\s]+(\d+) *)?(?::[^:]*){0,2}")
_HEADER = ("pixel value", "class")
_WHOLE_NUMBER = re.compile(r"(\d+)([.,]0*)?")


def read_labelmap(export: Export, path: Path) -> Iterator[Painted]:
    """Read CVAT's "Segmentation mask" format, whose masks are in the list's colours."""
    ids, colors = {VOID: VOID}, {(0, 0, 0): UNPAINTED, _VOC_BORDER: VOID}
    listed = []
    for number, line in enumerate(line for line in read_lines(path) if not line.startswith("#")):
        if not (fields := _LABEL.fullmatch(line)) or (":" in fields[1] and not fields[2]):
            raise PdfnetError(
                f"the line {line[:60]!r} is no label; write it as `road:128,64,128::`"
            )
        name, *rgb = fields.groups()
        red, green, blue = map(int, rgb) if all(rgb) else _voc_color(number)
        color: Color = red, green, blue
        ids[number] = colors[color] = export.label(name, color)
        listed.append((ids[number], name, color))
    code = MaskCode(ids, colors, f"list it in {path.name}", shared_colors(listed))
    return _voc_masks(export, path, code)


def read_class_names(export: Export, path: Path) -> Iterator[Painted]:
    """Read what labelme2voc writes, whose masks hold indices into the list of names."""
    names = [name for name in read_lines(path) if name != IGNORED]
    ids = {number: export.label(name) for number, name in enumerate(names)} | {VOID: VOID}
    colors = {_voc_color(number): label for number, label in ids.items()}
    return _voc_masks(export, path, MaskCode(ids, colors, f"list it in {path.name}"))


def read_roboflow(export: Export, path: Path) -> Iterator[Painted]:
    ids = {number: export.label(name) for number, name in _pixel_values(path).items()}
    code = MaskCode(ids, {}, f"list it in {path.name}")
    for mask in export.files:
        if mask.parent == path.parent and mask.stem.endswith("_mask"):
            image = export.image(mask.stem.removesuffix("_mask"), path, has_suffix=False)
            yield Painted(image, code.read(mask), export.split(path))


def _pixel_values(path: Path) -> dict[int, str]:
    """Read Roboflow's table, which a spreadsheet may have saved with another separator."""
    lines = [line for line in read_lines(path) if not line.startswith("#")]
    tables = (
        [
            [cell.strip() for cell in row]
            for row in csv.reader(lines, delimiter=separator, skipinitialspace=True)
        ]
        for separator in ",;\t|"
    )
    rows = max(
        tables,
        key=lambda rows: sum(
            len(row) > 1 and any(map(_WHOLE_NUMBER.fullmatch, row)) for row in rows
        ),
    )
    headers = [spelt for row in rows if set(_HEADER) <= set(spelt := list(map(spelling, row)))]
    columns = list(map(headers[0].index, _HEADER)) if headers else [0, 1]
    names: dict[int, str] = {}
    for row in filter(any, rows):
        value, name = (row[column] if column < len(row) else "" for column in columns)
        number = _WHOLE_NUMBER.fullmatch(value)
        if not number and (not names or spelling(value) == _HEADER[0]):
            continue  # A title, or the header.
        if not (number and name) or any(row[len(headers[0]) if headers else 2 :]):
            raise PdfnetError(f"the row {row} is no pixel value and class; correct or remove it")
        if spelling(names.setdefault(int(number[1]), name)) != spelling(name):
            raise PdfnetError(f"the pixel value {value} has two classes; remove one")
    if not names:
        raise PdfnetError("it lists no class; write rows such as `1, road`")
    return names


def _subsets(listing: Path, files: list[Path]) -> dict[str, str]:
    """Return the subset of each frame. Pascal VOC's `trainval` repeats two of them."""
    subsets: dict[str, str] = {}
    for path in files:
        if path.parent == listing.parent / "ImageSets/Segmentation" and path.stem != "trainval":
            for name in read_lines(path):
                if subsets.setdefault(name, path.stem) != path.stem:
                    raise PdfnetError(
                        f"the subsets {subsets[name]} and {path.stem} both have '{name}', and this "
                        "format keeps only one frame of a name; export as CVAT for images, or COCO"
                    )
    return subsets


def _voc_masks(export: Export, listing: Path, code: MaskCode) -> Iterator[Painted]:
    subsets = _subsets(listing, export.files)
    for folder in (listing.parent / "SegmentationClass", listing.parent / "SegmentationClassPNG"):
        for mask in export.files:
            if mask.is_relative_to(folder) and mask.suffix.lower() == ".png":
                name = str(mask.relative_to(folder).with_suffix(""))
                image = export.image(name, listing, has_suffix=False)
                yield Painted(image, code.read(mask), export.split(listing, subsets.get(name, "")))


def _voc_color(number: int) -> Color:
    """Return a label's colour in Pascal VOC, which deals its bits out to red, green and blue."""
    red, green, blue = (
        sum((number >> (3 * bit + channel) & 1) << (7 - bit) for bit in range(3))
        for channel in range(3)
    )
    return red, green, blue
