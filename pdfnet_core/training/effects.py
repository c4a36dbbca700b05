"""A batch's crops to the pictures that are learnt from, on the network's device."""

from collections.abc import Callable

import torch
from torch import Tensor

from pdfnet_core.training import faults, weather
from pdfnet_core.training.augment import recolor
from pdfnet_core.training.batches import GROUND, SKY, Batch
from pdfnet_core.training.draws import Draws


def apply_effects(batch: Batch, device: torch.device) -> Tensor:
    """Return floats of (N, 3, H, W), from 0 to 255."""
    images, changes = batch.images.to(device), batch.color_changes.to(device)
    if not batch.effects:
        return recolor(images, changes)
    planes, (seed, regions, chosen) = images.permute(0, 3, 1, 2).float(), batch.effects
    labels, regions = batch.labels.to(device), regions.to(device)

    def region(own: list[int], kind: int) -> Tensor:
        return (regions[own].gather(1, labels[own].flatten(1).long()) == kind).view_as(labels[own])[
            :, None
        ]

    effects: dict[str, Callable[[Tensor, list[int], Draws], Tensor]] = {
        "rain": lambda part, own, draw: weather.add_rain(part, region(own, GROUND), draw),
        "dark": lambda part, own, draw: weather.darken(part, region(own, SKY), draw),
        "glare": lambda part, _, draw: weather.add_glare(part, draw),
        "camera": lambda part, _, draw: faults.degrade(part, draw),
    }
    for number, (name, effect) in enumerate(effects.items()):
        if own := chosen[name]:
            part = planes[own].contiguous()
            planes[own] = effect(part, own, Draws(part, seed + number))
    return recolor(planes.permute(0, 2, 3, 1), changes)
