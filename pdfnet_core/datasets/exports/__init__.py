"""Labelling tools' exports as data sets. Their masks are drawn once, into a temporary folder."""

import json
import logging
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pdfnet_core.classes import BACKGROUND, VOID, LabelSet, color_for
from pdfnet_core.data_folder import CLASSES, MASKS
from pdfnet_core.datasets.dataset import Dataset
from pdfnet_core.datasets.exports.archive import unpack
from pdfnet_core.datasets.exports.coco import read_coco
from pdfnet_core.datasets.exports.corrections import open_corrected
from pdfnet_core.datasets.exports.cvat import read_cvat
from pdfnet_core.datasets.exports.labelme import read_labelme
from pdfnet_core.datasets.exports.mask_sets import read_class_names, read_labelmap, read_roboflow
from pdfnet_core.datasets.exports.painted import UNPAINTED, Export, Painted
from pdfnet_core.datasets.exports.reading import reading, scratch
from pdfnet_core.datasets.folder import default_split, open_folder, read_terms
from pdfnet_core.datasets.masks import MaskCode
from pdfnet_core.errors import PdfnetError, suggest
from pdfnet_core.images import encode_image, natural_sorted

GAPS_SHARE = 0.2
"""Up to this share of unpainted pixels are taken for gaps between shapes."""

_log = logging.getLogger(__name__)
_MAX_TEXT_BYTES = 1 << 30
_CLASS_LISTS = {
    "labelmap.txt": read_labelmap,
    "class_names.txt": read_class_names,
    "_classes.csv": read_roboflow,
}


@dataclass(frozen=True)
class _Drawn:
    export: Export
    frames: list[tuple[Path, Path, str | None]]
    unpainted_share: float


def open_labelled(root: Path, split: str, unpainted: str = "auto") -> Dataset:
    """Open our own data folder, or an export; either may be zipped.

    An export's unpainted pixels become `void` or the class `background`; for `auto`, void if few.
    """
    if not root.exists():
        raise PdfnetError(f"{root} not found; give a data folder, or a labelling tool's export")
    if root.is_dir() and _is_ours(root):
        return open_corrected(root, split)
    folder = root if root.is_dir() else root.parent
    if root.is_file() and root.suffix.lower() not in (".json", ".xml"):
        folder = _unpacked(root.resolve(), root.stat().st_mtime_ns)
        if ours := next(filter(_is_ours, (folder, *folder.iterdir())), None):
            return open_corrected(ours, split)
    files = _files(folder)
    drawn = _draw(root, folder, files, sum(path.stat().st_mtime_ns for path in files))
    if not drawn.frames:
        return open_folder(folder, split)  # For its message.
    return _as_dataset(root, drawn, split, unpainted)


def _is_ours(folder: Path) -> bool:
    return (folder / CLASSES).is_file() and (folder / MASKS).is_dir()


@cache
def _unpacked(archive: Path, _changed: int) -> Path:
    folder = Path(tempfile.mkdtemp(dir=scratch())) / archive.stem
    folder.mkdir()
    unpack(archive, folder)
    return folder


def _files(folder: Path) -> tuple[Path, ...]:
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        found += natural_sorted(Path(parent, name) for name in names)
    return tuple(path for path in found if path.is_file())


@cache
def _draw(given: Path, folder: Path, files: tuple[Path, ...], _changed: int) -> _Drawn:
    export, masks = Export(folder, list(files)), Path(tempfile.mkdtemp(dir=scratch()))
    frames: dict[Path, tuple[Path, Path, str | None]] = {}
    shares, empty = [], 0
    for image, labels, split in _painted(export, given):
        if (share := float((labels == UNPAINTED).mean())) == 1:
            empty += 1
            continue
        if image in frames:
            raise PdfnetError(f"{given} labels {image.name} twice; keep one export in it")
        frames[image] = image, masks / f"{len(frames)}.png", split
        frames[image][1].write_bytes(encode_image(labels, ".png"))
        shares.append(share)
    export.warn(given)
    if empty and not frames:
        raise PdfnetError(f"{given} has no polygons or masks; export it as a segmentation")
    if empty:
        _log.warning("%s: %d frames have nothing painted, and are left out", given, empty)
    return _Drawn(export, list(frames.values()), sum(shares) / max(len(shares), 1))


def _painted(export: Export, given: Path) -> Iterator[Painted]:
    is_named = given in export.files
    for name, read in () if is_named else _CLASS_LISTS.items():
        found = False
        for path in export.named(name):
            with reading(given, path):
                for frame in read(export, path):
                    found = True
                    yield frame
        if found:
            return
    for path in [given] if is_named else export.files:
        if path.suffix.lower() not in (".json", ".xml"):
            continue
        with reading(given, path):
            if path.stat().st_size > _MAX_TEXT_BYTES:
                raise PdfnetError("it is over 1 GiB; export fewer frames at a time")
            if path.suffix.lower() == ".xml":
                yield from read_cvat(export, path)
            elif not isinstance(keys := json.loads(path.read_bytes()), dict):
                continue
            elif "shapes" in keys:
                yield read_labelme(export, path, keys)
            elif "annotations" in keys:
                yield from read_coco(export, path, keys)


def _as_dataset(root: Path, drawn: _Drawn, split: str, unpainted: str) -> Dataset:
    given = {name: color or color_for(name) for name, color in drawn.export.colors.items()}
    palette = LabelSet(tuple(given), tuple(given.values())).distinct().palette
    colors = dict(zip(given, palette, strict=True))
    if unpainted == "auto":
        unpainted = (
            "void" if drawn.unpainted_share <= GAPS_SHARE and len(colors) > 1 else BACKGROUND
        )
        _log.info(
            "%s: %.0f%% is unpainted, and is taken for %s",
            root,
            100 * drawn.unpainted_share,
            unpainted,
        )
    first = int(unpainted == BACKGROUND)
    ids = {label: label + first for label in range(len(colors))} | {
        UNPAINTED: 0 if first else VOID,
        VOID: VOID,
    }
    colors = {BACKGROUND: (0, 0, 0)} | colors if first else colors
    pairs = [(image, mask) for image, mask, _ in drawn.frames]
    splits = {subset or "train" for *_, subset in drawn.frames}
    if split != "all":
        named = {
            name: [(i, m) for i, m, subset in drawn.frames if (subset or "train") == name]
            for name in splits
        }
        split = "val" if split == "valid" else split
        if split in ("train", "val") and not {"train", "val"} <= splits:
            pairs = default_split(named.get("train", pairs), root, split)
        elif split in named:
            pairs = named[split]
        else:
            fix = suggest(split, sorted({"all", "train", "val", *splits}))
            raise PdfnetError(f"{root} has no split '{split}'; {fix}")
    classes = LabelSet(tuple(colors), tuple(colors.values()))
    return Dataset(
        f"{root.resolve().name} {split}",
        read_terms(drawn.export.root),
        classes,
        pairs,
        MaskCode(ids),
        is_export=True,
        has_val={"train", "val"} <= splits,
        has_test={"train", "test"} <= splits,
    )
