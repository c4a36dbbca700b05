"""Darkness, glare and rain, painted onto a picture. None of them moves a label."""

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels

_NIGHT_GREY = 50


def is_night(rgb: Pixels) -> bool:
    return bool(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).mean() < _NIGHT_GREY)


def darken(rgb: Pixels, sky: Array, rng: np.random.Generator) -> Pixels:
    """Turn day into night: a black `sky`, pools of tinted light, and a sensor's noise."""
    pools = np.exp(rng.normal(0, 0.6, (4, 5))).astype(np.float32)
    light: Array = cv2.resize(pools, rgb.shape[1::-1])
    # Headlights and street lamps light the ground, and little above it.
    light *= np.linspace(rng.uniform(0.1, 0.7), 1, len(rgb), dtype=np.float32)[:, None]
    shade = cv2.blur(cv2.dilate(sky.astype(np.float32), np.ones((5, 5))), (5, 5))
    light *= 1 - shade * np.float32(rng.uniform(0.8, 1))
    warmth = rng.uniform(-0.1, 0.45)
    tint = rng.uniform(0.3, 0.8) * np.exp([warmth / 2, 0, -warmth])
    curve = 255 * (np.arange(256)[:, None, None] / 255) ** rng.uniform(1.1, 1.9) * tint
    dark: Array = cv2.LUT(rgb, curve.astype(np.float32)) * light[..., None]
    grain = rng.standard_normal((len(rgb) // 2, rgb.shape[1] // 2, 3), np.float32)
    dark += cv2.resize(grain * rng.uniform(0.5, 3) + rng.uniform(0, 9), rgb.shape[1::-1])
    return cv2.convertScaleAbs(np.maximum(dark, 0))


def add_glare(rgb: Pixels, rng: np.random.Generator) -> Pixels:
    """Add the veil of the sun, or the halos of a few lamps."""
    height, width = rgb.shape[:2]
    ys, xs = np.mgrid[0:height:4, 0:width:4]
    glow = np.zeros((*ys.shape, 3))
    for _ in range(rng.integers(1, 4)):
        radius = np.exp(rng.uniform(np.log(6), np.log(200)))
        distance = (xs - rng.uniform(0, width)) ** 2 + (ys - rng.uniform(0, height)) ** 2
        # A wide glow is faint, so that what lies under it can still be told.
        strength = rng.uniform(0.4, 1) * min(400, 110 + 3000 / radius)
        color = 1 - rng.random() * np.array([0, 0.15, 0.4])
        glow += (strength / (1 + distance / radius**2) ** 1.5)[..., None] * color
    return cv2.add(rgb, cv2.resize(cv2.convertScaleAbs(glow), (width, height)))


def add_rain(rgb: Pixels, ground: Array, rng: np.random.Generator) -> Pixels:
    """Add wet `ground` that mirrors what stands on it, haze, and drops on the windscreen."""
    height, width = rgb.shape[:2]
    if ground.any():
        # Each column is mirrored about its ground's upper end, and smeared downwards.
        edge = cv2.blur(ground.argmax(0).astype(np.float32)[None], (31, 1))
        ys, xs = np.mgrid[:height, :width].astype(np.float32)
        mirrored = cv2.remap(rgb, xs, np.maximum(2 * edge - ys, 0), cv2.INTER_NEAREST)
        gloss = rng.uniform(0.15, 0.5)
        wet = cv2.addWeighted(rgb, 0.85 - gloss, cv2.blur(mirrored, (3, 15)), gloss, 0)
        rgb = cv2.copyTo(wet, ground.view(np.uint8), rgb.copy())
    haze = rng.uniform(0, 0.35)
    rgb = cv2.convertScaleAbs(rgb, alpha=1 - haze, beta=haze * 1.2 * cv2.mean(rgb)[1])
    drops: Array = np.zeros((height, width), np.float32)
    for _ in range(int(rng.uniform(0, 3e-4) * height * width)):
        center, radius = rng.integers((width, height)).tolist(), int(rng.integers(2, 11))
        cv2.ellipse(drops, center, (radius, radius + 2), 0, 0, 360, [rng.uniform(0.5, 1)], -1)
    drops = cv2.blur(drops, (5, 5))
    refracted = cv2.blur(np.roll(rgb, int(rng.integers(3, 12)), axis=0), (9, 9))
    return cv2.blendLinear(rgb, refracted, 1 - drops, drops)
