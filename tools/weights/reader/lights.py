"""Patches of drawn traffic lights on real backgrounds: lit, dark, side-on and from behind."""

from collections.abc import Iterator

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.training.reader.patches import Patch
from tools.weights.reader import camera
from tools.weights.reader.camera import Rng

_CELL = 24
"""The side of one lamp's part of the housing, in pixels."""
# From the top: red, yellow, green, and "a" for a further lamp with a green arrow.
_LAYOUTS = {"ryg": 0.76, "rg": 0.09, "ryga": 0.07, "ry": 0.03, "rrg": 0.02, "r": 0.015, "g": 0.015}
_STATES = {"r": "red", "y": "yellow", "g": "green", "a": "green"}
_ARROW = np.array([[-8, 0], [0, -8], [0, -2], [8, -2], [8, 2], [0, 2], [0, 8]])
_THIN_ARROW = np.array([[-8, 0], [0, -8], [1, -7], [-6, 0], [8, 0], [-6, 1], [1, 7], [0, 8]])
_WALKER = np.array([[0, -9], [4, -3], [2, 1], [5, 9], [0, 4], [-5, 9], [-2, 1], [-4, -3]])


def lamp_hue(lamp: str, rng: Rng) -> Array:
    if lamp == "r":
        return np.array([1, rng.uniform(0.03, 0.3), rng.uniform(0.03, 0.3)])
    if lamp == "y":
        return np.array([1, rng.uniform(0.55, 0.9), rng.uniform(0.02, 0.3)])
    return np.array([rng.uniform(0.03, 0.35), 1, rng.uniform(0.3, 1)])


def _lit_lamps(layout: str, rng: Rng) -> list[int]:
    if rng.random() < 0.24:
        return []
    lit = [int(rng.integers(len(layout)))]
    if rng.random() < (0.5 if "a" in layout else 0.1):
        lit.append(0 if layout[0] == "r" and rng.random() < 0.8 else len(layout) - 1)
    return lit


def _housing(cells: tuple[int, int], rng: Rng) -> tuple[Pixels, Array, tuple[int, int]]:
    """Return RGBA with or without a backplate, its paint, and the first lamp's corner."""
    paint = rng.uniform(10, 75) * rng.normal(1, 0.1, 3)
    if (lot := rng.random()) < 0.17:
        paint = np.array([210, 160, 30]) * rng.uniform(0.4, 1.05)
    elif lot < 0.3:
        paint = rng.uniform(80, 190) * rng.normal(1, 0.04, 3)
    margin = int(rng.integers(4, 13)) if rng.random() < 0.45 else int(rng.integers(0, 3))
    face = np.empty((cells[0] * _CELL + 2 * margin, cells[1] * _CELL + 2 * margin, 4), np.uint8)
    face[:] = (*paint.clip(0, 255), 255)
    if margin > 3 and rng.random() < 0.45:
        edge = (235, 235, 235, 255) if rng.random() < 0.7 else (230, 200, 30, 255)
        cv2.rectangle(face, (1, 1), (face.shape[1] - 2, face.shape[0] - 2), edge, 3)
    return face, paint, (margin, margin)


def _oblique(face: Pixels, glow: Array, paint: Array, rng: Rng) -> tuple[Pixels, Array]:
    """Turn a light partly away: its side shows, and its visors stand out against the background."""
    height, width = face.shape[:2]
    for row in np.linspace(0, height, 1 + height // _CELL)[1:].astype(int).tolist():
        notch = np.array([[width, row - 12], [width, row + 2], [width - rng.integers(4, 11), row]])
        cv2.fillPoly(face, [notch.astype("i4")], (0, 0, 0, 0))
    depth = int(rng.integers(3, 18))
    flank = np.full((height, depth, 4), (*paint.clip(0, 255), 255), np.uint8)
    face, glow = np.hstack([flank, face]), np.pad(glow, ((0, 0), (depth, 0), (0, 0)))
    side = rng.choice([1, -1])
    return face[:, ::side].copy(), glow[:, ::side].copy()


def _front(rng: Rng) -> tuple[Pixels, Array, str]:
    """Return a light's housing, the light that its lamps give off, and its state."""
    layout = str(rng.choice(list(_LAYOUTS), p=list(_LAYOUTS.values())))
    lit, is_walker = _lit_lamps(layout, rng), layout in ("rg", "rrg")
    is_level = layout == "ryg" and rng.random() < 0.22
    # Japan hangs green arrows below a level light.
    arrow_below = is_level and lit == [0] and rng.random() < 0.4
    places = [(0, row) for row in range(len(layout))]
    if is_level:
        places = [(row, 0) for _, row in places[:: rng.choice([1, -1])]]
    if arrow_below:
        layout, lit, places = layout + "a", [0, 3], [*places, (int(rng.integers(3)), 1)]
    face, paint, corner = _housing(tuple(np.max(places, 0)[::-1] + 1), rng)
    glow: Array = np.zeros((*face.shape[:2], 3), np.float32)
    radius, camera_model, tint = (
        int(rng.integers(7, 12)),
        rng.uniform(8, 70),
        rng.uniform(0, 1) ** 2 * 45,
    )
    for index, (lamp, place) in enumerate(zip(layout, places, strict=True)):
        centre, hue = np.array(place) * _CELL + _CELL // 2 + corner, lamp_hue(lamp, rng)
        visor = (*(paint * rng.uniform(0.3, 1.2)).tolist(), 255)
        cv2.circle(face, (centre - (0, 2)).tolist(), radius + 1, visor, -1)
        cv2.circle(face, centre.tolist(), radius, (*(camera_model + tint * hue).tolist(), 255), -1)
        if index not in lit:
            continue
        colour = (hue * camera.log_uniform(rng, 110, 700)).tolist()
        if is_walker or lamp == "a" or rng.random() < 0.25:
            arrow = _ARROW if rng.random() < 0.5 else _THIN_ARROW
            turned = arrow[:, :: rng.choice([1, -1])] * rng.choice([1, -1])
            # Thin strokes look dimmer than a full lamp.
            colour = (np.array(colour) * rng.uniform(0.55, 1)).tolist()
            cv2.fillPoly(glow, [(centre + (_WALKER if is_walker else turned)).astype("i4")], colour)
        else:
            cv2.circle(glow, centre.tolist(), radius - int(rng.integers(3)), colour, -1)
        if rng.random() < 0.25:
            # The visor hides the top of the lamp.
            glow[centre[1] - radius : centre[1] - rng.integers(0, 5)] *= rng.uniform(0, 0.4)
    if not is_level and rng.random() < 0.25:
        face, glow = _oblique(face, glow, paint, rng)
    shown = {_STATES[layout[index]] for index in lit}
    return face, glow, next((s for s in ("red", "yellow", "green") if s in shown), "nothing")


def _turned_away(rng: Rng) -> tuple[Pixels, Array, str]:
    """A light from behind, or from the side, where a sliver of a lamp may show under its visor."""
    face, paint, _ = _housing((3, 1), rng)
    glow = np.zeros((*face.shape[:2], 3), np.float32)
    height, width = face.shape[:2]
    if rng.random() < 0.7:
        body = int(width * rng.uniform(0.4, 0.65))
        face[:, body:] = 0
        tops = np.linspace(2, height, 4)[:3].astype(int).tolist()
        for top in tops:
            visor = np.array(
                [[body, top], [width, top + 3], [width - 3, top + 9], [body, top + 19]]
            )
            cv2.fillPoly(face, [visor.astype("i4")], (*paint.tolist(), 255))
        if rng.random() < 0.4:
            lamp = int(rng.integers(3))
            glow[tops[lamp] + 8 : tops[lamp] + 20, body : body + 2] = 170 * lamp_hue(
                "ryg"[lamp], rng
            )
    side = rng.choice([1, -1])
    return face[:, ::side].copy(), glow[:, ::side].copy(), "nothing"


def _white_lamp(rng: Rng, has_housing: bool) -> tuple[Pixels, Array, str]:
    """A tram's or a walker's white signal, or with no housing, a street lamp."""
    face, _, _ = _housing((int(rng.integers(1, 4)), 1), rng)
    glow = np.zeros((*face.shape[:2], 3), np.float32)
    centre = np.array([face.shape[1] // 2, rng.integers(10, len(face) - 9)])
    colour = np.array([1, 1, rng.uniform(0.9, 1.15)]) * camera.log_uniform(rng, 150, 500)
    if has_housing:
        shape = _WALKER if rng.random() < 0.6 else np.array([[-8, -2], [8, -2], [8, 2], [-8, 2]])
        cv2.fillPoly(glow, [(centre + shape).astype("i4")], colour.tolist())
    else:
        face[:], warmth = 0, rng.random()
        colour *= 1, 1 - 0.3 * warmth, 1 - 0.6 * warmth
        cv2.circle(glow, centre.tolist(), int(rng.integers(5, 10)), colour.tolist(), -1)
    return face, glow, "nothing"


def _exposed(scene: Array, glow: Array, rng: Rng) -> Array:
    """Add the lamps and their halo. Light that fills one channel spills into the others."""
    is_night = scene.mean() < 45
    halo = cv2.GaussianBlur(glow, (0, 0), rng.uniform(1.5, 8 if is_night else 4.5))
    scene = scene + glow + halo * rng.uniform(0, 2 if is_night else 1) ** 2
    brightest = np.maximum(np.maximum(scene[..., 0], scene[..., 1]), scene[..., 2])
    spill = (brightest - 255).clip(0) * rng.uniform(0, 0.55)
    return np.asarray((scene + spill[..., None]).clip(0, 255), np.float32)


def _surroundings(background: Pixels, rng: Rng) -> Array:
    """Lights often hang from an arm against a pale or burnt-out sky."""
    if rng.random() < 0.3:
        sky = rng.uniform(150, 270) * rng.normal(1, 0.025, 3)
        background = (sky + rng.uniform(0, 0.4) * (background - sky)).clip(0, 255).astype(np.uint8)
    scene = camera.with_pole(background, rng)
    if rng.random() < 0.3:
        ends = (
            (0, int(rng.integers(15, 40))),
            (int(rng.choice([30, 60])), int(rng.integers(20, 35))),
        )
        cv2.line(
            scene, *ends, [float(scene.mean()) * rng.uniform(0.2, 0.8)] * 3, int(rng.integers(1, 4))
        )
    return scene


def light_patch(background: Pixels, rng: Rng) -> Patch:
    lot, real = rng.random(), 1
    if lot < 0.86:
        face, glow, state = _front(rng)
    elif lot < 0.95:
        face, glow, state = _turned_away(rng)
    else:
        real = int(lot < 0.98)
        face, glow, state = _white_lamp(rng, has_housing=bool(real))
    scene, transform = _surroundings(background, rng), camera.placing(face, rng, 0.025)
    if rng.random() < 0.35:
        transform = camera.loosening(rng) @ transform
    layer = camera.warped(face, transform)
    layer[..., :3] *= min(0.1 + scene.mean() / 110, 1.15)
    scene = _exposed(camera.over(scene, layer), camera.warped(glow, transform), rng)
    if rng.random() < 0.2:
        # A long exposure bleaches the housing, and leaves the lamp no brighter than the sky.
        gamma = rng.uniform(0.35, 0.8)
        scene = cv2.pow(scene / 255, gamma) * rng.uniform(215, 255)
    elif rng.random() < 0.4:
        # Haze, or a camera of high dynamic range.
        haze = 0.75 * rng.random() ** 1.5
        scene = scene * (1 - haze) + (
            haze * min(scene.mean() + 60, 230) * rng.normal(1, 0.05, 3)
        ).astype(np.float32)
    scale = camera.log_uniform(rng, 6, 36) / min(face.shape[:2])
    size = face.shape[1] * scale, face.shape[0] * scale
    return Patch(camera.recorded(scene, size, rng), True, real, state, size)


def backlit_patch(background: Pixels, rng: Rng) -> Patch:
    """A small, dark housing against a burnt-out sky, whose coloured fringes look like lamps."""
    face, glow, state = _front(rng) if rng.random() < 0.7 else _turned_away(rng)
    # The sky is burnt out everywhere, or only between leaves and walls.
    brightness = cv2.cvtColor(background, cv2.COLOR_RGB2GRAY)
    is_sky = brightness >= np.quantile(brightness, max(rng.uniform(-0.7, 0.8), 0))
    sky = np.where(is_sky[..., None], rng.uniform(260, 420), background * 0.6).astype(np.float32)
    transform = camera.placing(face, rng, 0.025)
    if rng.random() < 0.4:
        transform = camera.loosening(rng) @ transform
    layer = camera.warped(face, transform)
    layer[..., :3] *= rng.uniform(0.3, 1)
    scene = camera.over(camera.with_pole(sky, rng), layer) + camera.warped(glow, transform)
    scale = camera.log_uniform(rng, 6, 20) / min(face.shape[:2])
    size = face.shape[1] * scale, face.shape[0] * scale
    return Patch(camera.recorded(scene, size, rng, backlit=True), True, 1, state, size)


def drawn_lights(backgrounds: Pixels, rng: Rng) -> Iterator[Patch]:
    while True:
        make = backlit_patch if rng.random() < 0.12 else light_patch
        yield make(backgrounds[rng.integers(len(backgrounds))], rng)
