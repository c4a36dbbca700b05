"""Our own data folder, with the corrections that labelme has saved beside its draft masks."""

import json
import logging
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import BACKGROUND, VOID, LabelSet, among, class_mapping, color_for
from pdfnet_core.data_folder import IMAGES
from pdfnet_core.datasets.dataset import Dataset
from pdfnet_core.datasets.exports.labelme import read_labelme
from pdfnet_core.datasets.exports.painted import UNPAINTED, Export
from pdfnet_core.datasets.exports.reading import reading, scratch
from pdfnet_core.datasets.folder import open_folder
from pdfnet_core.datasets.masks import MaskCode
from pdfnet_core.errors import PdfnetError
from pdfnet_core.images import encode_image
from pdfnet_core.outputs.labelme_drafts import LABELME, is_untouched, was_drafted_from

_log = logging.getLogger(__name__)


def open_corrected(root: Path, split: str) -> Dataset:
    """Like `open_folder`. Classes that were added in labelme follow those of the list."""
    dataset = open_folder(root, split)
    if not any(any((root / name).glob("*.json")) for name in (LABELME, IMAGES)):
        return dataset
    whole = open_folder(root, "all")
    export = Export(root, [image for image, _ in whole.pairs])
    folder, old = Path(tempfile.mkdtemp(dir=scratch())), dataset.classes
    corrected = {}
    for index, (image, mask) in enumerate(whole.pairs):
        if (labels := _corrected(export, whole, index)) is not None:
            corrected[image] = folder / mask.name
            corrected[image].write_bytes(encode_image(labels, ".png"))
    if not corrected:
        return dataset
    _log.info("%s: using the corrections that labelme saved for %d frames", root, len(corrected))
    export.warn(root)
    for index, (image, mask) in enumerate(dataset.pairs):
        if image not in corrected:  # Its ids or colours could be taken for a new class's.
            corrected[image] = folder / mask.name
            corrected[image].write_bytes(encode_image(dataset.read(index)[1], ".png"))
    new = _new_names(export, old)
    classes = LabelSet((*old.names, *new), (*old.palette, *map(color_for, new)))
    ids = {label: label for label in (*range(len(classes.names)), VOID)}
    pairs = [(image, corrected[image]) for image, _ in dataset.pairs]
    return replace(dataset, classes=classes, pairs=pairs, code=MaskCode(ids))


def _corrected(export: Export, dataset: Dataset, index: int) -> Pixels | None:
    """Return a frame's labels, if labelme has changed them."""
    (image, mask), root, labels = dataset.pairs[index], export.root, None
    if (path := root / LABELME / f"{image.stem}.json").is_file():
        with reading(root, path):
            if not is_untouched(text := path.read_bytes(), keys := json.loads(text)):
                labels = _drawn(export, dataset.classes, path, keys)
                if not was_drafted_from(keys, dataset.code.read(mask)):
                    raise PdfnetError(
                        f"both it and {mask} were corrected; remove it to use the mask, or give "
                        f"{root / LABELME} to use only what labelme saved"
                    )
    # Without --output, labelme shows no draft, and saves what is drawn beside the image.
    if (path := image.with_suffix(".json")).is_file():
        with reading(root, path):
            if not (isinstance(keys := json.loads(path.read_bytes()), dict) and "shapes" in keys):
                return labels
            under = dataset.read(index)[1] if labels is None else labels
            drawn = _drawn(export, dataset.classes, path, keys, under)
            if path.stat().st_mtime >= mask.stat().st_mtime:
                return drawn
            # A mask that was painted since looks just like one that was only copied later.
            if not _shows(under, drawn):
                raise PdfnetError(
                    f"{mask} is newer, but lacks some of its shapes; remove it to use the mask, "
                    "or touch it to draw its shapes over the mask"
                )
    return labels


def _shows(mask: Pixels, drawn: Pixels) -> bool:
    """Say whether the mask holds the drawn shapes, to a pixel, as tools fill them differently."""
    return all(
        cv2.dilate((mask == label).view(np.uint8), np.ones((3, 3), np.uint8))[drawn == label].all()
        for label in np.unique(drawn[drawn != mask])
    )


def _drawn(
    export: Export, old: LabelSet, path: Path, keys: dict[str, Any], under: Pixels | None = None
) -> Pixels:
    drawn = read_labelme(export, path, keys).labels
    names = (*old.names, *_new_names(export, old))
    if len(names) >= VOID:
        raise PdfnetError(f"it makes over {VOID - 1} classes; merge some")
    table = np.full(VOID + 1, VOID, np.uint8)
    table[: len(export.colors)] = class_mapping(list(export.colors), names)
    table[UNPAINTED] = class_mapping([BACKGROUND], names)[0]
    return table[drawn] if under is None else np.where(drawn == UNPAINTED, under, table[drawn])


def _new_names(export: Export, old: LabelSet) -> list[str]:
    return [name for name in export.colors if not among(name, old.names)]
