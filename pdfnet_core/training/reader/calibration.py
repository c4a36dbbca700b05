"""Scales each head's logits so that its outputs are chances on the validation crops."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax

from pdfnet_core.arrays import Array
from pdfnet_core.detection.reader_network import head_logits
from pdfnet_core.training.reader.batches import Targets
from pdfnet_core.training.reader.patches import UNKNOWN

_LEAST_CROPS = 100


def calibrated(tensors: Mapping[str, Array], features: Array, targets: Targets) -> dict[str, Array]:
    """Return the tensors with a temperature for kinds and for states, and Platt's scaling for real.

    A head with too few crops to go by stays as it is.
    """
    result = {name: tensor.copy() for name, tensor in tensors.items()}
    for head, truth in (("kind", targets.kind), ("state", targets.state)):
        if (known := truth != UNKNOWN).sum() >= _LEAST_CROPS:
            gain = _gain(head_logits(tensors, head, features[known]), truth[known])
            result[f"{head}.weight"] *= gain
            result[f"{head}.bias"] *= gain
    logits = head_logits(tensors, "real", features)
    for column in (0, 1):
        known = (targets.real != UNKNOWN) & (targets.is_light == column)
        if known.sum() >= _LEAST_CROPS and len(np.unique(targets.real[known])) == 2:
            gain, shift = _gain_and_shift(logits[known, column], targets.real[known])
            result["real.weight"][:, column] *= gain
            result["real.bias"][column] = gain * result["real.bias"][column] + shift
    return result


def _gain(logits: Array, truth: Array) -> float:
    def loss(gain: float) -> float:
        return float(-log_softmax(gain * logits.astype(float), 1)[range(len(truth)), truth].mean())

    return float(minimize_scalar(loss, bounds=(0.3, 2), method="bounded").x)


def _gain_and_shift(logits: Array, truth: Array) -> tuple[float, float]:
    def loss(line: Array) -> float:
        return float(np.logaddexp(0, (1 - 2 * truth) * (line[0] * logits + line[1])).mean())

    gain, shift = minimize(loss, (1.0, 0.0), bounds=((0.1, 3), (-5, 5))).x
    return float(gain), float(shift)
