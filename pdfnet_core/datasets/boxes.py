"""Boxes round objects, from a COCO JSON file."""

import json
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from pdfnet_core.errors import PdfnetError, one_line


class Box(NamedTuple):
    """Its edges are shares of the frame's width and height, so it holds at any size."""

    name: str
    left: float
    top: float
    right: float
    bottom: float


def read_boxes(path: Path) -> dict[str, list[Box]]:
    """Return the boxes of every image in the file, by the image's name without its suffix."""
    try:
        coco = json.loads(path.read_bytes())
        names = {category["id"]: category["name"] for category in coco["categories"]}
        images = {image["id"]: image for image in coco["images"]}
        boxes = defaultdict(list)
        for annotation in coco["annotations"]:
            image, (left, top, width, height) = images[annotation["image_id"]], annotation["bbox"]
            across, down = image["width"], image["height"]
            edges = left / across, top / down, (left + width) / across, (top + height) / down
            boxes[image["id"]].append(Box(names[annotation["category_id"]], *edges))
        return {Path(image["file_name"]).stem: boxes[key] for key, image in images.items()}
    except (ValueError, KeyError, TypeError, ZeroDivisionError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else one_line(error)
        raise PdfnetError(f"{path} is not COCO JSON ({cause}); export it again") from error
