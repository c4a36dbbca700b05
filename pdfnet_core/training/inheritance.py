"""Copying a starting model's weights into a network whose classes may differ."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from pdfnet_core.arrays import Array
from pdfnet_core.classes import class_mapping, spelling
from pdfnet_core.errors import PdfnetError
from pdfnet_core.model_file import Model
from pdfnet_core.models.pdfnet import PDFNet

_log = logging.getLogger(__name__)


def parent_classes(
    old: Sequence[str], new: Sequence[str], broader: Mapping[str, str]
) -> list[int | None]:
    """Return, for each new class, the old one of its name, or else the first that it covers."""
    covered = class_mapping(old, new, broader).tolist()
    same = {spelling(name): label for label, name in enumerate(old)}
    same |= {name: label for label, name in enumerate(old)}
    return [
        same.get(name, same.get(spelling(name), covered.index(label) if label in covered else None))
        for label, name in enumerate(new)
    ]


def inherit(
    network: PDFNet, start: Model, names: Sequence[str], broader: Mapping[str, str]
) -> Array:
    """Give the network all of `start` that its classes can use. Return which of them are new.

    Each head has a channel for each class. With as many classes or more, every old class that is
    still there gets exactly its old logits.
    """
    old, stages = start.classes.names, len(network.heads)
    rows = parent_classes(old, names, broader)
    known = [label for label, row in enumerate(rows) if row is not None]
    shares = start.tensors["classifier.weight"].reshape(len(old), stages, -1)[
        [row for row in rows if row is not None]
    ]
    tensors = network.tensors() | {
        n: t for n, t in start.tensors.items() if n.startswith("stages.")
    }
    _inherit_boxes(tensors, start)
    classifier = tensors["classifier.weight"].reshape(len(names), stages, -1)
    classifier[known] = 0
    for stage in range(stages if known else 0):
        use = np.abs(shares[:, stage] * start.tensors[f"heads.{stage}.norm.weight"]).sum(0)
        channels = np.sort(np.argsort(-use, kind="stable")[: len(names)])
        classifier[known, stage, : len(channels)] = shares[:, stage, channels]
        for name, values in start.tensors.items():
            if name.startswith(f"heads.{stage}."):
                tensors[name][: len(channels)] = values[channels]
    network.load_state_dict({name: torch.tensor(t) for name, t in tensors.items()}, strict=False)
    warn_of_lost([name for label, name in enumerate(old) if label not in rows])
    return np.array([row is None for row in rows])


def warn_of_lost(lost: Sequence[str]) -> None:
    if lost:
        _log.warning(
            "the starting model's classes %s are not the data's, and are lost; "
            "`pdfnet adapt --unpainted unlabelled` adds a class beside them",
            ", ".join(lost),
        )


def _inherit_boxes(tensors: dict[str, Array], start: Model) -> None:
    """Copy the box branch. The planes of new classes follow the old ones, and stay random."""
    for name in tensors.keys() & start.tensors.keys():
        if name.startswith("boxes."):
            tensors[name][: len(start.tensors[name])] = start.tensors[name]


class NewClassesOnly:
    """Freezes every weight that an old class's logits depend on, so nothing is forgotten."""

    def __init__(self, network: PDFNet, is_new: Array, old_channels: int) -> None:
        if not is_new.any() or len(is_new) <= old_channels:
            raise PdfnetError("the data adds no class to the starting model's; set learn=all")
        network.stages.requires_grad_(False)
        if network.boxes:
            network.boxes.requires_grad_(False)
        self._old_rows = [(network.classifier.weight, np.flatnonzero(~is_new).tolist())]
        self._old_rows += [(p, list(range(old_channels))) for p in network.heads.parameters()]
        for stage in range(len(network.heads)):
            # A new channel's ReLU starts open.
            network.head(stage).norm.bias.data[old_channels:] = 1

    def mask_gradients(self) -> None:
        for parameter, rows in self._old_rows:
            assert parameter.grad is not None
            parameter.grad[rows] = 0
