"""The loss, for data sets whose classes may be broader than the model's."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from pdfnet_core.arrays import Array
from pdfnet_core.classes import VOID, class_mapping
from pdfnet_core.detection.objects import category_of
from pdfnet_core.errors import PdfnetError
from pdfnet_core.models.pdfnet import resize
from pdfnet_core.training.recipe import Loss


def sample_logits(
    stage_logits: Sequence[Tensor],
    size: Sequence[int],
    first: tuple[int, int] = (0, 0),
    stride: int = 1,
) -> Tensor:
    """Add up the stages' logits, at every `stride`-th row and column from `first`.

    `size` is the image's height and width. The result is (N, classes, rows, columns).
    """
    logits, *coarser = (stage.float().contiguous() for stage in stage_logits)
    for stage in coarser:
        logits = logits + _resample(stage, logits.shape[2:], (0, 0), 1)
    if logits.shape[2:] == tuple(size):
        return logits[..., first[0] :: stride, first[1] :: stride]
    return resize(logits, size) if stride == 1 else _resample(logits, size, first, stride)


def _resample(x: Tensor, size: Sequence[int], first: tuple[int, int], stride: int) -> Tensor:
    """Do `resize` as two matrix products, which can skip pixels and have a cheap gradient."""
    down, across = (
        _bilinear(source, target, x.device)[start::stride]
        for source, target, start in zip(x.shape[2:], size, first, strict=True)
    )
    return down @ (x @ across.T)


@lru_cache(256)
def _bilinear(source: int, target: int, device: torch.device) -> Tensor:
    positions = torch.linspace(0, source - 1, target, dtype=torch.float64)
    return (1 - (positions[:, None] - torch.arange(source)).abs()).clamp(min=0).float().to(device)


class LossSums(NamedTuple):
    """For each label, sums over its pixels. The loss depends on nothing else."""

    probabilities: Tensor
    pixels: Tensor
    nll: Tensor


class SourceLoss(nn.Module):
    """The loss on one data set's frames.

    A label that covers several of the model's classes is scored on their summed probability.
    """

    covers: Tensor
    mistakes: Tensor
    """For each label and class, the least weight of a pixel wrongly taken for that class."""
    weights: Tensor
    row_numbers: Tensor

    def __init__(
        self,
        settings: Loss,
        classes: Sequence[str],
        labels: Sequence[str],
        counts: Array | None,
        broader: Mapping[str, str] | None = None,
    ) -> None:
        """`classes` are the model's; `labels` the data set's, with their pixel `counts`."""
        super().__init__()
        self._settings, self.learns_void = settings, settings.learn_void
        self.counted_rows = len(labels) + settings.learn_void
        covers = class_mapping(classes, labels, broader) == np.arange(len(labels))[:, None]
        for label, covered in zip(labels, covers, strict=True):
            if not covered.any():
                raise PdfnetError(
                    f"the data's class '{label}' is not among the model's ({', '.join(classes)}); "
                    "list the data set with the finest classes first"
                )
        weights = np.ones(len(labels))
        if settings.balance and counts is not None:
            weights = 1 / np.log(settings.balance + counts / counts.sum())
        # The last row is void: the model's last class, or else of no weight.
        covers = np.vstack([covers, np.arange(len(classes)) == len(classes) - 1])
        weights = np.append(weights, float(settings.learn_void))
        self._same_classes = np.array_equal(covers[:-1], np.eye(len(labels), len(classes)))
        self.register_buffer("covers", torch.tensor(covers, dtype=torch.float32))
        is_small = np.array([category_of(name) != "other" for name in classes])
        mistakes = settings.mistaken * (is_small & ~covers)
        self.register_buffer("mistakes", torch.tensor(mistakes, dtype=torch.float32))
        self.register_buffer("weights", torch.tensor(weights, dtype=torch.float32))
        self.register_buffer("row_numbers", torch.arange(self.counted_rows)[:, None])

    def forward(self, logits: Tensor, labels: Tensor, emphasis: Tensor | None = None) -> Tensor:
        logits, labels = logits.flatten(2), labels.flatten(1)
        rows = labels.long().masked_fill_(labels == VOID, len(self.weights) - 1)
        members = (rows[:, None] == self.row_numbers).to(logits.dtype)
        probabilities = logits.softmax(1)
        if emphasis is not None:
            mistaken = (self.mistakes @ probabilities.detach()).gather(1, rows[:, None])
            members *= torch.maximum(emphasis.flatten(1)[:, None], mistaken)
        if self._same_classes:
            targets = rows.clamp(max=logits.shape[1] - 1)
            nll = nn.functional.cross_entropy(logits, targets, reduction="none")
        else:
            covered = (self.covers @ probabilities).gather(1, rows[:, None])[:, 0]
            nll = -(covered + 1e-12).log()
        sums = (members @ probabilities.mT).sum(0), members.sum((0, 2))
        return self.from_sums(LossSums(*sums, (members @ nll[..., None]).sum((0, 2))))

    def from_sums(self, tally: LossSums) -> Tensor:
        probabilities, pixels, nll = (sums[: self.counted_rows] for sums in tally)
        weights = self.weights[: self.counted_rows]
        loss = nll @ weights
        if self._settings.reduction == "mean":
            loss = loss / (pixels @ weights).clamp(min=1)
        if not self._settings.iou:
            return loss
        confusion = probabilities @ self.covers[: self.counted_rows].T
        hits = confusion.diagonal()
        union = pixels + confusion.sum(0) - hits
        return loss + self._settings.iou * soft_iou_loss(hits, pixels, union)

    def share(self, source_frames: int, frames: int) -> float:
        """Return the weight of this loss in that of a batch."""
        return source_frames / max(frames, 1) if self._settings.reduction == "mean" else 1


def soft_iou_loss(hits: Tensor, true: Tensor, union: Tensor) -> Tensor:
    """Return one minus the mean IoU of the classes present, from each class's counts of pixels."""
    # A sliver of an object at a crop's edge should not count as much as a whole class.
    presence = true / (true + 20)
    return ((1 - hits / (union + 1)) * presence).sum() / presence.sum().clamp(min=1e-6)
