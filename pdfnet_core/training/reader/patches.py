"""Labelled patches: crops with room round them, so that training can shift and turn them."""

import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.detection.crops import Box, cut
from pdfnet_core.errors import PdfnetError, one_line

PATCH_SIDE = 60
PATCH_BOX = 36
"""The side of the box in the middle of a patch, in pixels."""
UNKNOWN = -1


class Patch(NamedTuple):
    pixels: Pixels
    is_light: bool
    real: int
    """1 for a sign or light, 0 for anything else, or UNKNOWN."""
    answer: str
    """A kind, a state or "nothing". It is empty when unknown."""
    size: tuple[float, float]
    """The box's width and height in its frame, in pixels."""
    design: int = UNKNOWN
    """The number of the drawing that it was rendered from."""


@dataclass(frozen=True, eq=False)
class Patches:
    """The fields of many `Patch`es, as arrays."""

    pixels: Pixels
    is_light: Array
    real: Array
    answer: Array
    size: Array
    design: Array

    @classmethod
    def of(cls, patches: Iterable[Patch]) -> "Patches":
        return cls(*(np.array(column) for column in zip(*patches, strict=True)))

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, chosen: Array) -> "Patches":
        return Patches(*(getattr(self, own.name)[chosen] for own in fields(self)))

    def crops(self) -> Pixels:
        """Return what the reader would cut from the frames."""
        margin = (PATCH_SIDE - PATCH_BOX) / 2
        return np.array([cut(own, (margin, margin, PATCH_BOX, PATCH_BOX)) for own in self.pixels])


def cut_patch(rgb: Pixels, box: Box) -> Pixels:
    return cut(rgb, box, PATCH_SIDE, PATCH_SIDE / PATCH_BOX)


def write_patches(path: Path, patches: Patches) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, **vars(patches))


def read_patches(path: Path) -> Patches:
    try:
        with np.load(path) as stored:
            return Patches(*(stored[own.name] for own in fields(Patches)))
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise PdfnetError(
            f"{path} is not a file of patches ({one_line(error)}); "
            "give a folder with a folder of crops for each kind, or make the file again"
        ) from error
