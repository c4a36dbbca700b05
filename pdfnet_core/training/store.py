"""Decoded frames on disk, where they cost the process no memory."""

import shutil
import tempfile
import weakref
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pdfnet_core.arrays import Array

_MAX_BYTES = 32 << 30


class Store:
    """Keeps arrays in a temporary file without a name, so that even a kill leaves nothing."""

    def __init__(self, folder: Path, processes: int = 1) -> None:
        """`processes` is the number that each keep a store on this disk, and share its room."""
        folder.mkdir(parents=True, exist_ok=True)
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self.file.raw.close)
        self._room = min(_MAX_BYTES, shutil.disk_usage(folder).free // 2) // processes

    @property
    def full(self) -> bool:
        """Whether it has taken its share of 32 GiB, or of half of what the disk had free."""
        return self.file.tell() >= self._room

    def add(self, array: Array) -> "Stored":
        offset = self.file.tell()
        self.file.write(np.ascontiguousarray(array).data)
        self.file.flush()
        return Stored(self, array.dtype, offset, array.shape)


class Stored(NamedTuple):
    store: Store
    dtype: "np.dtype[np.generic]"
    offset: int
    shape: tuple[int, ...]

    def view(self) -> Array:
        """Return the array, read-only. Only the parts that are used are read."""
        return np.asarray(np.memmap(self.store.file, self.dtype, "r", self.offset, self.shape))
