"""Augmenting a crop on the CPU: compression and sensor artefacts, tone and colour."""

import cv2
import numpy as np
import torch
from torch import Tensor

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.training.recipe import Augment

_LUMA = (0.299, 0.587, 0.114)
_GREY = 100
_BLACK = 8


def through_jpeg(rgb: Pixels, quality: int) -> Pixels:
    encoded = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))[..., ::-1].copy()


def through_422(rgb: Pixels) -> Pixels:
    """Give each pair of pixels one chroma, as YUY2 does."""
    ycc = cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)
    even, odd = ycc[:, :-1:2, 1:], ycc[:, 1::2, 1:]
    even[:] = odd[:] = (even.astype(np.uint16) + odd + 1) // 2
    return cv2.cvtColor(ycc, cv2.COLOR_YCrCb2RGB)


def through_bayer(rgb: Pixels) -> Pixels:
    mosaic = rgb[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = rgb[::2, ::2, 0], rgb[1::2, 1::2, 2]
    return cv2.cvtColor(mosaic, cv2.COLOR_BayerBG2RGB)


def degrade(rgb: Pixels, rng: np.random.Generator) -> Pixels:
    """Apply one of the things that cameras and their drivers do to a picture."""
    fault = rng.integers(6)
    if fault < 2:
        return through_jpeg(rgb, int(rng.integers(30, 90)))
    if fault == 2:
        return through_422(rgb)
    if fault == 3:
        return through_bayer(rgb)
    if fault == 4:
        return cv2.GaussianBlur(rgb, (5, 5), rng.uniform(0.4, 1.1))
    noise = rng.standard_normal(rgb.shape, np.float32) * np.float32(rng.uniform(2, 8))
    noisy: Pixels = np.clip(rgb + noise, 0, 255).astype(np.uint8)
    return noisy


def retone(crop: Pixels, frame: Pixels, rng: np.random.Generator) -> Pixels:
    """Give a crop of `frame` another camera's tone curve and sharpening.

    A dashcam lifts shadows, where an industrial camera crushes them and burns highlights out.
    The curve aims at a contrast between the two, so that a harsh frame is not made harsher.
    """
    levels = np.log(frame[::16, ::16, 1] + float(_BLACK))
    gamma = np.clip(rng.uniform(0.5, 1.05) / (levels.std() + 1e-6), 0.6, 1.8)
    kept = np.quantile(levels, 0.5 if gamma > 1 else 0.9)
    curve = np.exp(kept + gamma * (np.log(np.arange(256) + _BLACK) - kept)) - _BLACK
    gain = max(0, rng.uniform(-0.5, 1.5))
    sharp = cv2.addWeighted(crop, 1 + gain, cv2.GaussianBlur(crop, (7, 7), 1.3), -gain, 0)
    return cv2.LUT(sharp, curve.clip(0, 255).round().astype(np.uint8))


def color_changes(augment: Augment, rng: np.random.Generator, rgb: Pixels | None = None) -> Array:
    """Draw a change of saturation, white balance, exposure and contrast, as a 3x4 matrix."""
    saturation, exposure, contrast = np.exp(rng.uniform(-1, 1, 3) * augment.color * [1.5, 1.2, 1])
    balance = np.exp(rng.uniform(-1, 1, 3) * augment.color / 4)
    if rng.random() < augment.grey:
        saturation, balance = 0, np.ones(3)
    mixing = balance[:, None] * (saturation * np.eye(3) + (1 - saturation) * np.array(_LUMA))
    # About a fixed grey, more contrast would turn a night's crop wholly black.
    pivot = _GREY if rgb is None else min(_GREY, float(np.median(rgb[::8, ::8])))
    offset = np.full((3, 1), pivot * (1 - contrast))
    matrix: Array = exposure * np.hstack([contrast * mixing, offset])
    return matrix


def recolor(images: Tensor, changes: Tensor) -> Tensor:
    """Apply `color_changes` to images of (N, H, W, 3); return floats of (N, 3, H, W)."""
    planes = images.flatten(1, 2).transpose(1, 2).float()
    changed = torch.baddbmm(changes[..., 3:], changes[..., :3], planes)
    return changed.clamp_(0, 255).view(-1, 3, *images.shape[1:3])
