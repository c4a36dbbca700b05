"""The batch of each step. It depends on the seed and the step alone, so a run resumes exactly."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pdfnet_core.architecture import MIN_SIDE
from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import VOID, spelling
from pdfnet_core.training.augment import color_changes, degrade, retone
from pdfnet_core.training.box_targets import BoxTargets, TargetBuilder
from pdfnet_core.training.crops import Crop, cut, paste
from pdfnet_core.training.emphasis import emphasis
from pdfnet_core.training.frames import EGO_LABEL, Frames
from pdfnet_core.training.recipe import Augment, Recipe
from pdfnet_core.training.weather import is_night

GROUND, SKY = 1, 2
_REGIONS = {"road": GROUND, "sidewalk": GROUND, "sky": SKY}
_ROUND_A_BOX = 0.6
"""The share of `augment.rare` crops that are centred on a box, where a source has boxes."""


class Effects(NamedTuple):
    """The weather and camera effects that `apply_effects` will add on the device."""

    seed: int
    regions: Tensor
    """For each crop and label: GROUND, SKY or 0."""
    crops: dict[str, list[int]]
    """The indices of the crops that get each effect, by its name in `Augment`."""


class Batch(NamedTuple):
    """One step's crops, source by source: uint8 images (N, H, W, 3) and labels (N, H, W)."""

    images: Tensor
    labels: Tensor
    color_changes: Tensor
    sizes: list[int]
    """How many frames each source gave."""
    lattice: tuple[int, int]
    """The first row and column that the loss looks at."""
    effects: Effects | None = None
    emphasis: Tensor | None = None
    """Each pixel's weight in the loss, as uint8 (N, H, W). None means 1 everywhere."""
    boxes: BoxTargets | None = None

    def labelled(self) -> list[int]:
        """Count each source's frames that have any label. Those with only boxes have none."""
        has_label = self.labels.flatten(1).amin(1) != VOID
        return [int(part.sum()) for part in has_label.split(self.sizes)]


class Batches:
    """Indexed by the step, and by whether the run is in its final phase."""

    def __init__(
        self,
        sources: Sequence[Frames],
        recipe: Recipe,
        rank: int,
        ranks: int,
        on_gpu: bool = False,
        target_builders: Sequence[TargetBuilder] = (),
    ) -> None:
        """`target_builders` has one for each source if the model learns boxes."""
        self._builders = target_builders
        self._sources, self._recipe, self._rank, self._ranks = sources, recipe, rank, ranks
        self._on_gpu, self._regions = on_gpu, torch.zeros(len(sources), VOID + 1, dtype=torch.uint8)
        for table, frames in zip(self._regions, sources, strict=True):
            names = frames.dataset.classes.names
            table[: len(names)] = torch.tensor([_REGIONS.get(spelling(name), 0) for name in names])

    def __getitem__(self, key: tuple[int, bool]) -> Batch:
        step, final = key
        turn, augment = step * self._ranks + self._rank, self._recipe.augment
        rng = np.random.default_rng([self._recipe.seed, 0, turn])
        chosen = [list(self._next_frames(frames, turn)) for frames in self._sources]
        crops = [
            _augmented(frames, index, augment, final, rng) if augment else frames.read(index)
            for frames, indices in zip(self._sources, chosen, strict=True)
            for index in indices
        ]
        changes = [
            color_changes(augment, rng, crop.rgb) if augment else np.eye(3, 4) for crop in crops
        ]
        row, column = rng.integers(self._recipe.loss.stride, size=2).tolist()
        sizes = [len(indices) for indices in chosen]
        origins = [source for source, size in enumerate(sizes) for _ in range(size)]
        effects = self._effects(crops, sizes, augment, rng) if augment else None
        labels = _stack([crop.labels for crop in crops], VOID)
        return Batch(
            _stack([crop.rgb for crop in crops], 0),
            labels.masked_fill_(labels == EGO_LABEL, VOID),
            torch.tensor(np.array(changes), dtype=torch.float32),
            sizes,
            (row, column),
            effects,
            self._emphasis(crops, origins),
            self._box_targets(crops, origins, labels.shape[1:]),
        )

    def _box_targets(
        self, crops: list[Crop], origins: list[int], size: Sequence[int]
    ) -> BoxTargets | None:
        if not self._builders:
            return None
        targets = [self._builders[i](crop, size) for i, crop in zip(origins, crops, strict=True)]
        return BoxTargets(*map(np.stack, zip(*targets, strict=True)))

    def _emphasis(self, crops: list[Crop], origins: list[int]) -> Tensor | None:
        loss = self._recipe.loss
        if loss.small == loss.thin == 1:
            return None
        weights = [
            emphasis(crop.labels, self._sources[i].dataset.classes.names, loss.small, loss.thin)
            for i, crop in zip(origins, crops, strict=True)
        ]
        return _stack(weights, 1)

    def _effects(
        self,
        crops: list[Crop],
        sizes: list[int],
        augment: Augment,
        rng: np.random.Generator,
    ) -> Effects:
        chosen = {
            name: np.flatnonzero(rng.random(len(crops)) < getattr(augment, name)).tolist()
            for name in ("rain", "dark", "glare", "camera")
        }
        chosen["dark"] = [index for index in chosen["dark"] if not is_night(crops[index].rgb)]
        # On a CPU the real codecs are faster than the imitations in `faults`.
        while chosen["camera"] and not self._on_gpu:
            crop = crops[index := chosen["camera"].pop()]
            crops[index] = crop._replace(rgb=degrade(crop.rgb, rng))
        regions = self._regions.repeat_interleave(torch.tensor(sizes), 0)
        return Effects(int(rng.integers(1 << 62)), regions, chosen)

    def load(self, keys: Iterable[tuple[int, bool]], workers: int) -> Iterator[Batch]:
        """Yield each key's batch, loading ahead in `workers` threads, since a fork can deadlock."""
        if not workers:
            yield from map(self.__getitem__, keys)
            return
        with ThreadPoolExecutor(workers) as pool:
            waiting: deque[Future[Batch]] = deque()
            for key in keys:
                waiting.append(pool.submit(self.__getitem__, key))
                if len(waiting) > workers:
                    yield waiting.popleft().result()

    def _next_frames(self, frames: Frames, turn: int) -> Iterator[int]:
        """Yield a batch's frames. One shuffled epoch runs into the next, so no batch is short."""
        turn, resting = divmod(turn, frames.source.every)
        count = 0 if resting else frames.source.per_batch
        for position in range(turn * count, (turn + 1) * count):
            epoch, place = divmod(position, len(frames))
            order = np.random.default_rng([self._recipe.seed, 1, epoch]).permutation(len(frames))
            yield int(order[place])


def _augmented(
    frames: Frames, index: int, augment: Augment, final: bool, rng: np.random.Generator
) -> Crop:
    size = augment.final_crop if final and augment.final_crop else augment.crop
    spot = None
    if rng.random() < augment.rare:
        if frames.box_counts.any() and rng.random() < _ROUND_A_BOX:
            index, spot = frames.box_spot(rng)
        else:
            index, _, spot = frames.rare_spot(rng)
    crop = cut(frame := frames.read(index), spot, size, augment, rng)
    # Without a draw, a run that lacks this key resumes with the same batches.
    if augment.tone and rng.random() < augment.tone:
        crop = crop._replace(rgb=retone(crop.rgb, frame.rgb, rng))
    if rng.random() < augment.paste:
        index, label, spot = frames.rare_spot(rng)
        other = cut(frames.read(index), spot, size, augment, rng)
        crop = paste(crop, other, label, frames.label_of_category)
    return crop


def _stack(images: Sequence[Pixels], fill: int) -> Tensor:
    height, width = (max(2 * MIN_SIDE, *(image.shape[axis] for image in images)) for axis in (0, 1))
    stacked = np.full((len(images), height, width, *images[0].shape[2:]), fill, np.uint8)
    for padded, image in zip(stacked, images, strict=True):
        padded[: image.shape[0], : image.shape[1]] = image
    return torch.from_numpy(stacked)
