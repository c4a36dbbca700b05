"""map.png: a map from above, with a legend and a scale bar below it.

x points right and y up. In a frame with z down, x points up and y right.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import Color, color_for, spelling
from pdfnet_core.drawing.layout import Layout, draw_leader
from pdfnet_core.drawing.text import ink_coverage, line_height, printable, write
from pdfnet_core.mapping.grid import FREE, OCCUPIED, Raster, main_part
from pdfnet_core.mapping.level import is_mirrored
from pdfnet_core.mapping.map import Map

_MAX_SIDE, _MIN_WIDTH, _MIN_HEIGHT = 1600, 640, 320
_MARGIN_METRES, _MAX_PIXELS_PER_METRE = 12, 20
_PAPER, _PANEL, _FREE, _OCCUPIED = (
    (252, 252, 250),
    (240, 241, 243),
    (219, 222, 229),
    (158, 178, 154),
)
_INK, _FAINT_INK, _PATH = (30, 32, 38), (105, 110, 120), (40, 110, 220)
# What hangs on a pole shares its place, so each class has a radius of its own, in pixels.
_STYLES = {
    "traffic light": (9, (235, 60, 40)),
    "traffic sign": (6, (250, 200, 0)),
    "pole": (3, _INK),
}
_OTHER_CLASSES = 4, _FAINT_INK
_MAX_CLASSES = 12
# Past these, ids are left out, and symbols become dots. That bounds the time for any map.
_MAX_IDS, _MAX_SYMBOLS, _MIN_PIXELS_PER_METRE_FOR_IDS = 1000, 3000, 2
_MAX_PATH_STEP_METRES = 6.0
_ID_SIZE, _LEGEND_SIZE, _PADDING = 9, 12, 16

_Style = tuple[int, Color]


class _View(NamedTuple):
    """A pixel's column and row are `matrix` times x and y in metres, plus `offset`."""

    matrix: Array
    offset: Array
    size: tuple[int, int]
    pixels_per_metre: float

    def pixels(self, places: Array) -> Array:
        """Return the pixels (N, 2) of places. One far outside is brought to just outside."""
        exact = places @ self.matrix.T + self.offset
        return np.asarray(exact.clip(-50, 2 * _MAX_SIDE).round().astype(np.int32))


def draw_plan(content: Map, raster: Raster | None) -> Pixels:
    """Return an RGB picture of the map's landmarks and path, on the ground that `raster` holds."""
    path, places = np.reshape(content.path, (-1, 2)), content.landmark_places()
    view = _fit_view(np.vstack([path, places]), is_mirrored(content.up))
    picture = _ground(raster, view)
    _draw_path(picture, path, view)
    counts = Counter(own.name for own in content.landmarks)
    styles = {name: class_style(name) for name, _ in counts.most_common(_MAX_CLASSES)}
    pixels = view.pixels(places)
    if len(pixels) <= _MAX_IDS and view.pixels_per_metre >= _MIN_PIXELS_PER_METRE_FOR_IDS:
        _draw_ids(picture, content, pixels, styles)
    _draw_landmarks(picture, content, pixels, styles, view)
    legend = _legend(_entries(content, counts, styles, raster), view.size[0])
    return np.vstack([picture, legend, _footer(content, view)])


def _fit_view(places: Array, mirrored: bool) -> _View:
    places = places[main_part(places)] if len(places) else np.zeros((1, 2))
    axes = np.eye(2)[::-1] if mirrored else np.eye(2)
    middle, span = (places.max(0) + places.min(0)) / 2, np.ptp(places, axis=0)
    span = span + 2 * max(_MARGIN_METRES, span.max() / 50)
    scale = min(_MAX_SIDE / span.max(), _MAX_PIXELS_PER_METRE)
    width, height = np.maximum(axes @ span * scale, (_MIN_WIDTH, _MIN_HEIGHT)).astype(int).tolist()
    matrix = axes * [[scale], [-scale]]
    return _View(matrix, np.array([width, height]) / 2 - matrix @ middle, (width, height), scale)


def _ground(raster: Raster | None, view: _View) -> Pixels:
    # Unknown cells, which are -1, become 0, as does all that is outside the raster.
    cells = np.zeros(view.size[::-1], np.uint8)
    if raster:
        corner = view.matrix @ np.add(raster.origin, raster.resolution / 2) + view.offset
        matrix = np.c_[view.matrix * raster.resolution, corner]
        shifted = raster.cells.view(np.uint8) + np.uint8(1)
        cells = cv2.warpAffine(shifted, matrix, view.size, flags=cv2.INTER_NEAREST)
    return ground_colors(cells)


def ground_colors(cells: Pixels) -> Pixels:
    """Return an RGB picture of grid cells, each of which has had 1 added."""
    colors = np.full((256, 1, 3), _PAPER, np.uint8)
    colors[FREE + 1], colors[OCCUPIED + 1] = _FREE, _OCCUPIED
    return cv2.applyColorMap(cells, colors)


def _draw_path(picture: Pixels, path: Array, view: _View) -> None:
    """The path holds each place once, so it has gaps where the vehicle drove a stretch again."""
    pixels = view.pixels(path)
    if view.pixels_per_metre < 1:
        columns, rows = _inside(pixels, view).T
        picture[rows, columns] = _PATH
    elif len(path):
        gaps = np.flatnonzero(np.hypot(*np.diff(path, axis=0).T) > _MAX_PATH_STEP_METRES) + 1
        # Repeating the last pixel makes a stretch of one place a dot.
        stretches = [np.vstack([own, own[-1:]]) for own in np.split(pixels, gaps)]
        cv2.polylines(picture, stretches, False, _PATH, 2, cv2.LINE_AA)


def _inside(pixels: Array, view: _View) -> Array:
    """Return the pixels that are in the picture, and not on its border."""
    return np.asarray(pixels[((pixels > 0) & (pixels < np.subtract(view.size, 1))).all(1)])


def class_style(name: str) -> _Style:
    """Return the radius in pixels, and the colour, of a class's symbol."""
    return _STYLES.get(spelling(name), (5, color_for(name)))


def _draw_landmarks(
    picture: Pixels, content: Map, pixels: Array, styles: dict[str, _Style], view: _View
) -> None:
    numbers = {name: number for number, name in enumerate(styles)}
    classes = np.array([numbers.get(own.name, len(styles)) for own in content.landmarks])
    layers = sorted(enumerate([*styles.values(), _OTHER_CLASSES]), key=lambda own: own[1][0])
    if len(pixels) > _MAX_SYMBOLS:
        for number, (_, color) in layers:
            columns, rows = _inside(pixels[classes == number], view).T
            for down, across in np.ndindex(2, 2):
                picture[rows + down, columns + across] = color
        return
    shrinking = 1 if view.pixels_per_metre >= _MIN_PIXELS_PER_METRE_FOR_IDS else 0.6
    for number, (radius, color) in reversed(layers):
        for x, y in pixels[classes == number].tolist():
            _draw_symbol(picture, (x, y), round(radius * shrinking), color)


def _draw_symbol(picture: Pixels, at: tuple[int, int], radius: int, color: Color) -> None:
    cv2.circle(picture, at, radius, color, -1, cv2.LINE_AA)
    cv2.circle(picture, at, radius, _INK, 1, cv2.LINE_AA)


def _draw_ids(picture: Pixels, content: Map, pixels: Array, styles: dict[str, _Style]) -> None:
    """Write each id and kind where they cover no symbol and no other text, if there is room."""
    layout, symbols = Layout(picture.shape, 1), []
    for own, (x, y) in zip(content.landmarks, pixels.tolist(), strict=True):
        if 0 <= x < picture.shape[1] and 0 <= y < picture.shape[0]:
            radius = styles.get(own.name, _OTHER_CLASSES)[0]
            symbols.append(((x - radius, y - radius, 2 * radius + 1, 2 * radius + 1), own))
            layout.reserve(symbols[-1][0])
    for symbol, own in sorted(symbols, key=lambda pair: -pair[0][2]):
        id_, kind = printable(own.id, "?"), printable(own.kind or "", "")
        for words in (f"{id_} {kind}", id_) if kind else (id_,):
            text = ink_coverage(words, _ID_SIZE)[1:-2, 1:-1]
            if box := layout.place(symbol, text.shape[1], text.shape[0], reach=2):
                middle = symbol[0] + symbol[2] // 2, symbol[1] + symbol[3] // 2, 1, 1
                draw_leader(picture, box, middle, _FAINT_INK, 1)
                write(picture, text, box[0], box[1], _INK)
                break


def _entries(
    content: Map, counts: Counter[str], styles: dict[str, _Style], raster: Raster | None
) -> list[tuple[Pixels, str]]:
    """Return a sample and a text for each thing that the plan shows."""

    def sample(color: Color = _PANEL, rows: int = 7) -> Pixels:
        picture = np.full((line_height(_LEGEND_SIZE), 22, 3), _PANEL, np.uint8)
        picture[11 - rows : 11 + rows] = color
        return picture

    def symbol(style: _Style) -> Pixels:
        _draw_symbol(picture := sample(), (11, 11), *style)
        return picture

    entries = []
    for name, style in styles.items():
        example = next(own.id for own in content.landmarks if own.name == name)
        shown = printable(name, f"class of landmark {printable(example, '?')}")
        entries.append((symbol(style), f"{shown} ({counts[name]:,})"))
    if others := len(content.landmarks) - sum(counts[name] for name in styles):
        entries.append((symbol(_OTHER_CLASSES), f"other classes ({others:,})"))
    if content.path:
        entries.append((sample(_PATH, 1), "path"))
    if raster:
        entries += [(sample(_FREE), "free"), (sample(_OCCUPIED), "occupied")]
        entries.append((sample(_PAPER), "unknown"))
    return entries


def _legend(entries: Sequence[tuple[Pixels, str]], width: int) -> Pixels:
    """Return a strip with the entries side by side, in as many rows as they need."""
    pitch = line_height(_LEGEND_SIZE) + 6
    strip = np.full((_PADDING + pitch * (len(entries) + 1), width, 3), _PANEL, np.uint8)
    strip[0] = _FREE
    left, top = _PADDING, _PADDING
    for sample, words in entries:
        text = ink_coverage(words, _LEGEND_SIZE)
        length = sample.shape[1] + 3 + text.shape[1]
        if left > _PADDING and left + length > width - _PADDING:
            left, top = _PADDING, top + pitch
        strip[top : top + len(sample), left : left + sample.shape[1]] = sample
        write(strip, text, left + sample.shape[1] + 3, top, _INK)
        left += length + _PADDING
    return strip[: top + pitch]


def _footer(content: Map, view: _View) -> Pixels:
    """Return a strip with the scale bar on the left, and the frame's name and axes on the right."""
    width = view.size[0]
    strip = np.full((line_height(_LEGEND_SIZE) + _PADDING, width, 3), _PANEL, np.uint8)
    metres = _round_length(160 / view.pixels_per_metre)
    end = _PADDING + round(metres * view.pixels_per_metre)
    strip[14:16, _PADDING:end] = strip[7:16, [_PADDING, end - 1]] = _INK
    length = f"{metres / 1000:g} km" if metres >= 1000 else f"{metres:g} m"
    write(strip, ink_coverage(length, _LEGEND_SIZE), end + 4, 2, _INK)
    axes = "x up, y right" if is_mirrored(content.up) else "x right, y up"
    about = f"{printable(content.frame, 'map')}: {axes if abs(content.up[2]) == 1 else 'levelled'}"
    text = ink_coverage(about, _LEGEND_SIZE - 2)
    write(strip, text, max(width - _PADDING - text.shape[1], end + 90), 4, _FAINT_INK)
    return strip


def _round_length(longest: float) -> float:
    """Return the greatest 1, 2 or 5 times a power of ten that is at most `longest`."""
    power = 10.0 ** math.floor(math.log10(longest))
    return max(digit * power for digit in (1, 2, 5) if digit == 1 or digit * power <= longest)
