"""The teacher head's training samples: crops of encoded frames, with their evidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.models.encoder import fit_to_grid, patch_grid
from pdfnet_core.models.teacher import PATCH_LOGITS, PATCH_PIXELS
from pdfnet_core.teacher.features import FeatureCache, read_features
from pdfnet_core.training.frames import RARE_FREQUENCY, draw_index, rarity_weights
from pdfnet_core.training.store import Store, Stored

CROP_PATCHES = 10


@dataclass(frozen=True)
class Example:
    """A frame, read when needed, and its evidence at whatever height and width is asked for."""

    name: str
    read: Callable[[], Pixels]
    evidence: Callable[[Sequence[int]], Array]


class CropSampler:
    """Draws crops from one source. `rare` is the share that is taken round a rare class.

    `rarity` is as in a recipe: how much more often the rarer of those classes is drawn.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        cache: FeatureCache,
        store: Store,
        classes: int,
        per_batch: int,
        rare: float,
        rarity: float = 0,
    ) -> None:
        self.per_batch, self._rare, self._store = per_batch, rare, store
        self._frames: list[tuple[Path, Stored, Stored]] = []
        self.counts = np.zeros((len(examples), classes + 1))
        """In each frame, the pixels that can only be of each class."""
        for index, example in enumerate(tqdm(examples, "evidence", leave=False, disable=None)):
            rgb = example.read()
            allowed = example.evidence([side * PATCH_LOGITS for side in patch_grid(*rgb.shape[:2])])
            picture = fit_to_grid(rgb, PATCH_PIXELS)
            self._frames.append((cache.store(rgb), store.add(picture), store.add(allowed)))
            self.counts[index] = [
                cv2.countNonZero((allowed == 1 << k).view(np.uint8)) for k in range(classes + 1)
            ]
        frequency = self.counts.sum(0) / sum(np.prod(frame[2].shape) for frame in self._frames)
        self._rarity = (frequency < RARE_FREQUENCY) * np.sqrt(np.count_nonzero(self.counts, 0))
        self._rarity *= rarity_weights(frequency, rarity)

    def crop(self, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """Return the features, the picture and the evidence bits of a random square of patches."""
        label = None
        if rng.random() < self._rare and self._rarity.any():
            label = draw_index(self._rarity, rng)
            index = draw_index(np.sqrt(self.counts[:, label]), rng)
        else:
            index = int(rng.integers(len(self._frames)))
        features, picture, evidence = self._frames[index]
        allowed = evidence.view()
        grid = np.array(allowed.shape) // PATCH_LOGITS
        spot = rng.random(2) * grid
        if label is not None:
            spot = rng.choice(np.argwhere(allowed == 1 << label)) / PATCH_LOGITS
        corner = np.clip(spot - rng.uniform(1, CROP_PATCHES - 1, 2), 0, grid - CROP_PATCHES)

        def window(scale: int) -> tuple[slice, ...]:
            return tuple(
                slice(at * scale, (at + CROP_PATCHES) * scale) for at in map(round, corner)
            )

        return (
            read_features(features, window(1)),
            torch.tensor(picture.view()[window(PATCH_PIXELS)]),
            torch.tensor(allowed[window(PATCH_LOGITS)]),
        )
