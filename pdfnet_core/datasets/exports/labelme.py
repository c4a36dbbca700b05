"""LabelMe's JSON, one file a frame."""

import base64
import io
import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from pdfnet_core.datasets.exports.painted import Export, Painted, blank, size_of
from pdfnet_core.datasets.exports.reading import scratch
from pdfnet_core.errors import PdfnetError
from pdfnet_core.limits import check_size


def read_labelme(export: Export, path: Path, keys: dict[str, Any]) -> Painted:
    """Draw one frame's shapes. An image that only the JSON holds goes into a temporary file."""
    try:
        image = export.image(keys["imagePath"], path)
    except PdfnetError:
        image = path.parent / keys["imagePath"].replace("\\", "/")
        if keys.get("imageData"):
            image = Path(tempfile.mkdtemp(dir=scratch())) / f"{path.stem}.png"
            image.write_bytes(base64.b64decode(keys["imageData"]))
        # The images often lie beside a folder of JSON. An archive gets no such trust.
        elif export.root.is_relative_to(scratch()) or not image.is_file():
            raise
    size = keys.get("imageWidth", 0), keys.get("imageHeight", 0)
    canvas = Image.fromarray(blank(*(size if all(size) else size_of(image))))
    for shape in keys["shapes"]:
        _draw(export, canvas, shape)
    return Painted(image, np.asarray(canvas), export.split(path))


def _draw(export: Export, canvas: Image.Image, shape: dict[str, Any]) -> None:
    """Fill a shape, its outline included, as in LabelMe's own masks."""
    kind = shape.get("shape_type") or "polygon"
    points = [(float(x), float(y)) for x, y in shape["points"]]
    if not all(abs(value) < 4 * max(canvas.size) + 1000 for point in points for value in point):
        raise ValueError("a shape lies far outside its image")
    if (
        kind not in ("polygon", "oriented_rectangle", "rectangle", "circle", "mask")
        or len(points) < 2
    ):
        export.skipped[kind] += 1
        return
    pen = ImageDraw.Draw(canvas)
    label = export.label(shape["label"])
    xs, ys = zip(*points, strict=True)
    if kind == "rectangle":
        pen.rectangle((min(xs), min(ys), max(xs), max(ys)), label, label)
    elif kind == "circle":
        radius = math.dist(*points)
        pen.ellipse((xs[0] - radius, ys[0] - radius, xs[0] + radius, ys[0] + radius), label, label)
    elif kind == "mask":
        with Image.open(io.BytesIO(base64.b64decode(shape["mask"]))) as inside:
            check_size(*inside.size)
            canvas.paste(
                label,
                (int(xs[0]), int(ys[0])),
                Image.fromarray(np.asarray(inside.convert("L")) > 0),
            )
    else:
        pen.polygon(points, label, label)
