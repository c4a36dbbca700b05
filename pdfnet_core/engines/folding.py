"""Folding batch norms into the convolutions before them."""

import numpy as np

from pdfnet_core.architecture import NORM_EPSILON
from pdfnet_core.arrays import Array
from pdfnet_core.model_file import Model


def folded(model: Model, unit: str) -> tuple[Array, Array]:
    """Return the kernel and bias that do what the unit's convolution and batch norm do."""
    gain, bias, mean, variance = (
        model.tensors[f"{unit}.norm.{part}"].astype(np.float64)
        for part in ("weight", "bias", "running_mean", "running_var")
    )
    scale = gain / np.sqrt(variance + NORM_EPSILON)
    return model.tensors[f"{unit}.conv.weight"] * scale[:, None, None, None], bias - mean * scale


def classifier_shares(model: Model) -> list[Array]:
    """Return the part of the last 1x1 convolution that reads each stage."""
    return np.split(model.tensors["classifier.weight"], len(model.architecture.stages), axis=1)
