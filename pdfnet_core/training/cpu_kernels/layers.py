"""One convolution and its batch norm on the C kernels, forward and back.

Features are arrays of (blocks, images, height, width, pixel), so nothing is concatenated. Each
layer keeps only its convolution's output: the next one applies the norm and ReLU as it reads.
"""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdfnet_core.architecture import NORM_EPSILON, WIDTH
from pdfnet_core.arrays import Array
from pdfnet_core.models.pdfnet import ConvNorm
from pdfnet_core.native import _native

NO_GRAD: Array = np.empty(0, np.float32)
"""Stands for the gradient of the image, which nothing needs."""


class Workers:
    """Shares a batch's images between threads, and keeps the memory that a step uses."""

    def __init__(self, threads: int, narrow: bool) -> None:
        self._threads, self.narrow = threads, narrow
        self._pool = ThreadPoolExecutor(threads)
        self._buffers: dict[object, Array] = {}

    def split(self, images: int, work: Callable[[range], list[Array]]) -> list[Array]:
        """Run `work` on ranges of images, and add up what it returns."""
        parts = min(self._threads, images)
        ranges = [range(images * i // parts, images * (i + 1) // parts) for i in range(parts)]
        others = self._pool.map(work, ranges[1:])
        return [sum(terms[1:], terms[0]) for terms in zip(work(ranges[0]), *others, strict=True)]

    def each(self, images: int, work: Callable[[int], None]) -> None:
        def several(part: range) -> list[Array]:
            for image in part:
                work(image)
            return []

        self.split(images, several)

    def floats(self, owner: object, count: int) -> Array:
        """Return a buffer that `owner` reuses, as fresh pages cost more than the arithmetic."""
        if owner not in self._buffers or self._buffers[owner].size < count:
            # NumPy asks for huge pages, but does not align to cache lines.
            memory = np.zeros(count + 16, np.float32)
            self._buffers[owner] = memory[-memory.ctypes.data % 64 // 4 :]
        return self._buffers[owner][:count]

    def features(self, owner: object, shape: Sequence[int]) -> Array:
        """Return `owner`'s memory as pixels of (blocks, images, height, width)."""
        pixel = WIDTH >> self.narrow
        return self.floats(owner, math.prod(shape[:4]) * pixel).reshape(*shape[:4], pixel)


class Convolution:
    """A depthwise convolution, or with dilation 0 a 1x1 one. Channels are padded to 32."""

    def __init__(self, workers: Workers, dilation: int) -> None:
        self._workers, self._dilation = workers, dilation

    def forward(self, source: Array, activation: Array, weight: Array) -> Array:
        """Fill `output`, and return its sums and sums of squares."""
        self._source, self._activation, self._weight = source, activation, weight
        blocks = len(source) if self._dilation else 1
        self.output = self._workers.features(self, (blocks, *source.shape[1:]))

        def work(images: range) -> list[Array]:
            sums = np.zeros((2, blocks * WIDTH))
            self._run(images, sums)
            return [sums]

        return self._workers.split(source.shape[1], work)[0]

    def backward(
        self, grad: Array, norm_terms: Array, source_grad: Array, accumulate: bool
    ) -> list[Array]:
        """Fill `source_grad`; return the sums that the source's norm needs, and the weight's."""

        def work(images: range) -> list[Array]:
            sums = np.zeros((2, len(self._source) * WIDTH))
            weight_grad = np.zeros_like(self._weight)
            self._run(images, sums, grad, norm_terms, source_grad, weight_grad, accumulate)
            return [sums, weight_grad]

        return self._workers.split(grad.shape[1], work)

    def _run(self, images: range, sums: Array, *grads: Any) -> None:
        source, weight = self._source, self._weight
        scratch = self._workers.floats(("matrix", images.start), 2 * len(source) * WIDTH**2)
        how = self._workers.narrow, self._dilation, (len(weight), weight[0].size)
        buffers = source, self._activation, weight, self.output, sums, scratch
        _native.convolve(source.shape[:4], (images.start, images.stop), *how, *buffers, *grads)


class Layer:
    """A `ConvNorm` on the kernels. It shares the unit's tensors, which must not be replaced.

    `forward` returns the convolution's output, and the norm and ReLU to apply when reading it.
    """

    def __init__(self, unit: ConvNorm, workers: Workers) -> None:
        self._norm = norm = unit.norm
        self._workers = workers
        self._conv = Convolution(workers, unit.conv.dilation[0] if unit.conv.groups > 1 else 0)
        self._parameters: list[Tensor] = [unit.conv.weight, norm.weight, norm.bias]
        self._weight, self._gain, self._bias = (p.detach().numpy() for p in self._parameters)
        self._running = [buffer.numpy() for buffer in norm.buffers() if buffer.is_floating_point()]

    def forward(self, source: Array, activation: Array) -> tuple[Array, Array]:
        sums = self._conv.forward(source, activation, self._weight)
        self.output = self._conv.output
        self._count = count = math.prod(source.shape[1:4])
        self._mean, variance = self._running
        if self._norm.training:
            self._mean, squares = sums[:, : len(self._gain)] / count
            variance = np.maximum(squares - self._mean**2, 0)
            batch = self._mean, variance * (count / max(count - 1, 1))
            for running, current in zip(self._running, batch, strict=True):
                running += (current - running) * self._norm.momentum
        self._inverse_std = (variance + NORM_EPSILON) ** -0.5
        self._scale = self._gain * self._inverse_std
        return self.output, self._terms(self._scale, self._bias - self._mean * self._scale, 0)

    def moments(self, grad: Array) -> Array:
        """Return the sums that `backward` takes, for one block's gradient that no kernel made."""

        def work(images: range) -> list[Array]:
            sums, part = np.zeros((2, WIDTH)), slice(images.start, images.stop)
            _native.moments(self._workers.narrow, grad[0, part], self.output[0, part], sums)
            return [sums]

        return self._workers.split(grad.shape[1], work)[0]

    def backward(self, grad: Array, sums: Array, source_grad: Array, accumulate: bool) -> Array:
        bias_grad, weighted = sums[:, : len(self._gain)]
        gain_grad = (weighted - self._mean * bias_grad) * self._inverse_std
        share = self._scale / -self._count * self._norm.training
        slope = share * self._inverse_std * gain_grad
        norm_terms = self._terms(self._scale, slope, share * bias_grad - slope * self._mean)
        sums, weight_grad = self._conv.backward(grad, norm_terms, source_grad, accumulate)
        for parameter, grad in zip(
            self._parameters, (weight_grad, gain_grad, bias_grad), strict=True
        ):
            parameter.grad = torch.from_numpy(grad.astype(np.float32, copy=False))
        return sums

    def _terms(self, *three: Array | float) -> Array:
        return terms(len(self.output), *three, channels=len(self._gain))


def terms(blocks: int, *three: Array | float, channels: int | None = None) -> Array:
    """Return a table of (3, channels) for the kernels, such as a scale, a shift and a floor."""
    rows = np.zeros((3, blocks * WIDTH), np.float32)
    rows[0, :channels], rows[1, :channels], rows[2, :channels] = three
    return rows
