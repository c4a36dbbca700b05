"""Decoded frames on disk, where they cost the process no memory."""

import math
import mmap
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

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)
        self._room = min(_MAX_BYTES, shutil.disk_usage(folder).free // 2)

    @property
    def full(self) -> bool:
        """Whether it has taken 32 GiB, or half of what the disk had free."""
        return self._file.tell() >= self._room

    def add(self, array: Array) -> "Stored":
        offset = self._file.tell()
        self._file.write(np.ascontiguousarray(array).data)
        self._file.flush()
        return Stored(self, array.dtype, offset, array.shape)

    def bytes(self, offset: int, count: int) -> memoryview:
        before = offset % mmap.ALLOCATIONGRANULARITY
        how = {"access": mmap.ACCESS_READ, "offset": offset - before}
        return memoryview(mmap.mmap(self._file.fileno(), before + count, **how))[before:]


class Stored(NamedTuple):
    store: Store
    dtype: "np.dtype[np.generic]"
    offset: int
    shape: tuple[int, ...]

    def view(self) -> Array:
        """Return the array, read-only. Only the parts that are used are read."""
        content = self.store.bytes(self.offset, math.prod(self.shape) * self.dtype.itemsize)
        return np.frombuffer(content, self.dtype).reshape(self.shape)
