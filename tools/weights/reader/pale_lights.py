"""Drawn lights against a plain sky, whose lamps are burnt out or are thin, dim arrows."""

import cv2
import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.detection.reader_file import NOTHING, STATES
from pdfnet_core.training.reader.patches import PATCH_SIDE, Patch
from tools.weights.reader import camera
from tools.weights.reader.camera import Rng
from tools.weights.reader.lights import lamp_hue
from tools.weights.reader.relit import as_stored

_SHAPE = PATCH_SIDE, PATCH_SIDE
_ROWS = 19, 30, 41
_ARROW = np.array([[-7, 0], [0, -3], [7, 0], [0, -3], [0, 3]])
_LEFT_ARROW = np.array([[0, -3], [-7, 0], [0, 3], [-7, 0], [7, 0]])


def _housing(sky: Array, rng: Rng) -> Array:
    scene = np.full((*_SHAPE, 3), sky, np.float32)
    paint = sky * rng.uniform(0.12, 0.85) + rng.normal(0, 3, 3)
    if rng.random() < 0.7:
        arm = (0, int(rng.integers(20, 42))), (int(rng.choice([30, 60])), int(rng.integers(25, 38)))
        cv2.line(scene, *arm, ((paint + sky) / 2).tolist(), int(rng.integers(1, 4)))
    half = int(rng.choice([9, 14, 17]))
    cv2.rectangle(scene, (30 - half, 13), (30 + half, 47), paint.tolist(), -1)
    visor, shift = (paint * rng.uniform(0.75, 1.1)).tolist(), int(rng.integers(-5, 6))
    for row in _ROWS:
        cv2.ellipse(scene, (30 + shift, row), (13, 5), 0, 0, 360, visor, -1)
    return scene


def _light_lamp(scene: Array, place: int, rng: Rng) -> None:
    lamp, centre = np.zeros(_SHAPE, np.float32), (30 + int(rng.integers(-3, 4)), _ROWS[place])
    hue = lamp_hue("ryg"[place], rng)
    if place == 2:
        hue[2] = rng.uniform(0.7, 1.05)
    if rng.random() < 0.45:
        arrow = _ARROW if rng.random() < 0.6 else _LEFT_ARROW
        cv2.polylines(lamp, [arrow + centre], False, 1, int(rng.integers(1, 3)))
        scene += lamp[..., None] * (hue + rng.uniform(0, 0.6)) * rng.uniform(70, 190)
        return
    cv2.ellipse(lamp, centre, (int(rng.integers(9, 17)), int(rng.integers(4, 8))), 0, 0, 360, 1, -1)
    halo = cv2.GaussianBlur(lamp, (0, 0), rng.uniform(1.5, 3))[..., None]
    # Only the rim of a burnt-out lamp keeps its colour.
    scene += halo * (hue - 0.35) * camera.log_uniform(rng, 70, 400)
    white = max(scene[0, 0].max(), rng.uniform(200, 255)) * (1 - (1 - hue) * rng.uniform(0, 0.2))
    scene += lamp[..., None] * rng.uniform(0.7, 1) * (white - scene)


def pale_light(rng: Rng) -> Patch:
    level = rng.uniform(205, 245) if rng.random() < 0.55 else rng.uniform(90, 220)
    blueness = rng.uniform(0, 0.3) * (rng.random() < 0.35)
    scene = _housing(level * (rng.normal(1, 0.012, 3) - (blueness, blueness / 2.5, 0)), rng)
    state = str(rng.choice([*STATES, NOTHING], p=(0.2, 0.17, 0.3, 0.33)))
    if state != NOTHING:
        _light_lamp(scene, STATES.index(state), rng)
    if state in ("red", "yellow") and rng.random() < 0.15:
        _light_lamp(scene, 2, rng)
    scene = cv2.warpAffine(
        scene.clip(0, 255), camera.loosening(rng)[:2], _SHAPE, borderMode=cv2.BORDER_REPLICATE
    )
    width = camera.log_uniform(rng, 16, 45)
    size = width, 2 * width
    pixels = camera.recorded(scene, size, rng)
    return Patch(as_stored(pixels) if rng.random() < 0.7 else pixels, True, 1, state, size)
