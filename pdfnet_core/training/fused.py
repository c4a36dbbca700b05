"""`PDFNet.votes`, its loss and their gradients on the C kernels: many times torch's CPU speed."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pdfnet_core import _native
from pdfnet_core.architecture import WIDTH
from pdfnet_core.arrays import Array
from pdfnet_core.models.pdfnet import Glance, PDFNet
from pdfnet_core.training.batches import Batch
from pdfnet_core.training.fused_layers import NO_GRAD, Convolution, Layer, Workers, terms
from pdfnet_core.training.losses import SourceLoss, Tally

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

    Gradients replace the parameters' `grad`. `narrow` keeps
    features and their gradients in bfloat16; the arithmetic is always fp32.
    """

    def __init__(self, network: PDFNet, threads: int, narrow: bool = False) -> None:
        self._network, self._workers = network, Workers(threads, narrow)
        self._stages = [
            _Stage(network, index, self._workers) for index in range(len(network.stages))
        ]

    def __call__(self, images: Tensor) -> list[Tensor]:
        return list(_Autograd.apply(self, images, self._network.classifier.weight))

    def forward(self, images: Tensor) -> list[Tensor]:
        self._vote(images)
        classes = self._network.classifier.out_channels
        return [_as_floats(stage.vote)[..., :classes].permute(0, 3, 1, 2) for stage in self._stages]

    def backward(self, vote_grads: tuple[Tensor, ...]) -> Tensor:
        for stage, grad in zip(self._stages, vote_grads, strict=True):
            _overwrite(stage.vote, grad.permute(0, 2, 3, 1))
        return self._from_votes()

    def learn(
        self, images: Tensor, batch: Batch, losses: Sequence[SourceLoss], stride: int
    ) -> Tensor:
        """Return the batch's loss and set every gradient, without ever holding the logits."""
        self._vote(images)
        sources = np.repeat(range(len(losses)), batch.sizes)
        covers = [_padded(loss.covers[: loss.counted_rows]).numpy() for loss in losses]
        sums = torch.zeros(len(images), max(map(len, covers)), WIDTH + 2)
        workers, labels, votes = self._workers, batch.labels.numpy(), [s.vote for s in self._stages]
        emphasis = np.ones_like(labels) if batch.emphasis is None else batch.emphasis.numpy()
        lattice = [-(-side // stride) for side in labels.shape[1:]]
        probabilities = workers.features("probabilities", (1, len(images), *lattice))[0]
        size, classes = votes[0].shape[1:3], self._network.classifier.out_channels

        def tally(table: Array, backward: bool) -> None:
            def work(image: int) -> None:
                own, void = covers[sources[image]], losses[sources[image]].learns_void
                scratch = workers.floats(threading.get_ident(), 2 * size[0] * size[1] * WIDTH)
                _native.tally(
                    *(labels.shape[1:], batch.lattice, stride, size),
                    *(workers.narrow, classes, void, backward),
                    *(labels[image], emphasis[image], own, table[image, : len(own)]),
                    *(probabilities[image], scratch),
                    *(vote[image] for vote in votes),
                )

            workers.each(len(images), work)

        tally(sums.numpy(), backward=False)
        parts = [part.sum(0) for part in sums.requires_grad_().split(batch.sizes)]
        tallies = [Tally(part[:, :classes], part[:, WIDTH], part[:, WIDTH + 1]) for part in parts]
        total = sum(
            loss.of_tally(own) * loss.share(size, len(images))
            for loss, own, size in zip(losses, tallies, batch.sizes, strict=True)
        )
        assert isinstance(total, Tensor)
        tally(torch.autograd.grad(total, sums)[0].contiguous().numpy(), backward=True)
        self._network.classifier.weight.grad = self._from_votes()
        return total.detach()

    def _vote(self, images: Tensor) -> None:
        planes, strided = images.contiguous().numpy(), self._network.architecture.strided
        size = [(side + strided) >> strided for side in planes.shape[2:]]
        source = patches = self._workers.features("patches", (1, len(planes), *size))
        how = planes.shape[2:], strided, self._workers.narrow
        self._workers.each(len(planes), lambda i: _native.patches(*how, planes[i], patches[0, i]))
        for stage in self._stages:
            source = stage.forward(source)

    def _from_votes(self) -> Tensor:
        """Go back from the gradients that have replaced the votes; return the classifier's."""
        shares, coarser = [], None
        for stage in reversed(self._stages):
            coarser, share = stage.backward(coarser)
            shares.append(share)
        return torch.from_numpy(np.concatenate(shares[::-1], axis=1))


class _Autograd(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, fused: FusedVotes, images: Tensor, _: Tensor) -> tuple[Tensor, ...]:
        ctx.fused = fused
        return tuple(fused.forward(images))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[None, None, Tensor]:
        return None, None, ctx.fused.backward(grads)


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

        def moments(images: range) -> list[Array]:
            sums, own = np.zeros((2, WIDTH)), slice(images.start, images.stop)
            _native.moments(self._workers.narrow, grad[0, own], self._refine2.output[0, own], sums)
            return [sums]

        (sums,) = self._workers.split(grad.shape[1], moments)
        inner = self._workers.features("inner", grad.shape)
        sums = self._refine2.backward(grad, sums, inner, accumulate=False)
        sums = self._refine1.backward(inner, sums, grad, accumulate=True)
        inner = self._workers.features("inner", source_grad.shape) if self._spread else NO_GRAD
        sums = self._mix.backward(grad, sums, inner, accumulate=False)
        if self._spread:
            self._spread.backward(inner, sums, source_grad, accumulate=True)


class _Stage:
    """The modules of one size, their head, and its share of the classifier."""

    def __init__(self, network: PDFNet, index: int, workers: Workers) -> None:
        self._index, self._workers = index, workers
        self._modules = [_Module(glance, workers) for glance in network.glances(index)]
        self._is_frozen = not any(p.requires_grad for p in network.stages.parameters())
        self._inherited = sum(map(len, network.architecture.stages[:index]))
        self._head, self._share = Layer(network.head(index), workers), Convolution(workers, 0)
        classifier = network.classifier.weight.detach().numpy()
        self._share_weight = np.split(classifier, len(network.stages), axis=1)[index]

    def forward(self, source: Array) -> Array:
        """Fill `vote` and return the features, from the finer stage's or the image's patches."""
        images, height, width = source.shape[1:4]
        size = (height // 2, width // 2) if self._inherited else (height, width)
        shape = (self._inherited + len(self._modules), images, *size)
        self._features = features = self._workers.features(self, shape)
        if self._inherited:
            self._pool(source, features, backward=False)
        for block, module in enumerate(self._modules, self._inherited):
            module.forward(features[:block] if block else source, features[block])
        hidden = self._head.forward(features, terms(len(features), 1, 0, 0))
        self._share.forward(*hidden, self._share_weight.copy())
        self.vote = self._share.output[0]
        return features

    def backward(self, coarser_grad: Array | None) -> tuple[Array, Array]:
        """Return the gradients of the inherited features and of the classifier's share."""
        inner = self._workers.features("inner", self._share.output.shape)
        sums, share_grad = self._share.backward(self._share.output, terms(1, 1, 0, 0), inner, False)
        grad = self._workers.features(("grad", self._index % 2), self._features.shape)
        if self._is_frozen:
            self._head.backward(inner, sums, grad, accumulate=False)
            return grad, share_grad
        if coarser_grad is not None:
            self._pool(grad, coarser_grad, backward=True)
        self._head.backward(inner, sums, grad, accumulate=coarser_grad is not None)
        for block, module in reversed(list(enumerate(self._modules, self._inherited))):
            module.backward(grad[block : block + 1], grad[:block])
        return grad[: self._inherited], share_grad

    def _pool(self, fine: Array, coarse: Array, backward: bool) -> None:
        def work(image: int) -> None:
            for own, pooled in zip(fine[:, image], coarse[: len(fine), image], strict=True):
                _native.pool(own.shape[:2], self._workers.narrow, own, pooled, backward)

        self._workers.each(fine.shape[1], work)


def _padded(channels: Tensor) -> Tensor:
    return nn.functional.pad(channels, (0, WIDTH - channels.shape[-1]))


def _as_floats(pixels: Array) -> Tensor:
    """native/stored.h describes narrow pixels."""
    stored = torch.from_numpy(pixels)
    if pixels.shape[-1] == WIDTH:
        return stored.clone()
    pairs: Tensor = stored.view(torch.bfloat16).unflatten(-1, (-1, 2))
    return pairs.mT.flatten(-2).float()


def _overwrite(pixels: Array, channels: Tensor) -> None:
    stored, values = torch.from_numpy(pixels), _padded(channels)
    if pixels.shape[-1] != WIDTH:
        stored, values = stored.view(torch.bfloat16), values.unflatten(-1, (2, -1)).mT.flatten(-2)
    stored.copy_(values)
