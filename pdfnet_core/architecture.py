"""The shape of every network in the PDFNet family, known without torch."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from pdfnet_core.errors import PdfnetError, suggest

WIDTH = 32
"""Channels that each glance module adds."""
MIN_SIDE = 16
"""The least height and width that leave the last stage a pixel."""
NORM_EPSILON = 1e-5
LATERALS = 3
"""The box branch reads this many of the last stages: at a 4th, 8th and 16th of the frame's size."""

Units = Iterator[tuple[str, tuple[int, int, int, int]]]


@dataclass(frozen=True)
class Architecture:
    """One member of the family."""

    depth: int
    """Modules in each of the last three stages."""
    strided: bool
    """The -2S form: no full-size stage, and a first convolution of stride 2."""
    separable: bool
    """PDFNet opens a module with a depthwise and a 1x1 convolution, DFNet with a full 3x3."""

    @property
    def name(self) -> str:
        return f"{'pdfnet' if self.separable else 'dfnet'}{self.depth}{'-2s' * self.strided}"

    @property
    def stages(self) -> list[tuple[int, ...]]:
        """The dilation of each module, stage by stage."""
        deep = (1, 2, 3) * (self.depth // 3)
        return [(1, 1), (1, 2, 3), deep, deep, deep][self.strided :]

    def units(self, num_classes: int) -> Units:
        """Yield the name and kernel shape of every convolution that a batch norm follows."""
        channels = 0
        for stage, dilations in enumerate(self.stages):
            for index in range(len(dilations)):
                yield from _glance_units(f"stages.{stage}.{index}", channels, self.separable)
                channels += WIDTH
            yield f"heads.{stage}", (num_classes, channels, 1, 1)

    def box_units(self) -> Units:
        """Like `units`, for the box branch. A lateral reads what its own stage's modules add."""
        for index in range(LATERALS):
            yield f"boxes.laterals.{index}", (WIDTH, self.depth * WIDTH, 1, 1)
        yield from _glance_units("boxes.glance", LATERALS * WIDTH, separable=True)
        yield "boxes.head", (WIDTH, (LATERALS + 1) * WIDTH, 1, 1)

    def tensor_shapes(self, num_classes: int, box_planes: int = 0) -> dict[str, tuple[int, ...]]:
        """Return the tensors that a trained network consists of."""
        shapes: dict[str, tuple[int, ...]] = {}
        for unit, kernel in (*self.units(num_classes), *(self.box_units() if box_planes else ())):
            shapes[f"{unit}.conv.weight"] = kernel
            for part in ("weight", "bias", "running_mean", "running_var"):
                shapes[f"{unit}.norm.{part}"] = kernel[:1]
        shapes["classifier.weight"] = (num_classes, num_classes * len(self.stages), 1, 1)
        if box_planes:
            shapes["boxes.output.weight"] = (box_planes, WIDTH, 1, 1)
        return shapes

    def parameters(self, num_classes: int, box_planes: int = 0) -> int:
        shapes = self.tensor_shapes(num_classes, box_planes).items()
        return sum(math.prod(shape) for name, shape in shapes if ".running_" not in name)

    def multiply_accumulates(
        self, num_classes: int, width: int, height: int, box_planes: int = 0
    ) -> int:
        """Count the convolutions' work on a frame, with the last 1x1 where the paper has it."""
        pixels = [math.prod(size) for size in self.stage_sizes(height, width)]
        total = pixels[0] * num_classes**2 * len(self.stages)
        for unit, kernel in self.units(num_classes):
            total += math.prod(kernel) * pixels[int(unit.split(".")[1])]
        if box_planes:
            weights = [math.prod(kernel) for _, kernel in self.box_units()]
            total += weights[0] * sum(pixels[-LATERALS:])
            total += (sum(weights[LATERALS:]) + box_planes * WIDTH) * pixels[-LATERALS]
        return total

    def stage_sizes(self, height: int, width: int) -> list[tuple[int, int]]:
        """Return each stage's rows and columns, for a frame of this size."""
        down, across = ((side + self.strided) >> self.strided for side in (height, width))
        return [(down >> stage, across >> stage) for stage in range(len(self.stages))]


def _glance_units(module: str, channels: int, separable: bool) -> Units:
    if channels and separable:
        yield f"{module}.spread", (channels, 1, 3, 3)
        yield f"{module}.mix", (WIDTH, channels, 1, 1)
    else:
        yield f"{module}.mix", (WIDTH, channels or 3, 3, 3)
    yield f"{module}.refine1", (WIDTH, 1, 3, 3)
    yield f"{module}.refine2", (WIDTH, 1, 3, 3)


ARCHITECTURES = {
    architecture.name: architecture
    for strided, separable in ((False, True), (True, True), (False, False))
    for architecture in (Architecture(depth, strided, separable) for depth in (3, 6, 9, 12))
}


def find_architecture(name: str) -> Architecture:
    """Return the architecture of that name, such as `pdfnet3-2s`."""
    if name.lower() not in ARCHITECTURES:
        raise PdfnetError(f"unknown architecture '{name}'; {suggest(name, ARCHITECTURES)}")
    return ARCHITECTURES[name.lower()]
