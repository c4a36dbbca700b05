"""`PDFNet.votes` and its gradient on the C kernels, several times faster than torch on a CPU.

Features are arrays of (blocks, images, height, width, 32), so nothing is concatenated. Each layer
keeps only its convolution's output: the next layer applies the batch norm and ReLU as it reads.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pdfnet_core import _native
from pdfnet_core.architecture import NORM_EPSILON, WIDTH
from pdfnet_core.arrays import Array
from pdfnet_core.models.pdfnet import ConvNorm, Glance, PDFNet

_NO_FLOOR = -np.inf


def can_fuse(network: nn.Module) -> bool:
    """Say whether the kernels cover this network."""
    return (
        isinstance(network, PDFNet)
        and network.architecture.separable
        and network.classifier.out_channels <= WIDTH
        and network.classifier.weight.device.type == "cpu"
    )


class FusedVotes:
    """Stands in for `network.votes`; the votes last until the next call.

    Gradients hold in training mode only, and replace the parameters' `grad`.
    """

    def __init__(self, network: PDFNet, threads: int) -> None:
        self._network = network
        workers = _Workers(threads)
        self._stages = [
            _Stage(network, index, workers) for index in range(len(network.architecture.stages))
        ]

    def __call__(self, images: Tensor) -> list[Tensor]:
        return list(_Autograd.apply(self, images, self._network.classifier.weight))

    def forward(self, images: Tensor) -> list[Tensor]:
        patches = _patches(images, stride=1 + self._network.architecture.strided)
        votes = [self._stages[0].forward(patches)]
        for finer, stage in zip(self._stages, self._stages[1:], strict=False):
            votes.append(stage.forward(finer.features))
        classes = self._network.classifier.out_channels
        return [_channels_first(vote)[:, :classes] for vote in votes]

    def backward(self, vote_grads: tuple[Tensor, ...]) -> Tensor:
        shares, coarser = [], None
        for stage, grad in zip(reversed(self._stages), reversed(vote_grads), strict=True):
            coarser, share = stage.backward(grad, coarser)
            shares.append(share)
        return torch.cat(shares[::-1], dim=1)


class _Autograd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, fused: FusedVotes, images: Tensor, _: Tensor) -> tuple[Tensor, ...]:
        ctx.fused = fused
        return tuple(fused.forward(images))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[None, None, Tensor]:
        return None, None, ctx.fused.backward(grads)


class _Workers:
    """Shares a batch's images between threads, and the buffers that layers use only briefly."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._pool = ThreadPoolExecutor(threads)
        self._buffers: dict[object, Array] = {}

    def split(self, images: int, work: Callable[[tuple[int, int]], list[Array]]) -> list[Array]:
        """Run `work` on ranges of images, and add up what it returns."""
        parts = min(self._threads, images)
        ranges = [(images * i // parts, images * (i + 1) // parts) for i in range(parts)]
        others = self._pool.map(work, ranges[1:])
        return [sum(terms[1:], terms[0]) for terms in zip(work(ranges[0]), *others, strict=True)]

    def buffer(self, owner: object, shape: tuple[int, ...]) -> Array:
        """Return `owner`'s memory: fresh pages each step would cost more than the arithmetic."""
        size = int(np.prod(shape))
        if owner not in self._buffers or self._buffers[owner].size < size:
            # From torch, which aligns it to cache lines.
            self._buffers[owner] = torch.zeros(size).numpy()
        return self._buffers[owner][:size].reshape(shape)


class _Convolution:
    """A depthwise convolution, or with dilation 0 a 1x1 one. Channels are padded to 32."""

    def __init__(self, workers: _Workers, dilation: int) -> None:
        self._workers, self._dilation = workers, dilation

    def forward(self, source: Array, activation: Array, weight: Tensor) -> Array:
        """Fill `output`, and return its sums and sums of squares."""
        self._source, self._activation, self._shape = source, activation, weight.shape
        matrix = weight.detach().numpy().reshape(len(weight), -1)
        if self._dilation:
            self._weight = matrix.reshape(-1, WIDTH, 9).transpose(0, 2, 1).copy()
        else:
            self._weight = np.zeros((len(source), WIDTH, WIDTH), np.float32)
            self._weight.reshape(-1, WIDTH)[: matrix.shape[1], : len(matrix)] = matrix.T
        blocks = len(source) if self._dilation else 1
        self.output = self._workers.buffer(self, (blocks, *source.shape[1:]))

        def work(images: tuple[int, int]) -> list[Array]:
            sums = np.zeros((blocks, 2, WIDTH))
            self._run(images, self._weight, sums)
            return [sums]

        return self._workers.split(source.shape[1], work)[0]

    def backward(
        self, grad: Array, norm_terms: Array, source_grad: Array, accumulate: bool
    ) -> tuple[Array, Tensor]:
        """Fill `source_grad`; return the sums that the source's norm needs, and the weight's."""
        weight = self._weight if self._dilation else self._weight.transpose(0, 2, 1).copy()

        def work(images: tuple[int, int]) -> list[Array]:
            sums, weight_grad = np.zeros((len(weight), 2, WIDTH)), np.zeros_like(weight)
            self._run(images, weight, sums, grad, norm_terms, source_grad, weight_grad, accumulate)
            return [sums, weight_grad]

        sums, weight_grad = self._workers.split(grad.shape[1], work)
        if self._dilation:
            matrix = weight_grad.transpose(0, 2, 1)
        else:
            matrix = weight_grad.reshape(-1, WIDTH).T[: self._shape[0], : self._shape[1:].numel()]
        return sums, torch.from_numpy(matrix.copy()).view(self._shape)

    def _run(self, images: tuple[int, int], weight: Array, sums: Array, *grads: Any) -> None:
        shape, buffers = self._source.shape[:4], (self._source, self._activation, weight)
        _native.convolve(shape, images, self._dilation, *buffers, self.output, sums, *grads)


class _Layer:
    """A `ConvNorm`. Its result is `output` seen through `activation`."""

    def __init__(self, unit: ConvNorm, workers: _Workers) -> None:
        self._unit = unit
        self._conv = _Convolution(workers, unit.conv.dilation[0] if unit.conv.groups > 1 else 0)

    def forward(self, source: Array, activation: Array) -> tuple[Array, Array]:
        sums = self._conv.forward(source, activation, self._unit.conv.weight)
        norm, self.output = self._unit.norm, self._conv.output
        self._count = self.output[0].size // WIDTH
        assert norm.running_mean is not None and norm.running_var is not None and norm.momentum
        if norm.training:
            self._mean = sums[:, 0] / self._count
            variance = np.maximum(sums[:, 1] / self._count - self._mean**2, 0)
            unbiased = variance * self._count / max(self._count - 1, 1)
            norm.running_mean.lerp_(self._per_channel(self._mean), norm.momentum)
            norm.running_var.lerp_(self._per_channel(unbiased), norm.momentum)
        else:
            self._mean, variance = _in_blocks(norm.running_mean), _in_blocks(norm.running_var)
        self._inverse_std = (variance + NORM_EPSILON) ** -0.5
        self._scale = _in_blocks(norm.weight) * self._inverse_std
        shift = _in_blocks(norm.bias) - self._mean * self._scale
        return self.output, _terms(len(shift), self._scale, shift, 0)

    def backward(self, grad: Array, sums: Array, source_grad: Array, accumulate: bool) -> Array:
        bias_grad = sums[:, 0]
        gain_grad = (sums[:, 1] - self._mean * bias_grad) * self._inverse_std
        slope = -self._scale * self._inverse_std * gain_grad / self._count
        offset = -self._scale * bias_grad / self._count - slope * self._mean
        terms = _terms(len(slope), self._scale, slope, offset)
        sums, self._unit.conv.weight.grad = self._conv.backward(
            grad, terms, source_grad, accumulate
        )
        self._unit.norm.weight.grad = self._per_channel(gain_grad)
        self._unit.norm.bias.grad = self._per_channel(bias_grad)
        return sums

    def _per_channel(self, blocks: Array) -> Tensor:
        return torch.from_numpy(blocks.ravel()[: self._unit.norm.num_features].astype(np.float32))


class _Module:
    """A `Glance`."""

    def __init__(self, glance: Glance, workers: _Workers) -> None:
        self._workers = workers
        self._spread = _Layer(glance.spread, workers) if glance.spread else None
        self._mix = _Layer(glance.mix, workers)
        self._refine1 = _Layer(glance.refine1, workers)
        self._refine2 = _Layer(glance.refine2, workers)

    def forward(self, source: Array, output: Array) -> None:
        if self._spread:
            mixed = self._mix.forward(*self._spread.forward(source, _terms(len(source), 1, 0, 0)))
        else:
            mixed = self._mix.forward(source, _terms(1, 1, 0, _NO_FLOOR))
        refined = self._refine2.forward(*self._refine1.forward(*mixed))
        _native.join(mixed[0], refined[0], np.stack([mixed[1], refined[1]]), output)

    def backward(self, grad: Array, source_grad: Array) -> None:
        """Add to `source_grad`. `grad` has passed the module's last ReLU, and is overwritten."""
        sums = np.zeros((1, 2, WIDTH))
        _native.moments(grad, self._refine2.output, sums)
        inner = self._workers.buffer("inner", grad.shape)
        sums = self._refine2.backward(grad, sums, inner, accumulate=False)
        sums = self._refine1.backward(inner, sums, grad, accumulate=True)
        inner = self._workers.buffer("inner", source_grad.shape if self._spread else grad.shape)
        sums = self._mix.backward(grad, sums, inner, accumulate=False)
        if self._spread:
            self._spread.backward(inner, sums, source_grad, accumulate=True)


class _Stage:
    """The modules of one size, their head, and its share of the classifier."""

    def __init__(self, network: PDFNet, index: int, workers: _Workers) -> None:
        self._network, self._index, self._workers = network, index, workers
        self._modules = [_Module(glance, workers) for glance in network.glances(index)]
        self._inherited = sum(map(len, network.architecture.stages[:index]))
        self._head = _Layer(network.head(index), workers)
        self._share = _Convolution(workers, 0)

    def forward(self, source: Array) -> Array:
        """Return the vote, from the finer stage's features or else the image's patches."""
        images, height, width = source.shape[1:4]
        size = (height // 2, width // 2) if self._inherited else (height, width)
        shape = (self._inherited + len(self._modules), images, *size, WIDTH)
        self.features = features = self._workers.buffer(self, shape)
        if self._inherited:
            _native.pool(source.shape[2:4], source, features[: self._inherited], False)
        for block, module in enumerate(self._modules, self._inherited):
            module.forward(features[:block] if block else source, features[block])
        share = self._network.classifier.weight.chunk(len(self._network.stages), 1)[self._index]
        self._share.forward(*self._head.forward(features, _terms(len(features), 1, 0, 0)), share)
        return self._share.output

    def backward(self, vote_grad: Tensor, coarser_grad: Array | None) -> tuple[Array, Tensor]:
        """Return the gradients of the inherited features and of the classifier's share."""
        padded = self._workers.buffer("vote", self._share.output.shape)
        _channels_first(padded)[:, : vote_grad.shape[1]] = vote_grad
        inner = self._workers.buffer("inner", padded.shape)
        sums, share_grad = self._share.backward(padded, _terms(1, 1, 0, 0), inner, False)
        grad = self._workers.buffer(("grad", self._index % 2), self.features.shape)
        if coarser_grad is not None:
            _native.pool(grad.shape[2:4], grad, coarser_grad, True)
        self._head.backward(inner, sums, grad, accumulate=coarser_grad is not None)
        for block, module in reversed(list(enumerate(self._modules, self._inherited))):
            module.backward(grad[block : block + 1], grad[:block])
        return grad[: self._inherited], share_grad


def _patches(images: Tensor, stride: int) -> Array:
    """Lay each 3x3x3 window out as a pixel, which makes the first convolution a 1x1 one."""
    windows = functional.pad(images, (1, 1, 1, 1)).unfold(2, 3, stride).unfold(3, 3, stride)
    patches = torch.zeros(len(images), *windows.shape[2:4], WIDTH)
    patches[..., :27].unflatten(3, (3, 3, 3)).copy_(windows.permute(0, 2, 3, 1, 4, 5))
    return patches.numpy()[None]


def _channels_first(block: Array) -> Tensor:
    return torch.from_numpy(block[0]).permute(0, 3, 1, 2)


def _in_blocks(per_channel: Tensor) -> Array:
    blocks = np.zeros((-(-len(per_channel) // WIDTH), WIDTH))
    blocks.ravel()[: len(per_channel)] = per_channel.detach().numpy()
    return blocks


def _terms(blocks: int, *three: Array | float) -> Array:
    terms = np.empty((blocks, 3, WIDTH), np.float32)
    terms[:, 0], terms[:, 1], terms[:, 2] = three
    return terms
