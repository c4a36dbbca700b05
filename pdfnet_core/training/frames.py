"""A training set, read once to check it and to learn where its classes are."""

import tempfile
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import VOID
from pdfnet_core.errors import PdfnetError
from pdfnet_core.training.recipe import TrainingSource
from pdfnet_core.training.store import Store, Stored

_RARE_FREQUENCY = 0.02
_SPOTS = 32


class Frames:
    """The frames of one source. As many as fit are kept decoded in `store`."""

    def __init__(self, source: TrainingSource, store: Store | None = None) -> None:
        self.source = source
        self.dataset = source.open()
        self._members = choose_subset(len(self.dataset), source)
        self._cache: list[tuple[Stored, Stored]] = []
        self._spots: list[Stored] = []
        self.counts = np.zeros((len(self), len(self.dataset.classes.names)), np.int64)
        """Pixels of each class in each frame."""
        self._survey(store or Store(Path(tempfile.gettempdir())))

    def __len__(self) -> int:
        return len(self._members)

    def read(self, index: int) -> tuple[Pixels, Pixels]:
        if index >= len(self._cache):
            return self.dataset.read(self._members[index])
        rgb, labels = self._cache[index]
        return rgb.view(), labels.view()

    def rare_spot(self, rng: np.random.Generator) -> tuple[int, int, Array]:
        """Return a frame, a rare class in it, and a pixel (x, y) of that class."""
        label = int(rng.choice(len(self._rarity), p=self._rarity))
        weights = np.sqrt(self.counts[:, label])
        index = int(rng.choice(len(self), p=weights / weights.sum()))
        return index, label, self._spots[index].view()[label, rng.integers(_SPOTS)].copy()

    def _survey(self, store: Store) -> None:
        classes, rng = self.counts.shape[1], np.random.default_rng(0)
        for index in tqdm(range(len(self)), self.dataset.name, leave=False, disable=None):
            rgb, labels = self.read(index)
            if not store.full:
                self._cache.append((store.add(rgb), store.add(labels)))
            counts = self.counts[index] = np.bincount(labels.ravel(), minlength=VOID)[:classes]
            # In this order, the pixels of each class lie together.
            order, starts = labels.argsort(None, "stable"), counts.cumsum() - counts
            drawn = starts[:, None] + (rng.random((classes, _SPOTS)) * counts[:, None]).astype(int)
            ys, xs = np.divmod(order.take(drawn, mode="clip"), rgb.shape[1])
            self._spots.append(store.add(np.stack([xs, ys], axis=2).astype(np.int32)))
        if not self.counts.any():
            raise PdfnetError(f"every pixel of {self.dataset.name} is void; check its masks")
        frequency = self.counts.sum(0) / self.counts.sum()
        rare = frequency <= max(_RARE_FREQUENCY, frequency[frequency > 0].min())
        # A class seen in few frames is drawn less often, or those frames would be learnt by heart.
        weights = rare * np.sqrt(np.count_nonzero(self.counts, axis=0))
        self._rarity = weights / weights.sum()


def choose_subset(available: int, source: TrainingSource) -> list[int]:
    """Choose the frames that `random_split` would put in its first part."""
    if source.subset is None:
        return list(range(available))
    if source.subset > available:
        raise PdfnetError(
            f"subset is {source.subset}, but {source.root} has {available} frames; lower it"
        )
    generator = torch.Generator().manual_seed(source.subset_seed)
    return torch.randperm(available, generator=generator)[: source.subset].tolist()
