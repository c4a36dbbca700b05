"""Applying a batch's weather, camera and colour augmentations on the network's device."""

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

    def region(indices: list[int], kind: int) -> Tensor:
        kinds = regions[indices].gather(1, labels[indices].flatten(1).long())
        return (kinds == kind).view_as(labels[indices])[:, None]

    effects: dict[str, Callable[[Tensor, list[int], Draws], Tensor]] = {
        "rain": lambda part, crops, draw: weather.add_rain(part, region(crops, GROUND), draw),
        "dark": lambda part, crops, draw: weather.darken(part, region(crops, SKY), draw),
        "glare": lambda part, _, draw: weather.add_glare(part, draw),
        "camera": lambda part, _, draw: faults.degrade(part, draw),
    }
    for number, (name, effect) in enumerate(effects.items()):
        if indices := chosen[name]:
            part = planes[indices].contiguous()
            planes[indices] = effect(part, indices, Draws(part, seed + number))
    return recolor(planes.permute(0, 2, 3, 1), changes)
