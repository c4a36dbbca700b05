"""The least time in which this processor could run a network: by its products, and by its bytes."""

import math
import timeit
from collections.abc import Sequence

import numpy as np
import torch

from pdfnet_core.architecture import LATERALS, WIDTH
from pdfnet_core.model_file import Model
from pdfnet_core.models.devices import one_torch_thread

_COPIED_BYTES = 8 << 20


def limits(model: Model, precision: str, shape: Sequence[int], threads: int) -> dict[str, float]:
    """Return the milliseconds that each cause needs, if every core runs at its best rate."""
    # A wide convolution keeps the multipliers busy, with the widest vectors that there are.
    planes = torch.ones(1, 256, 130, 130).to(memory_format=torch.channels_last)
    kernel = torch.ones(256, 256, 3, 3).to(memory_format=torch.channels_last)
    with one_torch_thread():
        seconds = min(timeit.repeat(lambda: torch.conv2d(planes, kernel), number=1))
    a_product = seconds / (kernel.numel() * 128**2)
    source, target = np.ones((2, _COPIED_BYTES), np.uint8)
    a_byte = min(timeit.repeat(lambda: np.copyto(target, source), number=1)) / 2 / _COPIED_BYTES
    products, in_bytes = _products(model, shape)
    # An instruction does twice as many products in 16 bits as in 32, and twice that in 8.
    cost = {"fp32": products, "int16": products / 2, "int8": products / 2 - in_bytes / 4}[precision]
    moved = _bytes(model, shape, 4 if precision == "fp32" else 2)
    return {
        f"{products / 1e9:.2f} billion products": 1000 * cost * a_product / threads,
        f"{moved / 1e6:.0f} MB of features": 1000 * moved * a_byte / threads,
    }


def _products(model: Model, shape: Sequence[int]) -> tuple[int, int]:
    """Count the convolutions' products, and those of them that int8 does in 8 bits."""
    network, classes = model.architecture, len(model.classes.names)
    pixels = [math.prod(size) for size in network.stage_sizes(*shape[:2])]
    total = network.multiply_accumulates(classes, shape[1], shape[0], model.box_planes)
    # The engine applies each stage's share of the last 1x1 convolution before the resize.
    total += classes**2 * (sum(pixels) - len(pixels) * pixels[0])
    mixes = [
        math.prod(kernel) * pixels[int(unit.split(".")[1])]
        for unit, kernel in network.units(classes)
        if unit.endswith(".mix")
    ]
    return total, sum(mixes[1:]) + bool(model.boxes) * LATERALS * WIDTH**2 * pixels[-LATERALS]


def _bytes(model: Model, shape: Sequence[int], feature_bytes: int) -> int:
    """Count what is too large for a core's own caches, and so is written and read again.

    The stages at the frame's size and at half of it keep their own features in those caches.
    """
    network, blocks, total = model.architecture, 0, 5 * math.prod(shape[:2])
    stages = zip(network.stages, network.stage_sizes(*shape[:2]), strict=True)
    for halvings, (modules, size) in enumerate(stages, network.strided):
        inherited, blocks = blocks, blocks + len(modules)
        moved = inherited + sum(range(inherited + 1, blocks + 1)) if halvings > 1 else 2 * inherited
        total += math.prod(size) * (moved * WIDTH * feature_bytes + 8 * len(model.classes.names))
    return total
