"""A training set, read once to check it and to learn where its classes are."""

from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import VOID
from pdfnet_core.datasets import open_dataset
from pdfnet_core.errors import PdfnetError
from pdfnet_core.training.recipe import TrainingSource

_CACHE_BYTES = 2 << 30
_RARE_FREQUENCY = 0.02
_SPOTS = 32


class Frames:
    """The frames of one source. As many as fit in 2 GiB stay in memory."""

    def __init__(self, source: TrainingSource) -> None:
        self.source = source
        self.dataset = open_dataset(source.dataset, Path(source.root), source.split, source.size)
        self._members = _subset(len(self.dataset), source)
        self._cache: dict[int, tuple[Pixels, Pixels]] = {}
        self._spots: dict[tuple[int, int], Array] = {}
        self.counts = np.zeros((len(self), len(self.dataset.classes.names)), np.int64)
        """Pixels of each class in each frame."""
        self._survey()

    def __len__(self) -> int:
        return len(self._members)

    def read(self, index: int) -> tuple[Pixels, Pixels]:
        return self._cache.get(index) or self.dataset.read(self._members[index])

    def rare_spot(self, rng: np.random.Generator) -> tuple[int, int, Array]:
        """Return a frame, a rare class in it, and a pixel (x, y) of that class."""
        label = int(rng.choice(len(self._rarity), p=self._rarity))
        weights = np.sqrt(self.counts[:, label])
        index = int(rng.choice(len(self), p=weights / weights.sum()))
        return index, label, self._spots[index, label][rng.integers(_SPOTS)]

    def _survey(self) -> None:
        cached, rng = 0, np.random.default_rng(0)
        for index in tqdm(range(len(self)), self.dataset.name, leave=False, disable=None):
            rgb, labels = self.read(index)
            if (cached := cached + rgb.nbytes + labels.nbytes) <= _CACHE_BYTES:
                self._cache[index] = rgb, labels
            self.counts[index] = np.bincount(labels.ravel(), minlength=VOID)[: self.counts.shape[1]]
            for label in np.flatnonzero(self.counts[index]):
                ys, xs = np.divmod(
                    rng.choice(np.flatnonzero(labels == label), _SPOTS), rgb.shape[1]
                )
                self._spots[index, int(label)] = np.stack([xs, ys], axis=1)
        if not self.counts.any():
            raise PdfnetError(f"every pixel of {self.dataset.name} is void; check its masks")
        frequency = self.counts.sum(0) / self.counts.sum()
        rare = frequency <= max(_RARE_FREQUENCY, frequency[frequency > 0].min())
        # A class seen in few frames is drawn less often, or those frames would be learnt by heart.
        weights = rare * np.sqrt(np.count_nonzero(self.counts, axis=0))
        self._rarity = weights / weights.sum()


def _subset(available: int, source: TrainingSource) -> list[int]:
    """Choose the frames that `random_split` would put in its first part."""
    if source.subset is None:
        return list(range(available))
    if source.subset > available:
        raise PdfnetError(
            f"subset is {source.subset}, but {source.root} has {available} frames; lower it"
        )
    generator = torch.Generator().manual_seed(source.subset_seed)
    return torch.randperm(available, generator=generator)[: source.subset].tolist()
