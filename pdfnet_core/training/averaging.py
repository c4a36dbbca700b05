"""A running average of the weights, which scores better than any one step's."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


class Average:
    """Over about the last `steps` steps, and never more than the last tenth of those so far."""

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

    def adopt(self) -> None:
        """Give the network the averaged weights."""
        _copy(self._tensors, self._live)

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Give the network the averaged weights for a while."""
        own = [tensor.clone() for tensor in self._live]
        try:
            self.adopt()
            yield
        finally:
            _copy(own, self._live)

    def state(self) -> tuple[int, list[Tensor]]:
        return self._updates, self._tensors

    def load(self, updates: int, tensors: list[Tensor]) -> None:
        self._updates = updates
        _copy(tensors, self._tensors)


def _copy(sources: list[Tensor], targets: list[Tensor]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.copy_(source)
