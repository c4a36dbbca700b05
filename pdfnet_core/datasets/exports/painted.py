"""What every labelling tool's export comes down to."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import VOID, Color, is_background
from pdfnet_core.errors import PdfnetError
from pdfnet_core.media.images import IMAGE_SUFFIXES
from pdfnet_core.media.limits import check_size

UNPAINTED = VOID - 1
IGNORED = "__ignore__"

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

    def __post_init__(self) -> None:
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
        name = name.strip()
        if name == IGNORED:
            return VOID
        if is_background(name):
            return UNPAINTED
        if not name.isprintable() or not name:
            raise PdfnetError(f"the class {name[:40]!r} has no usable name; rename it")
        self.colors.setdefault(name, color)
        if len(self.colors) >= UNPAINTED:
            raise PdfnetError(f"it has over {UNPAINTED - 1} classes; merge some")
        return list(self.colors).index(name)

    def image(self, name: str, beside: Path, has_suffix: bool = True) -> Path:
        """Find a frame's picture. Tools keep its name, and seldom its folder."""
        named = PureWindowsPath(name)
        stem = named.stem if has_suffix else named.name

        def likeness(path: Path) -> tuple[bool, int, int]:
            shared = [len(set(path.parent.parts) & set(own.parts)) for own in (named, beside)]
            return path.name == named.name, shared[0], shared[1]

        found = sorted(self._images.get(stem, []), key=likeness)
        if not found:
            raise PdfnetError(
                f"it names the image '{name}', which is not there; export with the images"
            )
        if len(found) > 1 and likeness(found[-1]) == likeness(found[-2]):
            raise PdfnetError(f"'{name}' could be {found[-1]} or {found[-2]}; remove one")
        return found[-1]

    def split(self, path: Path, *hints: str) -> str | None:
        """Tools give a split as a folder, or in the name of a file."""
        words = [*hints, *path.relative_to(self.root).parts[:-1]]
        return next((_SPLITS[word.lower()] for word in words if word.lower() in _SPLITS), None)


def blank(width: float | str, height: float | str) -> Pixels:
    check_size(int(width), int(height))
    return np.full((int(height), int(width)), UNPAINTED, np.uint8)


def polygon(points: Array | Sequence[float], shape: tuple[int, ...]) -> Array:
    """Return the pixels whose middles are inside, as CVAT and COCO have it."""
    from pycocotools import mask

    corners = np.reshape(points, (-1, 2)).astype(float)
    if not (abs(corners) < 4 * max(shape) + 1000).all():
        raise ValueError("a shape lies far outside its image")
    if len(corners) < 3:
        return np.zeros(shape, bool)
    return np.asarray(
        mask.decode(mask.frPyObjects([corners.ravel().tolist()], *shape))[..., 0], bool
    )


def runs(lengths: Sequence[int], pixels: int) -> Array:
    """Decode run lengths, which begin with a run of unset pixels."""
    if min(lengths) < 0 or sum(lengths) != pixels:
        raise ValueError("a mask's run lengths do not add up to its size")
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)
