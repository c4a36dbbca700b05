"""Darkness, glare and rain, painted onto pictures of (N, 3, H, W), from 0 to 255.

None of them moves a label.
"""

import math

import cv2
import torch
from torch import Tensor
from torch.nn import functional

from pdfnet_core.arrays import Pixels
from pdfnet_core.training.draws import Draws, blur

_NIGHT_GREY = 50
_LAMPS = 3


def is_night(rgb: Pixels) -> bool:
    return bool(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).mean() < _NIGHT_GREY)


def darken(images: Tensor, sky: Tensor, draw: Draws) -> Tensor:
    """Turn day into night: a black `sky`, pools of tinted light, and a sensor's noise."""
    height, width = images.shape[2:]
    light = draw.enlarged((0.6 * draw.normal(1, 4, 5)).exp())
    # Headlights and street lamps light the ground, and little above it.
    top = draw.uniform(0.1, 0.7)
    light *= top + (1 - top) * draw.places(1)[0] / height
    light *= 1 - (2 * blur(sky.float(), 7, 7)).clamp(max=1) * draw.uniform(0.8, 1)
    warmth = draw.uniform(-0.1, 0.45)
    tint = draw.uniform(0.3, 0.8) * torch.cat([warmth / 2, 0 * warmth, -warmth], 1).exp()
    dark = 255 * (images / 255) ** draw.uniform(1.1, 1.9) * tint * light
    grain = draw.normal(3, height // 2, width // 2) * draw.uniform(0.5, 3) + draw.uniform(0, 9)
    return (dark + draw.enlarged(grain)).clamp(0, 255)


def add_glare(images: Tensor, draw: Draws) -> Tensor:
    """Add the veil of the sun, or the halos of a few lamps."""
    (height, width), (ys, xs) = images.shape[2:], draw.places(4)

    def each(low: float, high: float) -> Tensor:
        return draw.uniform(low, high, _LAMPS, 1, 1, 1)

    radius = each(math.log(6), math.log(200)).exp()
    distance = (xs - each(0, width)) ** 2 + (ys - each(0, height)) ** 2
    # A wide glow is faint, so that what lies under it can still be told.
    strength = each(0.4, 1) * (110 + 3000 / radius).clamp(max=400) * (each(0, 1) < 0.7)
    warmth = each(0, 1)
    color = 1 - torch.cat([0 * warmth, 0.15 * warmth, 0.4 * warmth], 2)
    glow = (strength / (1 + distance / radius**2) ** 1.5 * color).sum(1)
    return (images + draw.enlarged(glow)).clamp(max=255)


def add_rain(images: Tensor, ground: Tensor, draw: Draws) -> Tensor:
    """Add wet `ground` that mirrors what stands on it, haze, and drops on the windscreen."""
    height, width = images.shape[2:]
    # Each column is mirrored about its ground's upper end, and smeared downwards.
    edge = blur(ground.float().argmax(2, keepdim=True).float(), 1, 31)
    rows = (2 * edge - draw.places(1)[0]).clamp(0, height - 1).long()
    mirrored, gloss = blur(images.gather(2, rows.expand_as(images)), 15, 3), draw.uniform(0.15, 0.5)
    images = torch.where(ground, images * (0.85 - gloss) + mirrored * gloss, images)
    images = torch.lerp(images, 1.2 * images.mean((1, 2, 3), keepdim=True), draw.uniform(0, 0.35))
    # Drops are where a smooth random field is highest.
    field = draw.enlarged(draw.normal(1, height // 12 + 1, width // 12 + 1))
    drops = (3 * (field - draw.uniform(1.2, 2.2))).clamp(0, 1)
    refracted = draw.enlarged(functional.avg_pool2d(images.roll(7, 2), 8))
    return torch.lerp(images, refracted, drops).clamp(max=255)
