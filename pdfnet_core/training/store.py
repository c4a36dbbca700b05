"""Decoded frames on disk, where they cost no process any memory and every worker shares them."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pdfnet_core.arrays import Array

_MAX_BYTES = 32 << 30


class Stored(NamedTuple):
    """An array in a `Store`, which must outlive it. It can be sent to another process."""

    path: str
    dtype: str
    offset: int
    shape: tuple[int, ...]

    def view(self) -> Array:
        return np.asarray(np.memmap(self.path, self.dtype, "r", self.offset, self.shape))


class Store:
    """A file without a name, so that even a kill leaves nothing behind."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._room = min(_MAX_BYTES, shutil.disk_usage(folder).free // 2)

    @property
    def full(self) -> bool:
        """Whether it has taken 32 GiB, or half of what the disk had free."""
        return self._file.tell() >= self._room

    def add(self, array: Array) -> Stored:
        offset = self._file.tell()
        self._file.write(np.ascontiguousarray(array).data)
        self._file.flush()
        path = f"/proc/{os.getpid()}/fd/{self._file.fileno()}"
        return Stored(path, array.dtype.str, offset, array.shape)
