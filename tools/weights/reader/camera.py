"""Puts a drawn face into a real background, as a camera on a car would see it."""

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.training.reader.patches import PATCH_BOX, PATCH_SIDE

Rng = np.random.Generator
_SHAPE = PATCH_SIDE, PATCH_SIDE
_CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def placing(face: Pixels, rng: Rng, skew: float = 0.035) -> Array:
    """Return a perspective transform that takes the face to about the patch's box."""
    corners = _CORNERS + rng.normal(0, skew, (4, 2))
    corners = (corners - corners.mean(0)) * PATCH_BOX + (PATCH_SIDE - 1) / 2
    source = _CORNERS * face.shape[1::-1] - 0.5
    return cv2.getPerspectiveTransform(source.astype(np.float32), corners.astype(np.float32))


def loosening(rng: Rng) -> Array:
    """Return a transform that leaves a thing smaller than its box, and leaning."""
    linear = np.array([[rng.uniform(0.45, 0.95), rng.normal(0, 0.12)], [0, rng.uniform(0.7, 1)]])
    centre = np.full(2, PATCH_SIDE / 2)
    return np.vstack([np.c_[linear, centre - linear @ centre], (0, 0, 1)])


def warped(face: Array, transform: Array) -> Array:
    return cv2.warpPerspective(face, transform, _SHAPE).astype(np.float32)


def over(scene: Array, layer: Array) -> Array:
    """Lay RGBA over RGB. Both run from 0 to 255."""
    alpha = np.ascontiguousarray(layer[..., 3]) / 255
    return cv2.blendLinear(cv2.cvtColor(layer, cv2.COLOR_RGBA2RGB), scene, alpha, 1 - alpha)


def with_pole(background: Pixels, rng: Rng) -> Array:
    scene = background.astype(np.float32)
    if rng.random() < 0.5:
        left = int(rng.integers(25, 31))
        top = 0 if rng.random() < 0.4 else PATCH_SIDE // 2
        scene[top:, left : left + rng.integers(3, 8)] = scene.mean() * rng.uniform(0.3, 1.3)
    return scene


def weathered(layer: Array, scene: Array, rng: Rng) -> Array:
    """Fade an RGBA face, light it unevenly to suit the scene, and put dirt or a sticker on it."""
    colourful, fade = rng.uniform(0.55, 1.1), rng.uniform(0, 0.25)
    light = (0.25 + scene.mean() / 190) * log_uniform(rng, 0.45, 1.7)
    tint = light * rng.normal(1, 0.05, 3)
    mixing = np.eye(4, 5)
    mixing[:3, :3] = (colourful * np.eye(3) + (1 - colourful) / 3) * (1 - fade) * tint[:, None]
    mixing[:3, 4] = 190 * fade * tint
    layer = cv2.transform(layer, mixing)
    cells = int(rng.integers(2, 9))
    shade = rng.normal(1, rng.uniform(0, 0.18), (cells, cells, 1)).repeat(4, 2).astype(np.float32)
    shade[..., 3] = 1
    layer = cv2.multiply(layer, cv2.resize(shade, _SHAPE))
    if rng.random() < 0.12:
        (row, column), (down, across) = rng.integers(12, 44, 2), rng.integers(2, 7, 2)
        layer[row : row + down, column : column + across, :3] = rng.uniform(0, 220 * light, 3)
    return layer


def _fringed(scene: Array, shift: Array) -> Array:
    """Move red and blue apart, as plain demosaicing does. Hard edges then look red and cyan."""
    red, green, blue = cv2.split(scene)
    red, blue = (
        cv2.warpAffine(
            own, np.c_[np.eye(2), way * shift], own.shape[::-1], borderMode=cv2.BORDER_REPLICATE
        )
        for own, way in ((red, 1), (blue, -1))
    )
    return cv2.merge([red, green, blue])


def recorded(scene: Array, size: tuple[float, float], rng: Rng, backlit: bool = False) -> Pixels:
    """Give the scene the resolution, blur, noise and JPEG of a box of `size` pixels."""
    across, down = (round(min(side / PATCH_BOX, 1.4) * PATCH_SIDE) for side in size)
    shrunk = cv2.GaussianBlur(scene, (0, 0), 20 / across, sigmaY=20 / down)
    shrunk = cv2.resize(shrunk, (across, down))
    if backlit:
        shrunk = _fringed(shrunk, rng.uniform(0.3, 1, 2) * rng.choice([1, -1], 2)).clip(0, 255)
    elif rng.random() < 0.3:
        shrunk = _fringed(shrunk.clip(0, 255), rng.uniform(-0.7, 0.7, 2))
    soft = cv2.GaussianBlur(shrunk, (5, 5), rng.uniform(0.3, 1.1), sigmaY=rng.uniform(0.3, 0.9))
    # A negative share sharpens, as many cameras do.
    share = rng.uniform(-0.8, 0) if rng.random() < 0.25 else rng.uniform(0.3, 1)
    noise = rng.standard_normal(shrunk.shape, np.float32) * log_uniform(rng, 0.5, 5)
    pixels = (shrunk + share * (soft - shrunk) + noise).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.6:
        quality = cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 95))
        decoded = cv2.imdecode(cv2.imencode(".jpg", pixels, quality)[1], cv2.IMREAD_COLOR)
        pixels = np.asarray(decoded)
    return cv2.resize(pixels, _SHAPE)
