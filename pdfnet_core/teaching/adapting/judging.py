"""Calibrating the new model, and comparing it with the old one on frames that were held back."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import torch

from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import VOID
from pdfnet_core.datasets import Dataset
from pdfnet_core.evaluation.metrics import Confusion
from pdfnet_core.model_file import Model
from pdfnet_core.models.pdfnet import normalise, restore
from pdfnet_core.segmenter import Segmenter
from pdfnet_core.teaching.adapting.site import Site, working_size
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


def spread(count: int, most: int) -> list[int]:
    return list(map(int, np.unique(np.linspace(0, count - 1, most).round()))) if count else []


def calibrated(model: Model, dataset: Dataset) -> Model:
    network = restore(model)

    @torch.no_grad()
    def logits(rgb: Pixels) -> torch.Tensor:
        image = torch.from_numpy(rgb).permute(2, 0, 1)[None].float()
        return torch.as_tensor(network(normalise(image, *model.scaling)))

    rgb = working_size(dataset.read(0)[0])
    few = [dataset.pairs[index] for index in spread(len(dataset), _MOST_CALIBRATING)]
    size = max(rgb.shape[1], 32), max(rgb.shape[0], 32)
    scale = fit_logit_scale(
        logits, model.classes.names, [dataclasses.replace(dataset, pairs=few, size=size)]
    )
    scaled = {"classifier.weight": model.tensors["classifier.weight"] * np.float32(scale)}
    return dataclasses.replace(model, tensors=model.tensors | scaled)


def judge(site: Site, held_back: Dataset, old: Segmenter | None, new: Segmenter) -> Judgement:
    """With partial labels, unpainted pixels count as being of none of the painted classes."""
    names = held_back.classes.names
    matrices = {own: Confusion([*names, ""]) for own in (old, new) if own}
    chosen, same, unpainted = spread(len(held_back), MOST_JUDGED), 0, 0
    for rgb, truth in map(held_back.read, chosen):
        labels = {own: own(rgb).labels for own in matrices}
        is_open = truth == VOID
        if site.is_partial and old:
            same, unpainted = (
                same + (labels[old] == labels[new])[is_open].sum(),
                unpainted + is_open.sum(),
            )
            truth = np.where(is_open, len(names), truth)
        for own, matrix in matrices.items():
            matrix.add(truth, held_back.merging(own.classes)[labels[own]])
    iou = {own: matrix.iou({name: [name] for name in names}) for own, matrix in matrices.items()}
    unchanged = float(100 * same / unpainted) if unpainted else None
    return Judgement(len(chosen), iou[old] if old else None, iou[new], unchanged)
