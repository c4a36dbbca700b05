"""A training set, read once to check it and to learn where its classes are."""

from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import VOID, class_mapping
from pdfnet_core.datasets.boxes import Box, read_categories
from pdfnet_core.datasets.dataset import resize_labels
from pdfnet_core.datasets.pairing import files_by_name
from pdfnet_core.errors import PdfnetError
from pdfnet_core.images import read_rgb
from pdfnet_core.training.crops import Boxes, Crop
from pdfnet_core.training.recipe import TrainingSource
from pdfnet_core.training.store import Store, Stored

EGO_LABEL = VOID - 1
"""Marks the camera's own vehicle. For the labels' loss it is void."""

RARE_FREQUENCY, _LEAST_FREQUENCY = 0.02, 0.001
_SPOTS = 32


class Frames:
    """The frames of one source. As many as fit are kept decoded in `store`.

    With boxes, the split's frames that have no mask follow those that have one.
    """

    def __init__(self, source: TrainingSource, store: Store) -> None:
        self.source = source
        self.dataset = dataset = source.open()
        boxed = {frame.path: frame.boxes for frame in source.boxed_frames(dataset)}
        masked = dict(dataset.pairs)
        self._images = [image for image, _ in dataset.pairs] + [p for p in boxed if p not in masked]
        self._members = choose_subset(len(self._images), source)
        self.categories = read_categories(Path(source.boxes).expanduser()) if source.boxes else ()
        """The names of the boxes' classes."""
        self.label_of_category = class_mapping(
            self.categories, dataset.classes.names, dataset.broader
        )
        self._boxes = [self._as_arrays(boxed.get(self._images[i])) for i in self._members]
        self._ego = files_by_name(Path(source.ego_masks).expanduser()) if source.ego_masks else {}
        if source.ego_masks and not any(image.stem in self._ego for image in self._images):
            raise PdfnetError(
                f"{source.ego_masks} has no mask for a frame of {dataset.name}; give each mask its "
                "frame's name, or remove ego_masks"
            )
        self._cache: list[tuple[Stored, Stored]] = []
        self._spots: list[Stored] = []
        self._sizes: list[tuple[int, ...]] = []
        self.counts = np.zeros((len(self), len(dataset.classes.names)), np.int64)
        """Pixels of each class in each frame."""
        self.box_counts = np.zeros((len(self), len(self.categories)), np.int64)
        """Boxes of each category in each frame."""
        self._survey(store)

    def __len__(self) -> int:
        return len(self._members)

    def read(self, index: int) -> Crop:
        if index < len(self._cache):
            rgb, labels = (stored.view() for stored in self._cache[index])
        else:
            rgb, labels = self._decode(self._members[index])
        boxes = self._boxes[index]
        return Crop(
            rgb, labels, boxes and boxes._replace(edges=boxes.edges * (labels.shape[::-1] * 2))
        )

    def rare_spot(self, rng: np.random.Generator) -> tuple[int, int, Array]:
        """Return a frame, a rare class in it, and a pixel (x, y) of that class."""
        label = int(rng.choice(len(self._rarity), p=self._rarity))
        index = draw_index(np.sqrt(self.counts[:, label]), rng)
        return index, label, self._spots[index].view()[label, rng.integers(_SPOTS)].copy()

    def box_spot(self, rng: np.random.Generator) -> tuple[int, Array]:
        """Return a frame and the centre (x, y) of a box in it. Rare classes come up more often."""
        category = draw_index(np.sqrt(np.count_nonzero(self.box_counts, axis=0)), rng)
        boxes = self._boxes[index := draw_index(np.sqrt(self.box_counts[:, category]), rng)]
        assert boxes
        edges = rng.choice(boxes.edges[boxes.categories == category])
        return index, (edges[:2] + edges[2:]) / 2 * self._sizes[index]

    def _as_arrays(self, boxes: list[Box] | None) -> Boxes | None:
        """Return boxes whose edges are fractions of the frame. `read` scales them to pixels."""
        if boxes is None:
            return None
        return Boxes(
            np.reshape([box[1:5] for box in boxes], (-1, 4)).clip(0, 1),
            np.array([self.categories.index(box.name) for box in boxes], int),
            np.array([box.is_crowd for box in boxes], bool),
        )

    def _decode(self, member: int) -> tuple[Pixels, Pixels]:
        image = self._images[member]
        if member < len(self.dataset):
            rgb, labels = self.dataset.read(member)
        else:
            rgb = self.dataset.resized(self.dataset.photograph(image))
            labels = np.full(rgb.shape[:2], VOID, np.uint8)
        if image.stem in self._ego:
            is_ego = resize_labels(_read_ego_mask(self._ego[image.stem]), rgb.shape) > 0
            labels = np.where(is_ego, np.uint8(EGO_LABEL), labels)
        return rgb, labels

    def _survey(self, store: Store) -> None:
        classes, rng = self.counts.shape[1], np.random.default_rng(0)
        for index in tqdm(range(len(self)), self.dataset.name, leave=False, disable=None):
            rgb, labels, boxes = self.read(index)
            if not store.full:
                self._cache.append((store.add(rgb), store.add(labels)))
            self._sizes.append(labels.shape[::-1])
            if boxes:
                np.add.at(self.box_counts[index], boxes.categories, 1)
            counts = self.counts[index] = np.bincount(labels.ravel(), minlength=VOID)[:classes]
            # In this order, the pixels of each class lie together.
            order, starts = labels.argsort(None, "stable"), counts.cumsum() - counts
            drawn = starts[:, None] + (rng.random((classes, _SPOTS)) * counts[:, None]).astype(int)
            ys, xs = np.divmod(order.take(drawn, mode="clip"), rgb.shape[1])
            self._spots.append(store.add(np.stack([xs, ys], axis=2).astype(np.int32)))
        if not self.counts.any():
            raise PdfnetError(f"every pixel of {self.dataset.name} is void; check its masks")
        frequency = self.counts.sum(0) / self.counts.sum()
        rare = frequency <= max(RARE_FREQUENCY, frequency[frequency > 0].min())
        # A class seen in few frames is drawn less often, or those frames would be learnt by heart.
        weights = rare * np.sqrt(np.count_nonzero(self.counts, axis=0))
        weights *= rarity_weights(frequency, self.source.rarity)
        self._rarity = weights / weights.sum()


def _read_ego_mask(path: Path) -> Pixels:
    """Return 1 where a picture is not black, in any colour. JPEG's ringing counts as black."""
    brightest = read_rgb(path).max(2)
    is_jpeg = path.suffix.lower() in (".jpg", ".jpeg")
    return np.asarray(brightest > (brightest.max() // 2 if is_jpeg else 0), np.uint8)


def rarity_weights(frequency: Array, power: float) -> Array:
    """Return sampling weights that favour rare classes, with a cap for a few stray pixels."""
    weights: Array = np.maximum(frequency, _LEAST_FREQUENCY) ** -power
    return weights


def showing_every_class(counts: Array, most: int) -> list[int]:
    """Return up to `most` frames, taking each class's richest in turn, the rarest class first.

    `counts` is the pixels of each class in each frame.
    """
    counts = counts[:, np.argsort(counts.sum(0))]
    ranked = np.argsort(-counts, axis=0, kind="stable")
    shown = np.take_along_axis(counts, ranked, 0) > 0
    return sorted(list(dict.fromkeys(ranked[shown].tolist()))[:most])


def draw_index(weights: Array, rng: np.random.Generator) -> int:
    """Return a random index, with probabilities in proportion to `weights`."""
    return int(rng.choice(len(weights), p=weights / weights.sum()))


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
