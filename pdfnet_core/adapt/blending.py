"""Blending the weights of models that share a start."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.model_file import Model


def blend(models: Sequence[Model], shares: Sequence[float] | None = None) -> Model:
    """Return the last of `models`, with the weighted mean of all their weights."""

    def mean(name: str) -> Array:
        tensors = [model.tensors[name] for model in models]
        return np.asarray(np.average(tensors, 0, shares), tensors[-1].dtype)

    return replace(models[-1], tensors={name: mean(name) for name in models[-1].tensors})
