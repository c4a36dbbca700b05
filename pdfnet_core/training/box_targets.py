"""What a crop's box maps should be, and how much each cell counts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pdfnet_core.architecture import LATERALS, Architecture
from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.box_maps import CELL, MAX_BOX_CLASSES, UNIT_CELLS, BoxHead
from pdfnet_core.classes import VOID, among, class_mapping
from pdfnet_core.errors import PdfnetError
from pdfnet_core.model_file import Model
from pdfnet_core.training.crops import Crop
from pdfnet_core.training.frames import EGO_LABEL, Frames
from pdfnet_core.training.recipe import Recipe

# A centre is a Gaussian of this share of its box's sides, but never narrower than this in cells.
_SPREAD, _LEAST_SPREAD = 1 / 6, 0.55
# A large object has many cells, and would drown the small ones. Past this many, each counts less.
_FULL_CELLS, _DISCOUNT = 3, 0.9
_LEAST_PIXELS = 4


class BoxTargets(NamedTuple):
    """Every field ends in the maps' rows and columns. A batch's have the crops in front."""

    heat: Array
    """For each group of classes, from 0 to 1."""
    heat_weight: Array
    member: Array
    """The class of the object that a cell describes."""
    geometry: Array
    object_weight: Array
    """For `member` and `geometry`. It adds up to 1 over each object."""
    ego: Array
    ego_weight: Array


def box_classes(recipe: Recipe, sources: Sequence[Frames], start: Model | None) -> list[str]:
    """Return the starting model's, and then those of the labels that any source has boxes for."""
    names = list(start.boxes.classes if start and start.boxes else ())
    labels = sources[0].dataset.classes.names
    for frames in sources if recipe.learn == "all" else ():
        own = [labels[k] for k in class_mapping(frames.categories, labels) if k != VOID]
        names += [name for name in dict.fromkeys(own) if not among(name, names)]
        if frames.source.boxes and (class_mapping(frames.categories, names) == VOID).all():
            raise PdfnetError(
                f"the categories of {frames.source.boxes} ({', '.join(frames.categories)}) are "
                f"none of the model's classes ({', '.join(labels)}); name them as the masks do"
            )
    if len(names) > MAX_BOX_CLASSES:
        raise PdfnetError(
            f"a model has boxes for up to {MAX_BOX_CLASSES} classes, not {len(names)}; "
            "remove categories from the COCO files"
        )
    if not names and any(source.ego_masks for source in recipe.train):
        raise PdfnetError("ego_masks are learnt beside boxes; add boxes, or start from default")
    return names


class TargetPainter:
    """For one source. A class that it has no boxes for is left out of the loss.

    Its masks could say where none is, but the network would learn that this camera never shows one.
    """

    def __init__(self, architecture: Architecture, head: BoxHead, frames: Frames) -> None:
        self._architecture = architecture
        self._group_of = {k: g for g, members in enumerate(head.groups) for k in members}
        self._classes = class_mapping(frames.categories, head.classes).tolist()
        self.boxed_groups = sorted({self._group_of[k] for k in self._classes if k != VOID})
        self.box_counts = np.zeros(len(head.groups))
        """Of each group."""
        for member, count in zip(self._classes, frames.box_counts.sum(0), strict=True):
            if member != VOID:
                self.box_counts[self._group_of[member]] += count

    def __call__(self, crop: Crop, padded_size: Sequence[int]) -> BoxTargets:
        """`padded_size` is the height and width of the batch's images."""
        shape = self._architecture.stage_sizes(*padded_size)[-LATERALS]
        labels = _at_cells(crop.labels, shape)
        groups = len(self.box_counts)
        targets = BoxTargets(
            heat=np.zeros((groups, *shape), np.float32),
            heat_weight=np.zeros((groups, *shape), np.float32),
            member=np.zeros(shape, np.int64),
            geometry=np.zeros((4, *shape), np.float32),
            object_weight=np.zeros(shape, np.float32),
            ego=(labels == EGO_LABEL).astype(np.float32),
            ego_weight=(labels != VOID).astype(np.float32),
        )
        if crop.boxes is None:
            return targets
        targets.heat_weight[self.boxed_groups] = 1
        edges, categories, doubtful = crop.boxes
        sides = edges[:, 2:] - edges[:, :2]
        doubtful = doubtful | (sides.min(1) < _LEAST_PIXELS)
        # What is painted last wins: sure objects over doubtful ones, and small over large.
        for index in np.lexsort((-sides.prod(1), ~doubtful)):
            if (member := self._classes[categories[index]]) != VOID:
                self._paint(targets, edges[index] / CELL, member, doubtful[index])
        return targets

    def _paint(self, targets: BoxTargets, edges: Array, member: int, is_doubtful: bool) -> None:
        center, size = (edges[:2] + edges[2:]) / 2, edges[2:] - edges[:2]
        first = np.maximum(np.minimum(edges[:2], center - 1), 0).astype(int)
        end = np.minimum(np.ceil(np.maximum(edges[2:], center + 1)), targets.ego.shape[::-1])
        xs, ys = (np.arange(a, b) + 0.5 for a, b in zip(first, end, strict=True))
        if not (len(xs) and len(ys)):
            return
        window = np.s_[first[1] : first[1] + len(ys), first[0] : first[0] + len(xs)]
        group = self._group_of[member]
        heat, heat_weight = targets.heat[group][window], targets.heat_weight[group][window]
        if is_doubtful:
            heat_weight[:] = 0
            return
        offsets = np.array(np.meshgrid(center[0] - xs, center[1] - ys))
        spread = np.maximum(_SPREAD * size, _LEAST_SPREAD)[:, None, None]
        bell = np.exp(-0.5 * ((offsets / spread) ** 2).sum(0))
        bell /= bell.max()
        np.copyto(heat_weight, cell_weight(bell.sum()), where=bell >= heat)
        np.maximum(heat, bell, out=heat)
        share = bell / bell.sum()
        own = share > targets.object_weight[window]
        targets.object_weight[window][own], targets.member[window][own] = share[own], member
        geometry = targets.geometry[(slice(None), *window)]
        np.copyto(geometry[:2], offsets / size[:, None, None], where=own)
        np.copyto(geometry[2:], np.log(size / UNIT_CELLS)[:, None, None], where=own)


def group_weights(painters: Sequence[TargetPainter]) -> Array:
    """Let rarer groups count more, or cars would take most of what the network learns."""
    counts = np.sum([painter.box_counts for painter in painters], 0)
    usual = counts.sum() / max(np.count_nonzero(counts), 1)
    return np.where(counts, np.sqrt(usual / counts.clip(1)).clip(0.5, 1.5), 1).astype(np.float32)


def bell_cells(sizes: Array) -> Array:
    """Return the area under the Gaussian of each box. `sizes` holds widths, then heights."""
    area: Array = 2 * np.pi * np.maximum(_SPREAD * sizes, _LEAST_SPREAD).prod(0)
    return area


def cell_weight(cells: Array) -> Array:
    weight: Array = np.minimum(1, _FULL_CELLS / cells) ** _DISCOUNT
    return weight


def stack_targets(crops: Sequence[BoxTargets]) -> BoxTargets:
    return BoxTargets(*map(np.stack, zip(*crops, strict=True)))


def _at_cells(labels: Pixels, shape: tuple[int, int]) -> Pixels:
    sampled, padded = (
        labels[1::CELL, 1::CELL][: shape[0], : shape[1]],
        np.full(shape, VOID, np.uint8),
    )
    padded[: sampled.shape[0], : sampled.shape[1]] = sampled
    return padded
