"""A PDFNet's forward pass, loss and gradients on the C kernels, which are fast on a CPU."""

import threading
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from pdfnet_core.architecture import LATERALS, WIDTH
from pdfnet_core.arrays import Array
from pdfnet_core.models.pdfnet import PDFNet
from pdfnet_core.native import _native
from pdfnet_core.training.batches import Batch
from pdfnet_core.training.cpu_kernels.layers import Workers
from pdfnet_core.training.cpu_kernels.stages import (
    FusedBoxBranch,
    FusedStage,
    as_planes,
    padded,
)
from pdfnet_core.training.losses import LossSums, SourceLoss


def can_fuse(network: nn.Module) -> bool:
    """Say whether the kernels cover this network."""
    return (
        isinstance(network, PDFNet)
        and network.architecture.separable
        and network.classifier.out_channels <= WIDTH
        and network.classifier.weight.device.type == "cpu"
    )


class FusedBackend:
    """Runs `network` on the C kernels, and writes gradients into its parameters' `grad`.

    `narrow` stores features and their gradients in bfloat16. The arithmetic is always fp32.
    """

    def __init__(self, network: PDFNet, threads: int, narrow: bool = False) -> None:
        self._network, self._workers = network, Workers(threads, narrow)
        self._is_frozen = not any(p.requires_grad for p in network.stages.parameters())
        shares = np.split(network.classifier.weight.detach().numpy(), len(network.stages), axis=1)
        self._stages: list[FusedStage] = []
        for index, share in enumerate(shares):
            inherited = sum(map(len, network.architecture.stages[:index]))
            parts = network.glances(index), network.head(index), share
            self._stages.append(FusedStage(*parts, inherited, index % 2, self._workers))
        self._boxes = network.boxes and FusedBoxBranch(network.boxes, self._workers)

    def __call__(self, images: Tensor) -> list[Tensor]:
        """Return what `PDFNet.stage_logits` does, without gradients."""
        self._forward(images)
        classes = self._network.classifier.out_channels
        logits = [as_planes(stage.output, classes) for stage in self._stages]
        return [*logits, self._boxes.maps()] if self._boxes else logits

    @np.errstate(all="ignore")  # The loop reports a diverged run in one line.
    def learn(
        self,
        images: Tensor,
        batch: Batch,
        losses: Sequence[SourceLoss],
        stride: int,
        box_loss: Callable[[Tensor], Tensor] | None = None,
    ) -> Tensor:
        """Return the batch's loss and set every gradient, without building the full-size logits."""
        self._forward(images)
        sources = np.repeat(range(len(losses)), batch.sizes)
        covers = [padded(loss.covers[: loss.counted_rows]).numpy() for loss in losses]
        mistakes = [padded(loss.mistakes[: loss.counted_rows]).numpy() for loss in losses]
        sums = torch.zeros(len(images), max(map(len, covers)), WIDTH + 2)
        workers = self._workers
        labels = batch.labels.numpy()
        logits = [s.output for s in self._stages]
        emphasis = np.ones_like(labels) if batch.emphasis is None else batch.emphasis.numpy()
        lattice = [-(-side // stride) for side in labels.shape[1:]]
        probabilities = workers.features("probabilities", (1, len(images), *lattice))[0]
        size, classes = logits[0].shape[1:3], self._network.classifier.out_channels

        def run_kernel(table: Array, backward: bool) -> None:
            def work(image: int) -> None:
                cover, void = covers[sources[image]], losses[sources[image]].learns_void
                scratch = workers.floats(threading.get_ident(), 2 * size[0] * size[1] * WIDTH)
                _native.tally(
                    *(labels.shape[1:], batch.lattice, stride, size),
                    *(workers.narrow, classes, void, backward),
                    *(labels[image], emphasis[image], cover, mistakes[sources[image]]),
                    *(table[image, : len(cover)], probabilities[image], scratch),
                    *(stage[image] for stage in logits),
                )

            workers.each(len(images), work)

        run_kernel(sums.numpy(), backward=False)
        parts = [part.sum(0) for part in sums.requires_grad_().split(batch.sizes)]
        source_sums = [
            LossSums(part[:, :classes], part[:, WIDTH], part[:, WIDTH + 1]) for part in parts
        ]
        labelled = batch.labelled()
        total = sum(
            loss.from_sums(part) * loss.share(count, sum(labelled))
            for loss, part, count in zip(losses, source_sums, labelled, strict=True)
        )
        assert isinstance(total, Tensor)
        run_kernel(torch.autograd.grad(total, sums)[0].contiguous().numpy(), backward=True)
        maps_grad = None
        if self._boxes and box_loss:
            (box_term := box_loss(maps := self._boxes.maps().requires_grad_())).backward()
            total, maps_grad = total + box_term, maps.grad
        self._network.classifier.weight.grad = self._backward(maps_grad)
        return total.detach()

    def _forward(self, images: Tensor) -> None:
        planes, strided = images.contiguous().numpy(), self._network.architecture.strided
        size = [(side + strided) >> strided for side in planes.shape[2:]]
        source = patches = self._workers.features("patches", (1, len(planes), *size))
        how = planes.shape[2:], strided, self._workers.narrow
        self._workers.each(len(planes), lambda i: _native.patches(*how, planes[i], patches[0, i]))
        for stage in self._stages:
            source = stage.forward(source)
        if self._boxes:
            self._boxes.forward(self._stages[-LATERALS:])

    def _backward(self, maps_grad: Tensor | None) -> Tensor:
        """Backpropagate from the stages' outputs, which now hold their gradients.

        Return the classifier's gradient.
        """
        shares, coarser = [], None
        laterals = self._boxes.backward(maps_grad) if self._boxes and maps_grad is not None else []
        for stage in reversed(self._stages):
            lateral = laterals.pop() if laterals else None
            coarser, share = stage.backward(coarser, lateral, self._is_frozen)
            shares.append(share)
        return torch.from_numpy(np.concatenate(shares[::-1], axis=1))
