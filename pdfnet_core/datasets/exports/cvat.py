"""CVAT's XML, for images and for video."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from pdfnet_core.arrays import Pixels
from pdfnet_core.datasets.exports.painted import Export, Painted, blank, size_of
from pdfnet_core.datasets.shapes import polygon, runs
from pdfnet_core.images import IMAGE_SUFFIXES


def read_cvat(export: Export, path: Path) -> Iterator[Painted]:
    document = ElementTree.parse(path).getroot()
    for label in document.iterfind("meta//labels/label"):
        color = bytes.fromhex((label.findtext("color") or "").lstrip("#"))
        export.label(label.findtext("name", ""), (color[0], color[1], color[2]) if color else None)
    for image in document.iterfind("image"):
        labels = _paint(export, list(image), blank(image.attrib["width"], image.attrib["height"]))
        name, subset = image.attrib["name"], image.get("subset", "")
        found = export.image(
            name, path, Path(name).suffix.lower() in IMAGE_SUFFIXES, subset or path.stem
        )
        yield Painted(found, labels, export.split(found, subset, path.stem))
    frames = defaultdict(list)
    for track in document.iterfind("track"):
        for shape in track:
            if shape.get("outside") != "1":
                shape.set("label", track.attrib["label"])
                frames[track.get("subset", ""), int(shape.attrib["frame"])].append(shape)
    for (subset, frame), shapes in sorted(frames.items()):
        found = export.image(f"frame_{frame:06}", path, False, subset or path.stem)
        labels = _paint(export, shapes, blank(*_video_size(document) or size_of(found)))
        yield Painted(found, labels, export.split(found, subset, path.stem))


def _video_size(document: ElementTree.Element) -> tuple[str, str] | None:
    """Return the video's width and height, or None if the project's tasks differ in size."""
    sizes = {
        (size.findtext("width", ""), size.findtext("height", ""))
        for size in document.iterfind("meta//original_size")
    }
    return sizes.pop() if len(sizes) == 1 else None


def _paint(export: Export, shapes: Sequence[ElementTree.Element], labels: Pixels) -> Pixels:
    for shape in sorted(shapes, key=lambda shape: int(shape.get("z_order", 0))):
        keys = shape.attrib
        if shape.tag == "mask":
            left, top, width, height = (
                int(keys[key]) for key in ("left", "top", "width", "height")
            )
            window = labels[top : top + height, left : left + width]
            if min(left, top) < 0 or height * width > 2 * labels.size:
                raise ValueError("a mask lies outside its image")
            inside = runs(list(map(int, keys["rle"].split(","))), width * height).reshape(
                height, width
            )
            window[inside[: len(window), : window.shape[1]]] = export.label(keys["label"])
        elif shape.tag in ("polygon", "box", "ellipse"):
            labels[polygon(_corners(shape.tag, keys), labels.shape)] = export.label(keys["label"])
        elif shape.tag != "tag":
            export.skipped[shape.tag] += 1
    return labels


def _corners(kind: str, keys: dict[str, str]) -> list[float]:
    if kind == "polygon":
        return list(map(float, keys["points"].replace(";", ",").split(",")))
    if kind == "box":
        left, top, right, bottom = (float(keys[key]) for key in ("xtl", "ytl", "xbr", "ybr"))
        middle = complex(left + right, top + bottom) / 2
        outline = np.array([left, right, right, left]) + 1j * np.array([top, top, bottom, bottom])
        outline -= middle
    else:
        middle = complex(float(keys["cx"]), float(keys["cy"]))
        angles = np.linspace(0, 2 * np.pi, 90)
        outline = float(keys["rx"]) * np.cos(angles) + 1j * float(keys["ry"]) * np.sin(angles)
    turned = middle + outline * np.exp(1j * np.radians(float(keys.get("rotation", 0))))
    return list(np.c_[turned.real, turned.imag].ravel())
