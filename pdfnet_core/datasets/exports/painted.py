"""The form in which every labelling tool's export is read: images with their drawn masks."""

import logging
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import VOID, Color, is_background, spelling
from pdfnet_core.errors import PdfnetError
from pdfnet_core.images import IMAGE_SUFFIXES, read_rgb
from pdfnet_core.limits import check_size

UNPAINTED = VOID - 1
IGNORED = "__ignore__"

_log = logging.getLogger(__name__)
_SPLITS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
}


class Painted(NamedTuple):
    image: Path
    labels: Pixels
    """Indices into the export's classes, or UNPAINTED, or VOID."""
    split: str | None


@dataclass
class Export:
    """The files of an export, and the classes that have been met in them."""

    root: Path
    files: list[Path]
    colors: dict[str, Color | None] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    """Shapes without an area, by kind."""
    classless: int = 0
    """Shapes that were given no class."""

    def __post_init__(self) -> None:
        self._spelt: dict[str, str] = {}
        self._images = defaultdict(list)
        for path in self.files:
            folders = path.relative_to(self.root).parts[:-1]
            is_mask = any(
                name.startswith(("SegmentationClass", "SegmentationObject")) for name in folders
            )
            if path.suffix.lower() in IMAGE_SUFFIXES and not is_mask:
                self._images[path.stem].append(path)

    def named(self, name: str) -> list[Path]:
        return [path for path in self.files if path.name.lower() == name]

    def label(self, name: str, color: Color | None = None) -> int:
        """Return a class's label, adding it if it is new. Its first spelling is the one kept."""
        name = name.strip()
        if name == IGNORED:
            return VOID
        if is_background(name):
            return UNPAINTED
        if not name.isprintable() or not name:
            raise PdfnetError(f"the class {name[:40]!r} has no usable name; rename it")
        name = self._spelt.setdefault(spelling(name), name)
        self.colors.setdefault(name, color)
        if len(self.colors) >= UNPAINTED:
            raise PdfnetError(f"it has over {UNPAINTED - 1} classes; merge some")
        return list(self.colors).index(name)

    def image(self, name: str, beside: Path, has_suffix: bool = True, subset: str = "") -> Path:
        """Find a frame's picture. Tools keep its name, and seldom its folder.

        A CVAT project has a folder for each `subset`, and the same names may be in all.
        """
        named = PureWindowsPath(name)
        stem, near = named.stem if has_suffix else named.name, beside.relative_to(self.root)

        def likeness(path: Path) -> tuple[int, ...]:
            folders = path.relative_to(self.root).parts[:-1]
            wanted = (subset, *named.parts[:-1]) if subset in folders else named.parts[:-1]
            ends_alike = folders[len(folders) - len(wanted) :] == wanted
            shared = [len(set(folders) & set(other.parts)) for other in (named, near)]
            return subset in folders, ends_alike, path.name == named.name, *shared

        found = sorted(self._images.get(stem, []), key=likeness)
        if not found:
            raise PdfnetError(
                f"it names the image '{name}', which is not there; export with the images"
            )
        if len(found) > 1 and likeness(found[-1]) == likeness(found[-2]):
            raise PdfnetError(f"'{name}' could be {found[-1]} or {found[-2]}; remove one")
        return found[-1]

    def split(self, path: Path, *hints: str) -> str | None:
        """Return the split that a hint or one of the path's folders names, if any."""
        words = [*hints, *path.relative_to(self.root).parts[:-1]]
        return next((_SPLITS[word.lower()] for word in words if word.lower() in _SPLITS), None)

    def warn(self, given: Path) -> None:
        for kind, count in self.skipped.items():
            _log.warning(
                "%s: %d shapes of the kind %r have no outline, and are left out", given, count, kind
            )
        if self.classless:
            _log.warning("%s: %d shapes have no class, and count as void", given, self.classless)


def size_of(image: Path) -> tuple[int, int]:
    height, width = read_rgb(image).shape[:2]
    return width, height


def blank(width: float | str, height: float | str) -> Pixels:
    check_size(int(width), int(height))
    return np.full((int(height), int(width)), UNPAINTED, np.uint8)
