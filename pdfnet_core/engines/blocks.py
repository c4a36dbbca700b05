"""The network for inference in torch: batch norms folded, and nothing concatenated.

Each stage has one buffer of (height, width, channels), into which its modules write side by side.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.nn import functional

from pdfnet_core.architecture import LATERALS, WIDTH
from pdfnet_core.engines.folding import classifier_shares, folded
from pdfnet_core.engines.reference import decide
from pdfnet_core.model_file import Model
from pdfnet_core.models.pdfnet import repeat, resize


class Layer(NamedTuple):
    kernel: Tensor
    bias: Tensor


@dataclass(frozen=True)
class Module:
    dilation: int
    spread: Layer | None
    mix: Layer
    refine1: Layer
    refine2: Layer


class Operations(Protocol):
    """The steps that fused kernels can replace. Features are views of (height, width, channels)."""

    def glance(self, module: Module, source: Tensor, stride: int, out: Tensor) -> None: ...

    def stage_logits(self, head: Layer, share: Tensor, features: Tensor) -> Tensor: ...

    def decode(self, stages: list[Tensor], out: Tensor) -> None:
        """Fill `out`, of (2, height, width), with labels and confidence."""


class TorchOperations:
    def glance(self, module: Module, source: Tensor, stride: int, out: Tensor) -> None:
        def convolve(x: Tensor, layer: Layer, stride: int = 1) -> Tensor:
            padding = layer.kernel.shape[2] // 2 * module.dilation
            groups = x.shape[1] // layer.kernel.shape[1]
            return functional.conv2d(x, *layer, stride, padding, module.dilation, groups)

        x = as_batch(source)
        if module.spread:
            x = convolve(x, module.spread).relu_()
        mixed = convolve(x, module.mix, stride).relu_()
        refined = convolve(convolve(mixed, module.refine1).relu_(), module.refine2)
        torch.clamp(refined.add_(mixed), min=0, out=as_batch(out))

    def stage_logits(self, head: Layer, share: Tensor, features: Tensor) -> Tensor:
        return functional.linear(_pointwise(features, head), share)

    def decode(self, stages: list[Tensor], out: Tensor) -> None:
        logits, *coarser = map(as_batch, stages)
        for stage in coarser:
            logits = logits + resize(stage, logits.shape[2:])
        if logits.shape[2:] != out.shape[1:]:
            logits = resize(logits, out.shape[1:])
        torch.stack(decide(logits), out=out)


@dataclass(frozen=True)
class _BoxBranch:
    laterals: list[Layer]
    glance: Module
    head: Layer
    output: Tensor

    def __call__(self, stages: list[Tensor], operations: Operations) -> Tensor:
        size, joined = stages[0].shape[:2], LATERALS * WIDTH
        features = stages[0].new_empty(*size, joined + WIDTH)
        for index, (lateral, stage) in enumerate(zip(self.laterals, stages, strict=True)):
            block = as_batch(_pointwise(stage, lateral))
            target = as_batch(features[..., index * WIDTH : (index + 1) * WIDTH])
            target.copy_(repeat(block, 1 << index, size) if index else block)
        operations.glance(self.glance, features[..., :joined], 1, features[..., joined:])
        maps = functional.linear(_pointwise(features, self.head), self.output)
        return maps.permute(2, 0, 1).float().contiguous()


def _pointwise(features: Tensor, layer: Layer) -> Tensor:
    return functional.linear(features, layer.kernel.flatten(1), layer.bias).relu_()


class FoldedNetwork:
    def __init__(
        self, model: Model, device: torch.device, dtype: torch.dtype, operations: Operations
    ) -> None:
        def layer(unit: str) -> Layer:
            return Layer(*(torch.tensor(part).to(device, dtype) for part in folded(model, unit)))

        def module(name: str, dilation: int) -> Module:
            spread = (
                layer(f"{name}.spread") if f"{name}.spread.conv.weight" in model.tensors else None
            )
            return Module(
                dilation, spread, *(layer(f"{name}.{u}") for u in ("mix", "refine1", "refine2"))
            )

        self._operations, self._dtype = operations, dtype
        self._stride, self._flip = 1 + model.architecture.strided, model.channel_order == "bgr"
        mean, std = torch.tensor([model.mean, model.std], device=device)
        self._gain, self._offset = 1 / (255 * std), -mean / std
        self._stages = [
            (
                [module(f"stages.{stage}.{i}", dilation) for i, dilation in enumerate(dilations)],
                layer(f"heads.{stage}"),
                torch.tensor(share[:, :, 0, 0]).to(device, dtype).contiguous(),
            )
            for stage, (dilations, share) in enumerate(
                zip(model.architecture.stages, classifier_shares(model), strict=True)
            )
        ]
        self._boxes = model.boxes and _BoxBranch(
            [layer(f"boxes.laterals.{index}") for index in range(LATERALS)],
            module("boxes.glance", 1),
            layer("boxes.head"),
            torch.tensor(model.tensors["boxes.output.weight"][:, :, 0, 0]).to(device, dtype),
        )

    def __call__(self, rgb: Tensor, out: Tensor) -> Tensor | None:
        """Fill `out` with labels and confidence, and return any box maps.

        Nothing here waits for the device or copies from the host, so a graph can hold it.
        """
        image = torch.addcmul(self._offset, rgb.flip(2) if self._flip else rgb, self._gain)
        height, width = (-(-side // self._stride) for side in rgb.shape[:2])
        source, stride, used, logits = image.to(self._dtype), self._stride, 0, []
        added = []
        for modules, head, share in self._stages:
            features = source.new_empty(height, width, used + WIDTH * len(modules))
            if used:
                as_batch(features[..., :used]).copy_(functional.avg_pool2d(as_batch(source), 2))
                source = features[..., :used]
            for module in modules:
                self._operations.glance(module, source, stride, features[..., used : used + WIDTH])
                used += WIDTH
                source, stride = features[..., :used], 1
            logits.append(self._operations.stage_logits(head, share, features))
            added.append(features[..., -WIDTH * len(modules) :])
            height, width = height // 2, width // 2
        self._operations.decode(logits, out)
        return self._boxes(added[-LATERALS:], self._operations) if self._boxes else None


def as_batch(features: Tensor) -> Tensor:
    """View features of (height, width, channels) as (1, channels, height, width)."""
    return features[None].permute(0, 3, 1, 2)
