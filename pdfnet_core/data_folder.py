"""The format of a user's data folder: `images/`, `masks/` and `classes.txt`."""

import re
from pathlib import Path

from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import VOID, Color, LabelSet, color_for
from pdfnet_core.errors import PdfnetError
from pdfnet_core.files import read_lines, write_atomically
from pdfnet_core.images import write_image, write_palette_image

PARTS = IMAGES, MASKS, CLASSES = "images", "masks", "classes.txt"
_NUMBERED = re.compile(r"\d+[\s,;:=]+\D.*|\D+[,;:=\t]\s*\d+")
_COLORED = re.compile(r"(.+?)[\s,;:]+(\d+)[\s,;]+(\d+)[\s,;]+(\d+)")
_COMMENT = re.compile(r"^#.*|\s+#\s.*")
_CVAT_LABEL = re.compile(r"([^:]+):(\d+,\d+,\d+|):[^:]*:[^:]*")
_LABELME_VOID = "__ignore__"


def write_classes(root: Path, classes: LabelSet) -> None:
    colored = zip(classes.names, classes.palette, strict=True)
    lines = "".join(f"{name} {r} {g} {b}\n" for name, (r, g, b) in colored)
    write_atomically(root / CLASSES, lines.encode())


def write_frame(root: Path, name: str, rgb: Pixels, labels: Pixels, classes: LabelSet) -> None:
    """Write an image and its mask. The mask comes first, since every image must have one."""
    write_palette_image(root / MASKS / f"{name}.png", labels, classes.palette)
    write_image(root / IMAGES / f"{name}.png", rgb)


def read_classes(root: Path) -> LabelSet:
    path = root / CLASSES
    if not path.is_file():
        raise PdfnetError(f"{path} not found; list the classes there, one a line, in label order")
    lines = _class_lines(path)
    if sum(bool(_NUMBERED.fullmatch(line)) for line in lines) >= max(2, len(lines) - 1):
        raise PdfnetError(f"{path} numbers its classes; write one name a line, in label order")
    colors: dict[str, Color] = {}
    for line in lines:
        colored = _COLORED.fullmatch(line)
        name = colored[1] if colored else line
        color = (int(colored[2]), int(colored[3]), int(colored[4])) if colored else color_for(name)
        if name in colors:
            raise PdfnetError(f"{path} lists '{name}' twice; give each class its own name")
        if max(color) > 255 or (colored and color in colors.values()):
            raise PdfnetError(f"{path}: '{line}' needs a colour of its own, from 0 to 255")
        colors[name] = color
    if not 2 <= len(colors) < VOID:
        raise PdfnetError(
            f"{path} lists {len(colors)} classes; list 2 to {VOID - 1}, the background among them"
        )
    return LabelSet(tuple(colors), tuple(colors.values()))


def _class_lines(path: Path) -> list[str]:
    """Return a name, and perhaps a colour, for each line that takes a label."""
    lines = (_COMMENT.sub("", line) for line in read_lines(path))
    return [
        f"{cvat[1]} {cvat[2]}".strip() if (cvat := _CVAT_LABEL.fullmatch(line)) else line
        for line in lines
        if line not in ("", _LABELME_VOID)
    ]
