"""Fused GPU kernels for the glance module, the heads and the decoder.

A program takes PIXELS consecutive pixels. Sums are in float32, whatever the features' type.
"""

# Triton reads a parameter's annotation as its type on the device, so the kernels leave them off.
# mypy: allow-untyped-defs, allow-untyped-decorators, allow-incomplete-defs

import torch
import triton
import triton.language as tl
from torch import Tensor

from pdfnet_core.architecture import WIDTH
from pdfnet_core.engines.blocks import Layer, Module

_PIXELS = 64
_LEAST_DOT_SIDE = 16
_SIZES = [
    f"{of}{side}" for of in ("", "image_", "stage_", "source_") for side in ("height", "width")
]
# Triton would compile again whenever a size became, or ceased to be, a multiple of 16.
_for_any_size = triton.jit(do_not_specialize=_SIZES)


@triton.jit
def _pixels(height, width, PIXELS: tl.constexpr):
    pixel = tl.program_id(0) * PIXELS + tl.arange(0, PIXELS)[:, None]
    return pixel, pixel // width, pixel % width, pixel < height * width


@triton.jit
def _depthwise(source, step, kernel, bias, channel, y, x, height, width, dilation):
    total = tl.zeros((y.shape[0], channel.shape[1]), tl.float32) + tl.load(bias + channel)
    for tap in tl.static_range(9):
        row, column = y + (tap // 3 - 1) * dilation, x + (tap % 3 - 1) * dilation
        inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        values = tl.load(source + (row * width + column) * step + channel, inside, 0.0)
        total += values.to(tl.float32) * tl.load(kernel + channel * 9 + tap).to(tl.float32)
    return total


@_for_any_size
def stem_kernel(
    image, kernel, bias, out, image_height, image_width, height, width, stride, PIXELS: tl.constexpr
):
    pixel, y, x, valid = _pixels(height, width, PIXELS)
    lane, depth = tl.arange(0, 32)[None, :], tl.arange(0, 32)[:, None]
    row, column = y * stride + lane % 9 // 3 - 1, x * stride + lane % 3 - 1
    inside = (
        (lane < 27) & (row >= 0) & (row < image_height) & (column >= 0) & (column < image_width)
    )
    windows = tl.load(image + (row * image_width + column) * 3 + lane // 9, inside, 0.0)
    total = tl.dot(windows, tl.load(kernel + lane * 27 + depth, depth < 27, 0.0))
    tl.store(out + pixel * 32 + lane, tl.maximum(total + tl.load(bias + lane), 0), valid)


@_for_any_size
def mix_kernel(
    source, spread, spread_bias, kernel, bias, out, step, height, width, dilation,
    CHANNELS: tl.constexpr, PIXELS: tl.constexpr,
):  # fmt: skip
    pixel, y, x, valid = _pixels(height, width, PIXELS)
    lane, depth = tl.arange(0, 32)[None, :], tl.arange(0, 32)[:, None]
    total = tl.zeros((PIXELS, 32), tl.float32)
    for first in range(0, CHANNELS, 32):
        block = _depthwise(
            source, step, spread, spread_bias, first + lane, y, x, height, width, dilation
        )
        weights = tl.load(kernel + lane * CHANNELS + first + depth)
        total += tl.dot(tl.maximum(block, 0).to(weights.dtype), weights)
    tl.store(out + pixel * 32 + lane, tl.maximum(total + tl.load(bias + lane), 0), valid)


@_for_any_size
def refine_kernel(
    source, kernel, bias, residual, out, out_step, height, width, dilation,
    JOIN: tl.constexpr, PIXELS: tl.constexpr,
):  # fmt: skip
    pixel, y, x, valid = _pixels(height, width, PIXELS)
    lane = tl.arange(0, 32)[None, :]
    total = _depthwise(source, 32, kernel, bias, lane, y, x, height, width, dilation)
    if JOIN:
        total += tl.load(residual + pixel * 32 + lane, valid, 0.0)
    tl.store(out + pixel * out_step + lane, tl.maximum(total, 0), valid)


@_for_any_size
def head_kernel(
    features, kernel, bias, share, out, height, width, classes,
    CHANNELS: tl.constexpr, SLOTS: tl.constexpr, PIXELS: tl.constexpr,
):  # fmt: skip
    pixel, _y, _x, valid = _pixels(height, width, PIXELS)
    lane, depth = tl.arange(0, 32)[None, :], tl.arange(0, 32)[:, None]
    label, hidden = tl.arange(0, SLOTS)[None, :], tl.arange(0, SLOTS)[:, None]
    total = tl.zeros((PIXELS, SLOTS), tl.float32)
    for first in range(0, CHANNELS, 32):
        block = tl.load(features + pixel * CHANNELS + first + lane, valid, 0.0)
        total += tl.dot(
            block, tl.load(kernel + label * CHANNELS + first + depth, label < classes, 0.0)
        )
    total = tl.maximum(total + tl.load(bias + label, label < classes, 0.0), 0)
    weights = tl.load(share + label * classes + hidden, (label < classes) & (hidden < classes), 0.0)
    tl.store(out + pixel * SLOTS + label, tl.dot(total.to(weights.dtype), weights), valid)


@triton.jit
def _resized(source, source_height, source_width, y, x, height, width, valid, SLOTS: tl.constexpr):
    """Sample bilinearly with aligned corners, in integer arithmetic so that positions are exact."""
    row, column = y * (source_height - 1), x * (source_width - 1)
    top, left = row // (height - 1), column // (width - 1)
    down, across = row % (height - 1) / (height - 1), column % (width - 1) / (width - 1)
    total = tl.zeros((y.shape[0], SLOTS), tl.float32)
    for corner in tl.static_range(4):
        at = tl.minimum(top + corner // 2, source_height - 1) * source_width
        at += tl.minimum(left + corner % 2, source_width - 1)
        weight = (down if corner // 2 else 1 - down) * (across if corner % 2 else 1 - across)
        total += weight * tl.load(source + at * SLOTS + tl.arange(0, SLOTS)[None, :], valid, 0.0)
    return total


@_for_any_size
def add_kernel(
    stage,
    logits,
    stage_height,
    stage_width,
    height,
    width,
    SLOTS: tl.constexpr,
    PIXELS: tl.constexpr,
):
    pixel, y, x, valid = _pixels(height, width, PIXELS)
    at = logits + pixel * SLOTS + tl.arange(0, SLOTS)[None, :]
    enlarged = _resized(stage, stage_height, stage_width, y, x, height, width, valid, SLOTS)
    tl.store(at, tl.load(at, valid, 0.0) + enlarged, valid)


@_for_any_size
def label_kernel(
    logits, out, source_height, source_width, height, width, classes,
    SLOTS: tl.constexpr, PIXELS: tl.constexpr,
):  # fmt: skip
    pixel, y, x, valid = _pixels(height, width, PIXELS)
    scores = _resized(logits, source_height, source_width, y, x, height, width, valid, SLOTS)
    scores = tl.where(tl.arange(0, SLOTS)[None, :] < classes, scores, float("-inf"))
    total = tl.sum(tl.exp(scores - tl.max(scores, 1)[:, None]), 1)[:, None]
    tl.store(out + pixel, tl.argmax(scores, 1)[:, None].to(tl.uint8), valid)
    tl.store(out + height * width + pixel, (255 / total + 0.5).to(tl.uint8), valid)


class TritonOperations:
    """The fused kernels, for PDFNets only. cuDNN is faster at DFNet's full convolutions."""

    def __init__(self, classes: int, pixels: int = _PIXELS) -> None:
        self._classes, self._pixels = classes, pixels
        self._slots = max(_LEAST_DOT_SIDE, triton.next_power_of_2(classes))

    def glance(self, module: Module, source: Tensor, stride: int, out: Tensor) -> None:
        size, dilation = out.shape[:2], module.dilation
        mixed, refined = (out.new_empty(*size, WIDTH) for _ in range(2))
        if module.spread:
            layout = source.stride(1), *size, dilation, source.shape[2]
            self._launch(mix_kernel, size, source, *module.spread, *module.mix, mixed, *layout)
        else:
            layout = *source.shape[:2], *size, stride
            self._launch(stem_kernel, size, source, *module.mix, mixed, *layout)
        first = mixed, *module.refine1, mixed, refined, WIDTH
        self._launch(refine_kernel, size, *first, *size, dilation, False)
        second = refined, *module.refine2, mixed, out, out.stride(1)
        self._launch(refine_kernel, size, *second, *size, dilation, True)

    def stage_logits(self, head: Layer, share: Tensor, features: Tensor) -> Tensor:
        size, channels = features.shape[:2], features.shape[2]
        out = features.new_empty(*size, self._slots)
        layout = *size, self._classes, channels, self._slots
        self._launch(head_kernel, size, features, *head, share, out, *layout)
        return out

    def decode(self, stages: list[Tensor], out: Tensor) -> None:
        logits, size, frame = stages[0], stages[0].shape[:2], out.shape[1:]
        for stage in stages[1:]:
            self._launch(add_kernel, size, stage, logits, *stage.shape[:2], *size, self._slots)
        self._launch(label_kernel, frame, logits, out, *size, *frame, self._classes, self._slots)

    def _launch(self, kernel: "triton.JITFunction", size: torch.Size, *arguments: object) -> None:
        kernel[(triton.cdiv(size.numel(), self._pixels),)](*arguments, self._pixels)
