"""A network's passes, forward and back, as two CUDA graphs in place of a thousand launches."""

import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from pdfnet_core.errors import one_line

_log = logging.getLogger(__name__)
_SHAPES_KEPT = 4


class CapturedVotes:
    """Each graph keeps its own memory, so only the first few shapes of batch get one.

    `make` gives a new module over the same weights, since capturing replaces its `forward`.
    """

    def __init__(self, make: Callable[[], nn.Module]) -> None:
        self._make, self._plain = make, make()
        self._graphs: dict[torch.Size, Any] = {}

    def __call__(self, images: Tensor) -> list[Tensor]:
        if images.shape not in self._graphs and len(self._graphs) < _SHAPES_KEPT:
            self._graphs[images.shape] = self._capture(images)
        return list(self._graphs.get(images.shape, self._plain)(images))

    def _capture(self, images: Tensor) -> Any:
        # The trial passes would count in the batch norms' statistics.
        buffers = [(buffer, buffer.clone()) for buffer in self._plain.buffers()]
        try:
            return torch.cuda.make_graphed_callables(self._make(), (images.clone(),))
        except RuntimeError as error:
            _log.warning("training without a CUDA graph, which failed: %s", one_line(error)[:200])
            return self._plain
        finally:
            for buffer, earlier in buffers:
                buffer.copy_(earlier)
