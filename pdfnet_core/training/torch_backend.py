"""The forward and backward passes in torch, for GPUs and for networks that the C kernels lack."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from pdfnet_core.errors import one_line
from pdfnet_core.models.pdfnet import PDFNet
from pdfnet_core.training.batches import Batch
from pdfnet_core.training.losses import SourceLoss, sample_logits

_log = logging.getLogger(__name__)
_SHAPES_KEPT = 4


class TorchBackend:
    """Has the same two calls as `FusedBackend`. `mixed` asks for 16-bit arithmetic on a GPU."""

    def __init__(self, network: nn.Module, device: torch.device, mixed: bool) -> None:
        self._network, self._device, on_gpu = network, device, device.type == "cuda"
        has_bf16 = on_gpu and torch.cuda.get_device_capability(device) >= (8, 0)
        self._half = torch.bfloat16 if has_bf16 else torch.float16
        self._autocast = mixed and on_gpu
        self.scaler = torch.amp.GradScaler(device.type, enabled=self._autocast and not has_bf16)
        self._forward = _StageLogits(network.to(memory_format=torch.channels_last))  # type: ignore[call-overload]
        self._training_forward: Callable[[Tensor], list[Tensor]] = self._forward
        if on_gpu and isinstance(network, PDFNet):
            self._training_forward = _CudaGraphs(network)
        elif torch.distributed.is_initialized() and not isinstance(network, PDFNet):
            self._training_forward = DistributedDataParallel(
                self._forward, find_unused_parameters=True
            )

    def __call__(self, images: Tensor) -> list[Tensor]:
        """Return what `PDFNet.stage_logits` does. A baseline counts as one stage."""
        return list(self._forward(images))

    def learn(
        self,
        images: Tensor,
        batch: Batch,
        losses: Sequence[SourceLoss],
        stride: int,
        box_loss: Callable[[Tensor], Tensor] | None = None,
    ) -> Tensor:
        """Return the batch's loss, and set every gradient, times the scaler's factor."""
        # torch captures graphs, and checks for bfloat16, on the current GPU and not the tensors'.
        with (
            torch.cuda.device_of(images),
            torch.autocast(self._device.type, self._half, self._autocast, cache_enabled=False),
        ):
            outputs = self._training_forward(images)
        maps = outputs.pop() if isinstance(self._network, PDFNet) and self._network.boxes else None
        labels, labelled = batch.labels.to(self._device), batch.labelled()
        rows, columns = (slice(first, None, stride) for first in batch.lattice)
        logits = sample_logits(outputs, labels.shape[1:], batch.lattice, stride).split(batch.sizes)
        weights = torch.ones_like(labels) if batch.emphasis is None else batch.emphasis.to(labels)
        sampled = (plane[:, rows, columns].split(batch.sizes) for plane in (labels, weights))
        parts = zip(losses, labelled, logits, *sampled, strict=True)
        total = torch.stack(
            [loss(*inputs) * loss.share(count, sum(labelled)) for loss, count, *inputs in parts]
        ).sum()
        if box_loss and maps is not None:
            total = total + box_loss(maps)
        self._network.zero_grad()
        self.scaler.scale(total).backward()
        return total.detach()


class _StageLogits(nn.Module):
    """Makes `stage_logits` the `forward` method, which is all that DDP and CUDA graphs wrap."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> list[Tensor]:
        if isinstance(self.network, PDFNet):
            return self.network.stage_logits(images)
        return [self.network(images)]


class _CudaGraphs:
    """Runs the forward and backward passes as two CUDA graphs, in place of a thousand launches.

    Each graph keeps its own memory, so only the first few batch shapes get one.
    """

    def __init__(self, network: PDFNet) -> None:
        self._plain = _StageLogits(network)
        self._graphs: dict[torch.Size, Any] = {}

    def __call__(self, images: Tensor) -> list[Tensor]:
        if images.shape not in self._graphs and len(self._graphs) < _SHAPES_KEPT:
            self._graphs[images.shape] = self._capture(images)
        return list(self._graphs.get(images.shape, self._plain)(images))

    def _capture(self, images: Tensor) -> Any:
        # The trial passes would count in the batch norms' statistics.
        buffers = [(buffer, buffer.clone()) for buffer in self._plain.buffers()]
        try:
            # Capturing replaces a module's `forward`, so each graph needs a new wrapper.
            return torch.cuda.make_graphed_callables(
                _StageLogits(self._plain.network), (images.clone(),)
            )
        except RuntimeError as error:
            _log.warning("training without a CUDA graph, which failed: %s", one_line(error)[:200])
            return self._plain
        finally:
            for buffer, earlier in buffers:
                buffer.copy_(earlier)
