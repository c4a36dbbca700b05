"""An exponential moving average of the weights, which scores better than any one step's."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


class WeightAverage:
    """Averages over about the last `steps` steps, or the last tenth of the run if that is less."""

    def __init__(self, network: nn.Module, steps: int) -> None:
        stored = network.state_dict().values() if steps > 1 else ()
        self._live = [tensor for tensor in stored if tensor.is_floating_point()]
        self._steps, self._updates = steps, 0
        self._tensors = [tensor.clone() for tensor in self._live]

    def update(self) -> None:
        if self._live:
            self._updates += 1
            span = min(self._steps, 0.9 + self._updates / 10)
            torch._foreach_lerp_(self._tensors, self._live, 1 / span)

    def apply(self) -> None:
        """Give the network the averaged weights."""
        _copy(self._tensors, self._live)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Give the network the averaged weights inside a `with` block."""
        originals = [tensor.clone() for tensor in self._live]
        try:
            self.apply()
            yield
        finally:
            _copy(originals, self._live)

    def state(self) -> tuple[int, list[Tensor]]:
        return self._updates, self._tensors

    def load(self, updates: int, tensors: list[Tensor]) -> None:
        self._updates = updates
        _copy(tensors, self._tensors)


def _copy(sources: list[Tensor], targets: list[Tensor]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)
