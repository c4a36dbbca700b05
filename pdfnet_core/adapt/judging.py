"""Calibrating the new model, and comparing it with the old one on frames that were held back."""

import dataclasses
import math
from dataclasses import dataclass

import numpy as np
import torch

from pdfnet_core.adapt.site import Site, working_size
from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import VOID
from pdfnet_core.datasets import Dataset
from pdfnet_core.evaluation.metrics import Confusion
from pdfnet_core.model_file import Model
from pdfnet_core.models.pdfnet import normalise, restore
from pdfnet_core.segmenter import Segmenter
from pdfnet_core.training.calibration import fit_logit_scale

MOST_JUDGED, _MOST_CALIBRATING = 60, 6


@dataclass
class Judgement:
    frames: int
    before: dict[str, float] | None
    after: dict[str, float]
    """IoU by class, in percent."""
    unchanged: float | None = None
    """With partial labels: the percentage of the unpainted pixels that keep their old label."""


def evenly_spaced(count: int, most: int) -> list[int]:
    """Return up to `most` indices, evenly spaced over `range(count)`."""
    return list(map(int, np.unique(np.linspace(0, count - 1, most).round()))) if count else []


def calibrated(model: Model, dataset: Dataset, most: float = math.inf) -> Model:
    """Return the model with its logits scaled to fit the data set, by a factor up to `most`."""
    network = restore(model)

    @torch.no_grad()
    def logits(rgb: Pixels) -> torch.Tensor:
        image = torch.from_numpy(rgb).permute(2, 0, 1)[None].float()
        return torch.as_tensor(network(normalise(image, *model.scaling)))

    rgb = working_size(dataset.read(0)[0])
    few = [dataset.pairs[index] for index in evenly_spaced(len(dataset), _MOST_CALIBRATING)]
    size = max(rgb.shape[1], 32), max(rgb.shape[0], 32)
    scale = fit_logit_scale(
        logits, model.classes.names, [dataclasses.replace(dataset, pairs=few, size=size)]
    )
    scaled = {
        "classifier.weight": model.tensors["classifier.weight"] * np.float32(min(scale, most))
    }
    return dataclasses.replace(model, tensors=model.tensors | scaled)


def class_iou(dataset: Dataset, is_partial: bool, segmenter: Segmenter) -> dict[str, float]:
    """Return each class's IoU in percent.

    With partial labels, unpainted pixels count as being of none of the painted classes.
    """
    names, merged = dataset.classes.names, dataset.merging(segmenter.classes)
    confusion = Confusion([*names, ""])
    for rgb, truth in map(dataset.read, evenly_spaced(len(dataset), MOST_JUDGED)):
        truth = np.where(truth == VOID, len(names), truth) if is_partial else truth
        confusion.add(truth, merged[segmenter(rgb).labels])
    return confusion.iou({name: [name] for name in names})


def judge(site: Site, held_back: Dataset, old: Segmenter | None, new: Segmenter) -> Judgement:
    chosen, is_partial = evenly_spaced(len(held_back), MOST_JUDGED), bool(site.is_partial and old)
    same = unpainted = 0
    if is_partial and old:
        for rgb, truth in map(held_back.read, chosen):
            same += int((old(rgb).labels == new(rgb).labels)[truth == VOID].sum())
            unpainted += int((truth == VOID).sum())
    before = class_iou(held_back, is_partial, old) if old else None
    after = class_iou(held_back, is_partial, new)
    return Judgement(len(chosen), before, after, 100 * same / unpainted if unpainted else None)
