"""Finding each image's mask by name."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from pdfnet_core.errors import PdfnetError
from pdfnet_core.files import read_lines
from pdfnet_core.images import IMAGE_SUFFIXES, list_images

_log = logging.getLogger(__name__)
_MASK_SUFFIX = re.compile(r"[_-](l|gt|masks?|labels?)$", re.IGNORECASE)

Pairs = list[tuple[Path, Path]]


def pair_by_name(images: Path, masks: Path, listing: Path | None = None) -> Pairs:
    """Pair the images that `listing` names, or else all of them, with their masks."""
    image_files = files_by_name(images)
    mask_files = _by_name(
        [
            (path.stem if path.stem in image_files else _MASK_SUFFIX.sub("", path.stem), path)
            for path in _images_in(masks)
        ]
    )
    chosen = _chosen(image_files, images, listing)
    for path in chosen:
        if path.stem not in mask_files:
            raise PdfnetError(
                f"{path} has no mask; add {masks / path.stem}.png, or remove the image"
            )
    for name in sorted(mask_files.keys() - image_files.keys()):
        _log.warning("%s has no image of its name, and is left out", mask_files[name])
    return [(path, mask_files[path.stem]) for path in chosen]


def files_by_name(folder: Path) -> dict[str, Path]:
    return _by_name([(path.stem, path) for path in _images_in(folder)])


def listed_images(folder: Path, listing: Path) -> list[Path]:
    return _chosen(files_by_name(folder), folder, listing)


def _chosen(files: dict[str, Path], folder: Path, listing: Path | None) -> list[Path]:
    names = [_stem(line) for line in read_lines(listing)] if listing else list(files)
    if not names:
        raise PdfnetError(f"{listing or folder} has no frames; check the root and the split")
    for name in names:
        if name not in files:
            raise PdfnetError(f"{listing} names '{name}', which is not in {folder}; correct it")
    return [files[name] for name in names]


def _stem(line: str) -> str:
    path = Path(line)
    return path.stem if path.suffix.lower() in IMAGE_SUFFIXES else line


def _images_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise PdfnetError(f"{folder} is not a folder; check the data set's root and split")
    return list_images(folder)


def _by_name(named: Sequence[tuple[str, Path]]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for name, path in named:
        if files.setdefault(name, path) != path:
            raise PdfnetError(f"{files[name]} and {path.name} are for one frame; remove one")
    return files
