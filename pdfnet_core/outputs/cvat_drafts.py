"""Draft masks as CVAT uploads them. Each class of a frame is one object.

The archive is in two formats. "CVAT 1.1" always stays masks. "Segmentation mask 1.1" is turned
into polygons unless the user says otherwise, and those lose much of a thin thing.
"""

import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from xml.etree import ElementTree

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import BACKGROUND, VOID, Color, LabelSet, is_background
from pdfnet_core.images import encode_image


def cvat_labels(classes: LabelSet) -> bytes:
    """Return the JSON for a CVAT task's labels, with one for the background, as CVAT needs."""
    labels = [
        {"name": name, "color": f"#{bytes(color).hex()}", "type": "any", "attributes": []}
        for name, color in _colors(classes).items()
    ]
    return json.dumps(labels, indent=1).encode()


def cvat_archive(classes: LabelSet, masks: Mapping[str, bytes]) -> bytes:
    """Return the zip file. `masks` maps each frame's name to its labels, encoded as PNG."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as opened:
        opened.writestr("annotations.xml", _annotations(classes, masks))
        # labelmap.txt cannot hold such names.
        if not any(":" in name or name.startswith("#") for name in classes.names):
            for path, content in _mask_set(classes, masks):
                opened.writestr(path, content)
    return archive.getvalue()


def _colors(classes: LabelSet) -> dict[str, Color]:
    pairs = zip(classes.names, classes.distinct().palette, strict=True)
    return {BACKGROUND: (0, 0, 0)} | {name: own for name, own in pairs if not is_background(name)}


def _decoded(png: bytes) -> Pixels:
    return np.asarray(cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED), np.uint8)


def _annotations(classes: LabelSet, masks: Mapping[str, bytes]) -> bytes:
    root = ElementTree.Element("annotations")
    ElementTree.SubElement(root, "version").text = "1.1"
    task = ElementTree.SubElement(ElementTree.SubElement(root, "meta"), "task")
    ElementTree.SubElement(task, "mode").text = "annotation"
    ElementTree.SubElement(task, "subset").text = "default"
    listing = ElementTree.SubElement(task, "labels")
    for name in _colors(classes):
        ElementTree.SubElement(ElementTree.SubElement(listing, "label"), "name").text = name
    for number, (frame, png) in enumerate(masks.items()):
        height, width = (labels := _decoded(png)).shape
        size = {"width": str(width), "height": str(height)}
        image = ElementTree.SubElement(root, "image", size, id=str(number), name=f"{frame}.png")
        for label, name in enumerate(classes.names):
            if not is_background(name) and (inside := labels == label).any():
                ElementTree.SubElement(
                    image, "mask", _mask(inside), label=name, occluded="0", z_order="0"
                )
    content: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return content


def _mask(inside: Array) -> dict[str, str]:
    """Return a mask's box in pixels, and its run lengths in the box, starting with a run of 0s."""
    left, top, width, height = cv2.boundingRect(inside.view(np.uint8))
    pixels = inside[top : top + height, left : left + width].ravel()
    changes = np.flatnonzero(np.diff(pixels, prepend=False))
    lengths = np.diff([0, *changes, len(pixels)])
    box = {"left": left, "top": top, "width": width, "height": height}
    return {"rle": ", ".join(map(str, lengths))} | {key: str(own) for key, own in box.items()}


def _mask_set(classes: LabelSet, masks: Mapping[str, bytes]) -> Iterator[tuple[str, str | bytes]]:
    colors, table = _colors(classes), np.zeros((VOID + 1, 3), np.uint8)
    table[: len(classes.names)] = [colors.get(name, (0, 0, 0)) for name in classes.names]
    lines = "".join(f"{name}:{r},{g},{b}::\n" for name, (r, g, b) in colors.items())
    yield "labelmap.txt", f"# label:color_rgb:parts:actions\n{lines}"
    yield "ImageSets/Segmentation/default.txt", "\n".join(masks) + "\n"
    for name, png in masks.items():
        yield f"SegmentationClass/{name}.png", encode_image(table[_decoded(png)], ".png")
