"""The targets for a crop's box maps, and each cell's weight in the loss."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pdfnet_core.architecture import LATERALS, Architecture
from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.box_maps import CELL, UNIT_CELLS, BoxHead
from pdfnet_core.classes import VOID, class_mapping
from pdfnet_core.training.crops import Crop
from pdfnet_core.training.frames import EGO_LABEL, Frames

# A centre is a Gaussian of this share of its box's sides, but never narrower than this in cells.
_SPREAD, _LEAST_SPREAD = 1 / 6, 0.55
# A large object has many cells, and would drown the small ones. Past this many, each counts less.
_FULL_CELLS, _DISCOUNT = 3, 0.9
_LEAST_PIXELS = 4


class BoxTargets(NamedTuple):
    """Each field ends in the maps' rows and columns. In a batch, the first axis is the crop."""

    heat: Array
    """A heat map for each group of classes, from 0 to 1."""
    heat_weight: Array
    label: Array
    """The class of the object that a cell describes."""
    geometry: Array
    object_weight: Array
    """The weight of `label` and `geometry`. It adds up to 1 over each object."""
    ego: Array
    ego_weight: Array


class TargetBuilder:
    """Builds the targets of one source's crops. Classes without boxes in it get no weight.

    Its masks could supply negatives for those, but the network would learn that this camera never
    shows one.
    """

    def __init__(self, architecture: Architecture, head: BoxHead, frames: Frames) -> None:
        self._architecture = architecture
        self._group_of = {k: g for g, members in enumerate(head.groups) for k in members}
        self._classes = class_mapping(frames.categories, head.classes).tolist()
        self.boxed_classes = set(self._classes) - {VOID}
        self._boxed_groups = sorted({self._group_of[k] for k in self.boxed_classes})
        in_head = class_mapping(frames.dataset.classes.names, head.classes).tolist()
        self._unboxed = [
            (label, self._group_of[k])
            for label, k in enumerate(in_head)
            if k != VOID and k not in self.boxed_classes
        ]
        self.box_counts = np.zeros(len(head.groups))
        """How many boxes the source has of each group."""
        for label, count in zip(self._classes, frames.box_counts.sum(0), strict=True):
            if label != VOID:
                self.box_counts[self._group_of[label]] += count

    def __call__(self, crop: Crop, padded_size: Sequence[int]) -> BoxTargets:
        """`padded_size` is the height and width of the batch's images."""
        shape = self._architecture.stage_sizes(*padded_size)[-LATERALS]
        labels = _at_cells(crop.labels, shape)
        groups = len(self.box_counts)
        targets = BoxTargets(
            heat=np.zeros((groups, *shape), np.float32),
            heat_weight=np.zeros((groups, *shape), np.float32),
            label=np.zeros(shape, np.int64),
            geometry=np.zeros((4, *shape), np.float32),
            object_weight=np.zeros(shape, np.float32),
            ego=(labels == EGO_LABEL).astype(np.float32),
            ego_weight=(labels != VOID).astype(np.float32),
        )
        if crop.boxes is None:
            return targets
        targets.heat_weight[self._boxed_groups] = 1
        # Trucks share the cars' heat map, so where only cars have boxes a truck is no negative.
        for label, group in self._unboxed:
            targets.heat_weight[group][labels == label] = 0
        edges, categories, ignored = crop.boxes
        sides = edges[:, 2:] - edges[:, :2]
        ignored = ignored | (sides.min(1) < _LEAST_PIXELS)
        # What is added last wins: real boxes over ignored ones, and small over large.
        for index in np.lexsort((-sides.prod(1), ~ignored)):
            if (label := self._classes[categories[index]]) != VOID:
                self._add_box(targets, edges[index] / CELL, label, ignored[index])
        return targets

    def _add_box(self, targets: BoxTargets, edges: Array, label: int, is_ignored: bool) -> None:
        center, size = (edges[:2] + edges[2:]) / 2, edges[2:] - edges[:2]
        first = np.maximum(np.minimum(edges[:2], center - 1), 0).astype(int)
        end = np.minimum(np.ceil(np.maximum(edges[2:], center + 1)), targets.ego.shape[::-1])
        xs, ys = (np.arange(a, b) + 0.5 for a, b in zip(first, end, strict=True))
        if not (len(xs) and len(ys)):
            return
        window = np.s_[first[1] : first[1] + len(ys), first[0] : first[0] + len(xs)]
        group = self._group_of[label]
        heat, heat_weight = targets.heat[group][window], targets.heat_weight[group][window]
        if is_ignored:
            heat_weight[:] = 0
            return
        offsets = np.array(np.meshgrid(center[0] - xs, center[1] - ys))
        spread = np.maximum(_SPREAD * size, _LEAST_SPREAD)[:, None, None]
        gaussian = np.exp(-0.5 * ((offsets / spread) ** 2).sum(0))
        gaussian /= gaussian.max()
        np.copyto(heat_weight, cell_weight(gaussian.sum()), where=gaussian >= heat)
        np.maximum(heat, gaussian, out=heat)
        share = gaussian / gaussian.sum()
        wins = share > targets.object_weight[window]
        targets.object_weight[window][wins], targets.label[window][wins] = share[wins], label
        geometry = targets.geometry[(slice(None), *window)]
        np.copyto(geometry[:2], offsets / size[:, None, None], where=wins)
        np.copyto(geometry[2:], np.log(size / UNIT_CELLS)[:, None, None], where=wins)


def group_weights(target_builders: Sequence[TargetBuilder]) -> Array:
    """Return each group's weight in the loss. Rarer groups weigh more, or cars would dominate."""
    counts = np.sum([builder.box_counts for builder in target_builders], 0)
    usual = counts.sum() / max(np.count_nonzero(counts), 1)
    return np.where(counts, np.sqrt(usual / counts.clip(1)).clip(0.5, 1.5), 1).astype(np.float32)


def gaussian_area(sizes: Array) -> Array:
    """Return the area under the Gaussian of each box. `sizes` holds widths, then heights."""
    area: Array = 2 * np.pi * np.maximum(_SPREAD * sizes, _LEAST_SPREAD).prod(0)
    return area


def cell_weight(cells: Array) -> Array:
    """Return the heat loss's weight for each cell of an object that covers `cells` cells."""
    weight: Array = np.minimum(1, _FULL_CELLS / cells) ** _DISCOUNT
    return weight


def _at_cells(labels: Pixels, shape: tuple[int, int]) -> Pixels:
    sampled = labels[1::CELL, 1::CELL][: shape[0], : shape[1]]
    padded = np.full(shape, VOID, np.uint8)
    padded[: sampled.shape[0], : sampled.shape[1]] = sampled
    return padded
