"""Real lights with their lamp put out, moved or recoloured, and as poor cameras see them."""

from collections.abc import Iterator

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.detection.reader_file import NOTHING, STATES
from pdfnet_core.training.reader.patches import PATCH_BOX, PATCH_SIDE, Patch, Patches, cut_patch
from tools.weights.reader import camera
from tools.weights.reader.camera import Rng
from tools.weights.reader.label import BOX, tints
from tools.weights.reader.lights import lamp_hue

_HALF = PATCH_SIDE // 2
_LAMP_PITCH = 10


def _parted(pixels: Pixels, state: str) -> tuple[Pixels, Array] | None:
    """Part an upright light into a dark housing and its lamp's light, moved to the top.

    The housing is the unlit half and its mirror image. Return None if the lamp shows in that half.
    """
    lit = pixels if state == "red" else pixels[::-1]
    dark = np.vstack([lit[: _HALF - 1 : -1], lit[_HALF:]])
    lamp = cv2.subtract(lit, dark).astype(np.float32)
    strength = cv2.blur(lamp.max(2), (5, 5))[BOX, BOX]
    row, column = np.add(np.unravel_index(strength.argmax(), strength.shape), BOX.start)
    redness, greenness = tints(dark)
    if redness > 30 or greenness > 10 or strength.max() < 70 or abs(column - _HALF) > 9:
        return None
    rows, columns = np.mgrid[:PATCH_SIDE, :PATCH_SIDE]
    near = (2 - np.hypot((rows - row) / 5, (columns - column) / 11)).clip(0, 1)
    return dark, lamp * near[..., None]


def _recoloured(lamp: Array, place: int, rng: Rng) -> Array:
    """Give the lamp the colour and the place of the red, yellow or green one."""
    white = lamp.min(2, keepdims=True)
    colour = lamp.max(2, keepdims=True) - white
    white = np.minimum(white, 3 * colour + 60)
    own: Array = white * rng.uniform(0.3, 0.9) + (colour + 0.3 * white) * lamp_hue(
        "ryg"[place], rng
    )
    return np.roll(own, place * _LAMP_PITCH, 0)


def relit_lights(lights: Patches, rng: Rng) -> Iterator[Patch]:
    """Lit and dark lights share each housing, so that only the lamp tells them apart."""
    width, height = lights.size.T
    lights = lights[np.isin(lights.answer, ("red", "green")) & (height > 1.6 * width) & (width > 7)]
    parts = [
        (own, size)
        for pixels, state, size in zip(lights.pixels, lights.answer, lights.size, strict=True)
        if (own := _parted(pixels, state))
    ]
    while True:
        (dark, lamp), size = parts[rng.integers(len(parts))]
        state = str(rng.choice([*STATES, NOTHING], p=(0.2, 0.17, 0.25, 0.38)))
        scene = dark.astype(np.float32)
        if rng.random() < 0.5:
            # Daylight shows the colours of unlit lenses.
            for place in range(3):
                scene += _recoloured(lamp, place, rng) * rng.uniform(0, 0.13)
        if state != NOTHING:
            scene += _recoloured(lamp, STATES.index(state), rng) * rng.uniform(0.6, 1.5)
        yield Patch(scene.clip(0, 255).astype(np.uint8), True, 1, state, tuple(size))


def _loosened(scene: Array, rng: Rng) -> Array:
    return cv2.warpAffine(
        scene, camera.loosening(rng)[:2], scene.shape[:2], borderMode=cv2.BORDER_REPLICATE
    )


def unknown_if_faint(patch: Patch) -> Patch:
    """A lamp whose colour has been lost must not teach that a dark light is lit."""
    if patch.answer not in STATES:
        return patch
    pixels = patch.pixels.astype(np.float32)
    first, second = {"red": (0, 1), "yellow": (0, 2), "green": (1, 0)}[patch.answer]
    tint = cv2.blur(pixels[..., first] - pixels[..., second], (5, 3))[BOX, BOX]
    least = 12 if patch.answer == "green" else 22
    is_clear = tint.max() > 60 or tint.max() - max(np.median(tint), -5) > least
    return patch if is_clear else patch._replace(answer="")


def behind_tinted_glass(patch: Patch, rng: Rng) -> Patch:
    """A windscreen or a poor white balance makes a whole dark housing green, or red."""
    hue = lamp_hue("g" if rng.random() < 0.75 else "r", rng)
    scene = patch.pixels * (1 - (1 - hue) * rng.uniform(0.05, 0.35))
    scene += (1 - scene / 255) * hue * rng.uniform(0, 30)
    return patch._replace(pixels=scene.astype(np.uint8))


def as_stored(pixels: Pixels, inset: int = 0) -> Pixels:
    """Keep only the box, as in a crop that someone saved."""
    kept = slice(BOX.start + inset, BOX.stop - inset)
    side = PATCH_BOX - 2 * inset
    return cut_patch(np.ascontiguousarray(pixels[kept, kept]), (0, 0, side, side))


def poorly_seen_light(patch: Patch, rng: Rng) -> Patch:
    """Show the light washed out, in a colour cast, with fringes, or without its surroundings."""
    scene: Array = patch.pixels.astype(np.float32)
    lot = rng.random()
    if is_loose := rng.random() < 0.3:
        scene = _loosened(scene, rng)
    if lot < 0.3 and np.median(scene) > 50:
        # A bright sky veils the housing, and the lamp keeps only a pale tint.
        veil = rng.uniform(0.1, 0.65)
        scene = (scene * rng.uniform(1, 1.8)).clip(0, 255) * (1 - veil) + 255 * veil
        scene *= rng.uniform(0.85, 1)
    elif lot < 0.5:
        veil = rng.uniform(0.2, 0.55)
        scene = scene * (1 - veil) + veil * rng.uniform(60, 170)
    elif lot < 0.7:
        scene = 255 * cv2.pow(scene / 255, rng.uniform(1, 1.7))
    # A cast in the shadows tints a whole housing.
    scene = scene + (1 - scene / 255) * rng.normal(0, 5, 3).astype(np.float32)
    width = camera.log_uniform(rng, 6, 30)
    size = width, width * rng.uniform(1.5, 2.6)
    pixels = camera.recorded(scene, size, rng, backlit=rng.random() < 0.12)
    if rng.random() < 0.5:
        pixels = as_stored(pixels, 0 if is_loose else int(rng.integers(3)))
    return patch._replace(pixels=pixels)
