"""A map's picture, from above: x to the right, and y up."""

import math
from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import Color, color_for
from pdfnet_core.mapping.grid import FREE, OCCUPIED, Raster
from pdfnet_core.mapping.mapper import Map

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
    places = np.reshape(
        [*content.path, *(own.position[:2] for own in content.landmarks)] or [(0, 0)], (-1, 2)
    )
    middle, span = (places.max(0) + places.min(0)) / 2, np.ptp(places, axis=0) + 2 * _MARGIN_METRES
    scale = min(_SIDE / span.max(), _MOST_PIXELS_A_METRE)
    width, height = np.maximum(span * scale, _LEAST_SIDE).astype(int).tolist()

    def pixel(place: Sequence[float] | Array) -> tuple[int, int]:
        x, y = (np.subtract(place[:2], middle) * scale).tolist()
        return round(width / 2 + x), round(height / 2 - y)

    picture = np.full((height, width, 3), _PAPER, np.uint8)
    if raster:
        (x, y), zoom = (
            pixel(np.add(raster.origin, raster.resolution / 2)),
            raster.resolution * scale,
        )
        matrix = np.array([[zoom, 0, x], [0, -zoom, y]])
        shown = raster.cells.view(np.uint8) + np.uint8(1)
        cells = cv2.warpAffine(shown, matrix, (width, height), flags=cv2.INTER_NEAREST)
        picture[cells == FREE + 1], picture[cells == OCCUPIED + 1] = _ROAD, _OBSTACLE
    for place in content.path:
        cv2.circle(picture, pixel(place), 2, _PATH, -1, cv2.LINE_AA)
    for own in sorted(content.landmarks, key=lambda own: -_style(own.name)[0]):
        x, y = pixel(own.position)
        _symbol(picture, own.name, (x, y))
        if scale >= _IDS_FROM_PIXELS_A_METRE:
            _write(picture, own.id, (x + 9, y + 30 - 5 * _style(own.name)[0] - 3), 0.33)
    _legend(picture, content, scale)
    return picture


def _style(name: str) -> tuple[int, Color]:
    return _STYLES.get(name, (5, color_for(name)))


def _symbol(picture: Pixels, name: str, at: tuple[int, int]) -> None:
    radius, color = _style(name)
    cv2.circle(picture, at, radius, color, -1, cv2.LINE_AA)
    cv2.circle(picture, at, radius, _INK, 1, cv2.LINE_AA)


def _write(picture: Pixels, text: str, at: tuple[int, int], size: float = 0.5) -> None:
    shown = text[:40].encode("ascii", "replace").decode()
    cv2.putText(picture, shown, at, cv2.FONT_HERSHEY_SIMPLEX, size, _INK, 1, cv2.LINE_AA)


def _legend(picture: Pixels, content: Map, scale: float) -> None:
    _write(picture, f"{content.frame}: x right, y up", (12, 22))
    for row, (name, count) in enumerate(
        Counter(own.name for own in content.landmarks).most_common(12)
    ):
        _symbol(picture, name, (21, 42 + 22 * row))
        _write(picture, f"{count} {name}", (38, 47 + 22 * row))
    metres, bottom = 10 ** math.floor(math.log10(300 / scale)), len(picture) - 14
    cv2.line(picture, (12, bottom), (12 + round(metres * scale), bottom), _INK, 2)
    _write(picture, f"{metres} m", (12, bottom - 8))
