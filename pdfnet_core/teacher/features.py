"""Encoded frames, kept on disk under a hash of their pixels, so that none is encoded twice."""

import hashlib
import io
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from pdfnet_core.arrays import Pixels
from pdfnet_core.files import write_atomically
from pdfnet_core.models.devices import one_torch_thread
from pdfnet_core.models.encoder import Encoder, fit_to_grid

T = TypeVar("T")
_FORMAT_VERSION = 1
_STORED = torch.float8_e4m3fn


class FeatureCache:
    def __init__(self, folder: Path, encoder: Encoder) -> None:
        self._folder, self.encoder = folder, encoder

    def store(self, rgb: Pixels) -> Path:
        """Return the file of a frame's features, encoding the frame if there is none yet."""
        seen = fit_to_grid(rgb)
        digest = hashlib.sha256(f"{_FORMAT_VERSION} {self.encoder.name} {seen.shape}".encode())
        digest.update(seen.data)
        path = self._folder / f"{digest.hexdigest()[:32]}.npy"
        if not path.exists():
            content = io.BytesIO()
            np.save(content, self.encoder(rgb).cpu().to(_STORED).view(torch.uint8).numpy())
            write_atomically(path, content.getvalue())
        return path


def read_features(path: Path, window: tuple[slice, ...] = ()) -> Tensor:
    """Return a window of rows and columns from a file that `FeatureCache.store` gave."""
    return torch.from_numpy(np.load(path, "r")[window].copy()).view(_STORED).float()


def for_each(work: Callable[[T], object], frames: Sequence[T], title: str) -> None:
    """Run `work` on the frames in parallel, one to a thread, which beats threading within each."""
    pool = ThreadPoolExecutor(torch.get_num_threads())
    with one_torch_thread():
        try:
            for _ in tqdm(pool.map(work, frames), title, len(frames), unit="frame", disable=None):
                pass
        finally:
            pool.shutdown(cancel_futures=True)
