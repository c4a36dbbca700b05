"""A map's picture, from above: x to the right and y up, or where z is down, x up and y right."""

import math
from collections import Counter
from functools import lru_cache

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import Color, color_for, spelling
from pdfnet_core.mapping.grid import FREE, OCCUPIED, Raster, main_part
from pdfnet_core.mapping.level import is_mirrored
from pdfnet_core.mapping.map import Map

_SIDE, _LEAST_SIDE, _MARGIN_METRES, _MOST_PIXELS_A_METRE = 1600, 420, 12, 20
_PAPER, _ROAD, _OBSTACLE = (252, 252, 250), (212, 212, 218), (140, 160, 135)
_INK, _PATH = (30, 30, 30), (40, 110, 220)
# What hangs on a pole shares its place, so each class has a size of its own.
_STYLES = {
    "traffic light": (9, (235, 60, 40)),
    "traffic sign": (6, (250, 200, 0)),
    "pole": (3, _INK),
}
_IDS_FROM_PIXELS_A_METRE = 6


def draw_plan(content: Map, raster: Raster | None) -> Pixels:
    axes = np.eye(2)[::-1] if is_mirrored(content.up) else np.eye(2)
    path, spots = np.reshape(content.path, (-1, 2)), content.landmark_places()
    places = np.vstack([path, spots]) if len(path) or len(spots) else np.zeros((1, 2))
    places = places[main_part(places)]
    middle, span = (places.max(0) + places.min(0)) / 2, np.ptp(places, axis=0) + 2 * _MARGIN_METRES
    scale = min(_SIDE / span.max(), _MOST_PIXELS_A_METRE)
    width, height = np.maximum(axes @ span * scale, _LEAST_SIDE).astype(int).tolist()

    turn, centre = axes * [[scale], [-scale]], np.array([width, height]) / 2

    def pixels(places: Array) -> Array:
        """What is far outside the picture is brought to just outside it."""
        exact = (places - middle) @ turn.T + centre
        return np.asarray(exact.clip(-_LEAST_SIDE, 2 * _SIDE).round().astype(int))

    picture = np.full((height, width, 3), _PAPER, np.uint8)
    if raster:
        corner = turn @ (np.add(raster.origin, raster.resolution / 2) - middle) + centre
        matrix = np.c_[turn * raster.resolution, corner]
        shown = raster.cells.view(np.uint8) + np.uint8(1)
        cells = cv2.warpAffine(shown, matrix, (width, height), flags=cv2.INTER_NEAREST)
        picture[cells == FREE + 1], picture[cells == OCCUPIED + 1] = _ROAD, _OBSTACLE
    for at in np.unique(pixels(path) @ [1, 1j]).tolist():
        cv2.circle(picture, (int(at.real), int(at.imag)), 2, _PATH, -1, cv2.LINE_AA)
    drawn = zip(content.landmarks, *pixels(spots).T.tolist(), strict=True)
    for own, x, y in sorted(drawn, key=lambda entry: -_style(entry[0].name)[0]):
        _symbol(picture, own.name, (x, y))
        if scale >= _IDS_FROM_PIXELS_A_METRE:
            _write(picture, own.id, (x + 9, y + 30 - 5 * _style(own.name)[0] - 3), 0.33)
    _legend(picture, content, scale)
    return picture


@lru_cache(maxsize=256)
def _style(name: str) -> tuple[int, Color]:
    return _STYLES.get(spelling(name), (5, color_for(name)))


def _symbol(picture: Pixels, name: str, at: tuple[int, int]) -> None:
    radius, color = _style(name)
    cv2.circle(picture, at, radius, color, -1, cv2.LINE_AA)
    cv2.circle(picture, at, radius, _INK, 1, cv2.LINE_AA)


def _write(picture: Pixels, text: str, at: tuple[int, int], size: float = 0.5) -> None:
    shown = text[:40].encode("ascii", "replace").decode()
    cv2.putText(picture, shown, at, cv2.FONT_HERSHEY_SIMPLEX, size, _INK, 1, cv2.LINE_AA)


def _legend(picture: Pixels, content: Map, scale: float) -> None:
    axes = "x up, y right" if is_mirrored(content.up) else "x right, y up"
    _write(picture, f"{content.frame}: {axes if abs(content.up[2]) == 1 else 'levelled'}", (12, 22))
    for row, (name, count) in enumerate(
        Counter(own.name for own in content.landmarks).most_common(12)
    ):
        _symbol(picture, name, (21, 42 + 22 * row))
        _write(picture, f"{count} {name}", (38, 47 + 22 * row))
    metres, bottom = 10 ** math.floor(math.log10(300 / scale)), len(picture) - 14
    cv2.line(picture, (12, bottom), (12 + round(metres * scale), bottom), _INK, 2)
    _write(picture, f"{metres} m", (12, bottom - 8))
