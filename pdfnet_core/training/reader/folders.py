"""A user's own crops: a folder for each kind, as people save them."""

import logging
import re
from pathlib import Path

import cv2
import numpy as np

from pdfnet_core.arrays import Pixels
from pdfnet_core.errors import PdfnetError
from pdfnet_core.images import list_images, read_rgb, to_eight_bits
from pdfnet_core.training.reader.patches import Patch, Patches, cut_patch, read_patches

_log = logging.getLogger(__name__)
_LEAST_SIDE = 8
_ENOUGH_CROPS = 10
_BEHIND_ALPHA = 128


def open_patches(path: str) -> Patches:
    """Read a file of patches, or a folder of kinds."""
    place = Path(path).expanduser()
    if not place.exists():
        raise PdfnetError(f"{place} is missing; give a folder with a folder of crops for each kind")
    return read_kind_folders(place) if place.is_dir() else read_patches(place)


def read_kind_folders(root: Path) -> Patches:
    """Read the crops of each folder. `No_Bicycles` holds those of the kind "no bicycles"."""
    folders = sorted(p for p in root.iterdir() if p.is_dir() and not p.name.startswith((".", "__")))
    if not folders:
        raise PdfnetError(
            f"{root} holds no folders; put the crops of each kind in a folder of that name, "
            f"such as {root / 'no bicycles'}"
        )
    patches = []
    for folder in folders:
        kind, paths = re.sub(r"[\s_]+", " ", folder.name).strip().lower(), list_images(folder)
        if not paths:
            raise PdfnetError(f"{folder} holds no pictures; add PNG or JPEG crops, or remove it")
        if len(paths) < _ENOUGH_CROPS:
            _log.warning(
                "%s holds only %d crops; a kind is learnt better from more", folder, len(paths)
            )
        for path in paths:
            rgb = _read_crop(path)
            size = rgb.shape[1], rgb.shape[0]
            patches.append(Patch(cut_patch(rgb, (0, 0, *size)), False, 1, kind, size))
    return Patches.of(patches)


def _read_crop(path: Path) -> Pixels:
    rgb = read_rgb(path)
    if min(rgb.shape[:2]) < _LEAST_SIDE:
        raise PdfnetError(
            f"{path} is only {rgb.shape[1]}x{rgb.shape[0]} pixels; "
            f"give crops of at least {_LEAST_SIDE} a side, or remove it"
        )
    stored = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if stored is None or stored.shape != (*rgb.shape[:2], 4):
        return rgb
    # What lies under a transparent pixel is arbitrary.
    alpha = to_eight_bits(stored[..., 3])[..., None] / 255
    return np.asarray(rgb * alpha + _BEHIND_ALPHA * (1 - alpha), np.uint8)
