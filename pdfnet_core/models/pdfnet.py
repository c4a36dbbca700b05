"""PDFNet, its -2S form and DFNet (Daliparthi, arXiv 2109.10083), from one definition."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from pdfnet_core.architecture import LATERALS, NORM_EPSILON, WIDTH, Architecture
from pdfnet_core.arrays import Array
from pdfnet_core.model_file import Model


class ConvNorm(nn.Module):
    """A convolution without bias, then batch norm."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int,
        dilation: int = 1,
        stride: int = 1,
        groups: int = 1,
    ) -> None:
        super().__init__()
        padding = dilation * (size // 2)
        self.conv = nn.Conv2d(inputs, outputs, size, stride, padding, dilation, groups, bias=False)
        self.norm = nn.BatchNorm2d(outputs, NORM_EPSILON)

    def forward(self, x: Tensor) -> Tensor:
        normalised: Tensor = self.norm(self.conv(x))
        return normalised


class Glance(nn.Module):
    """The paper's glance module, which reads any number of channels and gives 32."""

    def __init__(self, inputs: int, dilation: int, separable: bool, stride: int = 1) -> None:
        super().__init__()
        self.dilation = dilation
        if separable:
            self.spread: ConvNorm | None = ConvNorm(inputs, inputs, 3, dilation, groups=inputs)
            self.mix = ConvNorm(inputs, WIDTH, 1)
        else:
            self.spread = None
            self.mix = ConvNorm(inputs, WIDTH, 3, dilation, stride)
        self.refine1 = ConvNorm(WIDTH, WIDTH, 3, dilation, groups=WIDTH)
        self.refine2 = ConvNorm(WIDTH, WIDTH, 3, dilation, groups=WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        if self.spread is not None:
            x = self.spread(x).relu_()
        mixed = self.mix(x).relu_()
        return torch.relu_(mixed + self.refine2(self.refine1(mixed).relu_()))


class BoxBranch(nn.Module):
    """Brings the last stages together at a quarter of the frame's size, and gives the box maps.

    It is not in the paper, and changes no label.
    """

    def __init__(self, depth: int, planes: int) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(ConvNorm(depth * WIDTH, WIDTH, 1) for _ in range(LATERALS))
        self.glance = Glance(LATERALS * WIDTH, 1, separable=True)
        self.head = ConvNorm((LATERALS + 1) * WIDTH, WIDTH, 1)
        self.output = nn.Conv2d(WIDTH, planes, 1, bias=False)
        self._added = depth * WIDTH

    def forward(self, stages: Sequence[Tensor]) -> Tensor:
        pairs = zip(self.laterals, stages[-LATERALS:], strict=True)
        fine, *coarser = (
            lateral(features[:, -self._added :]).relu_() for lateral, features in pairs
        )
        repeated = [
            repeat(stage, 2 << index, fine.shape[2:]) for index, stage in enumerate(coarser)
        ]
        joined = torch.cat([fine, *repeated], dim=1)
        hidden = self.head(torch.cat([joined, self.glance(joined)], dim=1)).relu_()
        maps: Tensor = self.output(hidden)
        return maps


class PDFNet(nn.Module):
    """Normalised images (N, 3, H, W) in, logits (N, classes, H, W) out."""

    def __init__(self, architecture: Architecture, num_classes: int, box_planes: int = 0) -> None:
        super().__init__()
        self.architecture, self.box_planes = architecture, box_planes
        stages, heads = [], []
        channels = 0
        for dilations in architecture.stages:
            stage = nn.ModuleList()
            for dilation in dilations:
                if channels:
                    stage.append(Glance(channels, dilation, architecture.separable))
                else:
                    stage.append(Glance(3, dilation, False, stride=1 + architecture.strided))
                channels += WIDTH
            stages.append(stage)
            heads.append(ConvNorm(channels, num_classes, 1))
        self.stages = nn.ModuleList(stages)
        self.heads = nn.ModuleList(heads)
        self.classifier = nn.Conv2d(num_classes * len(stages), num_classes, 1, bias=False)
        self.boxes = BoxBranch(architecture.depth, box_planes) if box_planes else None

    def forward(self, images: Tensor) -> Tensor:
        return self.logits(self.stage_logits(images), images.shape[2:])

    def logits(self, stage_logits: Sequence[Tensor], size: Sequence[int]) -> Tensor:
        """Resize and add up the stages' logits, for images whose height and width are `size`."""
        logits, *coarser = stage_logits[: len(self.stages)]
        for stage in coarser:
            logits = logits + resize(stage, logits.shape[2:])
        return resize(logits, size) if self.architecture.strided else logits

    def stage_logits(self, images: Tensor) -> list[Tensor]:
        """Return each stage's logits (N, classes, h, w) at its own size, then any box maps.

        The classifier is linear, so it can run before the resizing, where it is far cheaper.
        """
        features = None
        stages, outputs = [], []
        kernels = self.classifier.weight.chunk(len(self.stages), dim=1)
        for stage, kernel in enumerate(kernels):
            if features is not None:
                features = functional.avg_pool2d(features, 2)
            for glance in self.glances(stage):
                if features is None:
                    features = glance(images)
                else:
                    features = torch.cat([features, glance(features)], dim=1)
            stages.append(features)
            outputs.append(functional.conv2d(self.head(stage)(features).relu_(), kernel))
        return [*outputs, self.boxes(stages)] if self.boxes else outputs

    def glances(self, stage: int) -> list[Glance]:
        return cast(list[Glance], list(self.stages[stage].children()))

    def head(self, stage: int) -> ConvNorm:
        return cast(ConvNorm, self.heads[stage])

    def tensors(self) -> dict[str, Array]:
        """Return a copy of the weights, as a model file holds them."""
        return stored_tensors(self)


def stored_tensors(network: nn.Module) -> dict[str, Array]:
    return {
        name: tensor.detach().cpu().numpy().copy()
        for name, tensor in network.state_dict().items()
        if tensor.is_floating_point()
    }


def resize(x: Tensor, size: Sequence[int]) -> Tensor:
    """Resize (N, C, H, W) as the network does throughout: bilinearly, with aligned corners."""
    resized: Tensor = functional.interpolate(x, size, mode="bilinear", align_corners=True)
    return resized


def repeat(x: Tensor, factor: int, size: Sequence[int]) -> Tensor:
    """Enlarge (N, C, h, w) to `size` by repeating pixels, and the edge that pooling rounded off."""
    padded = functional.pad(x, (0, 1, 0, 1), "replicate")
    repeated: Tensor = functional.interpolate(padded, scale_factor=factor, mode="nearest")
    return repeated[..., : size[0], : size[1]]


def normalise(rgb: Tensor, mean: Sequence[float], std: Sequence[float], order: str) -> Tensor:
    """Turn RGB images (N, 3, H, W), from 0 to 255, into a network's input."""
    center, spread = rgb.new_tensor([mean, std]).view(2, 3, 1, 1) * 255
    return (rgb.flip(1) if order == "bgr" else rgb).sub(center).div(spread)


def restore(model: Model) -> PDFNet:
    """Return a stored model's network, in evaluation mode."""
    network = PDFNet(model.architecture, len(model.classes.names), model.box_planes)
    network.load_state_dict({name: torch.tensor(t) for name, t in model.tensors.items()})
    return network.eval()
