"""The two ways to learn: a whole reader from random weights, or new kinds for a trained one."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pdfnet_core.arrays import Array
from pdfnet_core.detection.reader_file import NOTHING, ReaderModel, head_sizes
from pdfnet_core.detection.reader_network import FEATURES, find_features, head_logits, softmax
from pdfnet_core.training.reader.batches import Batches, Targets
from pdfnet_core.training.reader.memory import find_centres, recall, summarize
from pdfnet_core.training.reader.network import ReaderNetwork
from pdfnet_core.training.reader.patches import UNKNOWN

_REAL_WEIGHT, _DESIGN_WEIGHT = 0.5, 0.4
# These crops are summarized in the reader's memory.
_MOST_REMEMBERED_BATCHES = 100
_RECALLED_A_STEP, _RECALLED_WEIGHT = 2048, 30


class Learner(Protocol):
    kinds: tuple[str, ...]
    module: nn.Module

    def loss(self, inputs: Array, targets: Targets, rng: np.random.Generator) -> Tensor: ...

    def tensors(self, batches: Batches, steps: int) -> dict[str, Array]:
        """Return all that the reader's file holds."""


class WholeReader:
    """It also learns to tell the other signs' drawings apart, with a head that is not kept.

    That keeps the features rich enough to refuse unknown signs, and to learn new kinds from.
    """

    def __init__(self, kinds: Sequence[str], designs: int, bfloat16: bool) -> None:
        self.kinds, self._bfloat16 = tuple(kinds), bfloat16
        self._network = ReaderNetwork(head_sizes(len(kinds)) | {"design": max(designs, 1)})
        self.module: nn.Module = self._network

    def loss(self, inputs: Array, targets: Targets, rng: np.random.Generator) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, self._bfloat16):
            logits = self._network(torch.from_numpy(inputs))
        is_light, real, kind, state, design = (torch.from_numpy(own).long() for own in targets)
        real_losses = functional.binary_cross_entropy_with_logits(
            logits["real"].gather(1, is_light[:, None])[:, 0], real.float(), reduction="none"
        )
        total = _REAL_WEIGHT * real_losses[real != UNKNOWN].sum()
        for head, truth, weight in (
            ("kind", kind, 1),
            ("state", state, 1),
            ("design", design, _DESIGN_WEIGHT),
        ):
            total = total + weight * functional.cross_entropy(
                logits[head], truth, ignore_index=UNKNOWN, reduction="sum"
            )
        return total / len(inputs)

    def tensors(self, batches: Batches, steps: int) -> dict[str, Array]:
        tensors = self._network.tensors(("real", "kind", "state"))
        return tensors | summarize(*_features_of_signs(tensors, batches, steps))


class NewKinds:
    """Learns only the outputs of the kinds that it has crops of. Everything else stays as it was.

    Features drawn from the reader's memory teach those outputs to leave all other signs alone.
    """

    def __init__(self, start: ReaderModel, taught: Sequence[str]) -> None:
        self._start = start
        self.kinds = tuple(dict.fromkeys((*start.kinds, *taught)))
        self._added = len(self.kinds) - len(start.kinds)
        self._columns = [(NOTHING, *self.kinds).index(kind) for kind in taught]
        # A new kind begins as a less likely copy of "nothing", which is how it was read so far.
        weight, bias = start.tensors["kind.weight"], start.tensors["kind.bias"]
        self._weight = torch.tensor(np.hstack([weight, weight[:, :1].repeat(self._added, 1)]))
        self._bias = torch.tensor(np.append(bias, (bias[:1] - 3).repeat(self._added)))
        self._change = nn.Linear(FEATURES, len(taught))
        nn.init.zeros_(self._change.weight)
        nn.init.zeros_(self._change.bias)
        self.module: nn.Module = self._change

    def _head(self) -> tuple[Tensor, Tensor]:
        columns = torch.tensor(self._columns)
        return (
            self._weight.index_add(1, columns, self._change.weight.T),
            self._bias.index_add(0, columns, self._change.bias),
        )

    def loss(self, inputs: Array, targets: Targets, rng: np.random.Generator) -> Tensor:
        tensors, (weight, bias) = self._start.tensors, self._head()
        recalled = recall(tensors, _RECALLED_A_STEP, rng)
        as_before = np.pad(
            softmax(head_logits(tensors, "kind", recalled)), ((0, 0), (0, self._added))
        )
        own, old = (
            torch.from_numpy(features).relu() @ weight + bias
            for features in (find_features(tensors, inputs), recalled)
        )
        truth = torch.from_numpy(targets.kind)
        learning = functional.cross_entropy(own, truth, ignore_index=UNKNOWN, reduction="sum")
        keeping = functional.cross_entropy(old, torch.from_numpy(as_before))
        return learning / len(inputs) + _RECALLED_WEIGHT * keeping

    def tensors(self, batches: Batches, steps: int) -> dict[str, Array]:
        start, (weight, bias) = self._start.tensors, self._head()
        centres, _ = find_centres(*_features_of_signs(start, batches, steps))
        return start | {
            "kind.weight": weight.detach().numpy(),
            "kind.bias": bias.detach().numpy(),
            "memory.centres": np.concatenate([start["memory.centres"], centres]),
        }


def _features_of_signs(
    tensors: dict[str, Array], batches: Batches, steps: int
) -> tuple[Array, Array]:
    """Return features and kinds from the first batches."""
    features, kinds = [], []
    for inputs, targets in map(batches, range(min(steps, _MOST_REMEMBERED_BATCHES))):
        if (known := targets.kind != UNKNOWN).any():
            features.append(find_features(tensors, inputs[known]))
            kinds.append(targets.kind[known])
    return np.concatenate(features), np.concatenate(kinds)
