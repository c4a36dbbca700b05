"""A PDFNet's modules, stages and box branch on the C kernels, forward and back."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from pdfnet_core.architecture import LATERALS, WIDTH
from pdfnet_core.arrays import Array
from pdfnet_core.models.pdfnet import BoxBranch, ConvNorm, Glance, repeat
from pdfnet_core.native import _native
from pdfnet_core.training.cpu_kernels.layers import NO_GRAD, Convolution, Layer, Workers, terms

_NO_FLOOR = -np.inf

AddGrad = Callable[[Array], object]
"""Adds to the gradient of the blocks that a stage's own modules made."""


class _Module:
    """A `Glance`."""

    def __init__(self, glance: Glance, workers: Workers) -> None:
        self._workers = workers
        self._spread = Layer(glance.spread, workers) if glance.spread else None
        self._mix = Layer(glance.mix, workers)
        self._refine1 = Layer(glance.refine1, workers)
        self._refine2 = Layer(glance.refine2, workers)

    def forward(self, source: Array, output: Array) -> None:
        if self._spread:
            mixed = self._mix.forward(*self._spread.forward(source, terms(len(source), 1, 0, 0)))
        else:
            mixed = self._mix.forward(source, terms(1, 1, 0, _NO_FLOOR))
        refined = self._refine2.forward(*self._refine1.forward(*mixed))
        activations, narrow = np.stack([mixed[1], refined[1]]), self._workers.narrow
        self._workers.each(
            len(output),
            lambda i: _native.join(
                narrow, mixed[0][0, i], refined[0][0, i], activations, output[i]
            ),
        )

    def backward(self, grad: Array, source_grad: Array) -> None:
        """Add to `source_grad`. `grad` has passed the module's last ReLU, and is overwritten."""
        sums = self._refine2.moments(grad)
        inner = self._workers.features("inner", grad.shape)
        sums = self._refine2.backward(grad, sums, inner, accumulate=False)
        sums = self._refine1.backward(inner, sums, grad, accumulate=True)
        inner = self._workers.features("inner", source_grad.shape) if self._spread else NO_GRAD
        sums = self._mix.backward(grad, sums, inner, accumulate=False)
        if self._spread:
            self._spread.backward(inner, sums, source_grad, accumulate=True)


class FusedStage:
    """The modules of one size, their head, and the 1x1 convolution from that to the logits.

    Its first `inherited` blocks of 32 channels are pooled from the finer stage. Stages with the
    same `grad_owner` share a gradient buffer.
    """

    def __init__(
        self,
        glances: Sequence[Glance],
        head: ConvNorm,
        share: Array,
        inherited: int,
        grad_owner: object,
        workers: Workers,
    ) -> None:
        self._inherited, self._grad_owner, self._workers = inherited, grad_owner, workers
        self._modules = [_Module(glance, workers) for glance in glances]
        self._head, self._share = Layer(head, workers), Convolution(workers, 0)
        self._share_weight = share

    def forward(self, source: Array) -> Array:
        """Fill `output` and return the features, from the finer stage's or the image's patches."""
        images, height, width = source.shape[1:4]
        size = (height // 2, width // 2) if self._inherited else (height, width)
        features = self.allocate((images, *size))
        if self._inherited:
            self._pool(source, features, backward=False)
        self.complete(source)
        return features

    def allocate(self, shape: Sequence[int]) -> Array:
        """Return features of (images, height, width), whose inherited blocks are still empty."""
        self._features = self._workers.features(
            self, (self._inherited + len(self._modules), *shape)
        )
        self.added = self._features[self._inherited :]
        return self._features

    def complete(self, patches: Array = NO_GRAD) -> None:
        features = self._features
        for block, module in enumerate(self._modules, self._inherited):
            module.forward(features[:block] if block else patches, features[block])
        hidden = self._head.forward(features, terms(len(features), 1, 0, 0))
        self._share.forward(*hidden, self._share_weight.copy())
        self.output = self._share.output[0]

    def backward(
        self, coarser_grad: Array | None, lateral: AddGrad | None = None, is_frozen: bool = False
    ) -> tuple[Array, Array]:
        """Return the gradients of the inherited features and of the share."""
        inner = self._workers.features("inner", self._share.output.shape)
        sums, share_grad = self._share.backward(self._share.output, terms(1, 1, 0, 0), inner, False)
        grad = self._workers.features(("grad", self._grad_owner), self._features.shape)
        if is_frozen:
            self._head.backward(inner, sums, grad, accumulate=False)
            return grad, share_grad
        if coarser_grad is not None:
            self._pool(grad, coarser_grad, backward=True)
        self._head.backward(inner, sums, grad, accumulate=coarser_grad is not None)
        if lateral:
            lateral(grad[self._inherited :])
        for block, module in reversed(list(enumerate(self._modules, self._inherited))):
            module.backward(grad[block : block + 1], grad[:block])
        return grad[: self._inherited], share_grad

    def _pool(self, fine: Array, coarse: Array, backward: bool) -> None:
        def work(image: int) -> None:
            for block, pooled in zip(fine[:, image], coarse[: len(fine), image], strict=True):
                _native.pool(block.shape[:2], self._workers.narrow, block, pooled, backward)

        self._workers.each(fine.shape[1], work)


class FusedBoxBranch:
    """One more stage, which inherits a block from each lateral. torch does the cheap repeating."""

    def __init__(self, branch: BoxBranch, workers: Workers) -> None:
        self._output, self._workers = branch.output, workers
        self._laterals = [Layer(unit, workers) for unit in branch.laterals]  # type: ignore[arg-type]
        weight = branch.output.weight.detach().numpy()
        self._stage = FusedStage([branch.glance], branch.head, weight, LATERALS, self, workers)

    def forward(self, stages: Sequence[FusedStage]) -> None:
        features = self._stage.allocate(stages[0].added.shape[1:4])
        self._repeats: list[tuple[Tensor, Tensor]] = []
        for index, (lateral, stage) in enumerate(zip(self._laterals, stages, strict=True)):
            output, activation = lateral.forward(stage.added, terms(len(stage.added), 1, 0, 0))
            activated = self._workers.features("inner", output.shape) if index else features
            # A module's join with nothing to add is a plain activation.
            both = np.stack([activation, np.zeros_like(activation)])
            _native.join(self._workers.narrow, output[0], output[0], both, activated[0])
            if index:
                with torch.enable_grad():
                    coarse = as_planes(activated[0]).requires_grad_()
                    repeated = repeat(coarse, 1 << index, features.shape[2:4])
                self._repeats.append((coarse, repeated))
                overwrite(features[index], repeated.detach())
        self._stage.complete()

    def maps(self) -> Tensor:
        return as_planes(self._stage.output, self._output.out_channels)

    def backward(self, maps_grad: Tensor) -> list[AddGrad]:
        """Set the branch's gradients, and return a function for each lateral that does the rest."""
        overwrite(self._stage.output, maps_grad)
        grad, output_grad = self._stage.backward(None)
        self._output.weight.grad = torch.from_numpy(output_grad)
        grads = [grad[:1]]
        for index, (coarse, repeated) in enumerate(self._repeats, 1):
            lateral_grad = self._workers.features((self, index), self._laterals[index].output.shape)
            overwrite(
                lateral_grad[0], torch.autograd.grad(repeated, coarse, as_planes(grad[index]))[0]
            )
            grads.append(lateral_grad)
        return [
            partial(lateral.backward, lateral_grad, lateral.moments(lateral_grad), accumulate=True)
            for lateral, lateral_grad in zip(self._laterals, grads, strict=True)
        ]


def padded(channels: Tensor) -> Tensor:
    return nn.functional.pad(channels, (0, WIDTH - channels.shape[-1]))


def as_planes(pixels: Array, channels: int = WIDTH) -> Tensor:
    """Return a block as floats of (images, channels, height, width). See native/stored.h."""
    stored = torch.from_numpy(pixels)
    if pixels.shape[-1] == WIDTH:
        floats = stored.clone()
    else:
        words = stored.view(torch.int32)
        floats = torch.cat([words << 16, words & -0x10000], -1).view(torch.float32)
    return floats[..., :channels].permute(0, 3, 1, 2)


def overwrite(pixels: Array, planes: Tensor) -> None:
    """Store planes of (images, channels, height, width) in a block, the reverse of `as_planes`."""
    stored, values = torch.from_numpy(pixels), padded(planes.permute(0, 2, 3, 1))
    if pixels.shape[-1] == WIDTH:
        stored.copy_(values)
    else:
        low, high = (values.view(torch.int32) + 0x8000).chunk(2, -1)
        torch.bitwise_or((low >> 16) & 0xFFFF, high & -0x10000, out=stored.view(torch.int32))
