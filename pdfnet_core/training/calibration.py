"""Scaling the logits, so that a confidence of 0.8 is right four times in five."""

from collections.abc import Callable, Sequence

import torch

from pdfnet_core.arrays import Pixels
from pdfnet_core.datasets import Dataset
from pdfnet_core.training.losses import SourceLoss
from pdfnet_core.training.recipe import Loss

_STRIDE = 8


def fit_logit_scale(
    logits_of: Callable[[Pixels], torch.Tensor], classes: Sequence[str], datasets: Sequence[Dataset]
) -> float:
    """Return the factor, from 1/2 to 2, that gives the least cross-entropy over the data sets."""
    scales = 2 ** torch.linspace(-1, 1, 41)
    losses = torch.zeros_like(scales)
    for dataset in datasets:
        loss = SourceLoss(Loss(), classes, dataset.classes.names, None, dataset.broader)
        for rgb, labels in map(dataset.read, range(len(dataset))):
            logits = logits_of(rgb)[..., ::_STRIDE, ::_STRIDE].cpu()
            truth = torch.from_numpy(labels)[None, ::_STRIDE, ::_STRIDE]
            losses += torch.stack([loss(logits * scale, truth) for scale in scales]) / len(dataset)
    return float(scales[losses.argmin()])
