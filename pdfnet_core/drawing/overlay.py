"""Pictures of labels and detections."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import Color, LabelSet, color_for
from pdfnet_core.detection.detection import Detection
from pdfnet_core.detection.objects import category_of
from pdfnet_core.drawing.layout import Box, Layout, draw_leader
from pdfnet_core.drawing.text import lettering, printable
from pdfnet_core.frame import Frame

_STATE_COLORS = {"red": (255, 92, 82), "yellow": (255, 176, 32), "green": (60, 225, 120)}
_CATEGORY_COLORS = {"pole": (80, 215, 255), "sign": (255, 228, 60), "light": (214, 170, 255)}
_DARK, _WHITE, _GREY = (22, 24, 30), (255, 255, 255), (150, 156, 168)
_LABEL_OPACITY = 0.26
# Capitals are this share of the square root of the frame's area, and at least so many pixels.
_TEXT_SHARE, _MIN_TEXT_SIZE = 1 / 76, 7
# Captions may cover this share of the frame, and stand this many lines from their boxes.
_MAX_COVERED, _REACH = 0.3, 7
# No caption covers a sign, a light, or a box that is smaller than this many capitals.
_SMALL = 8


class Caption(NamedTuple):
    """What is written beside a detection. A part that is not known is empty."""

    name: str
    score: str
    distance: str
    id: str


def caption(detection: Detection, metres: float | None, classes: Sequence[str]) -> Caption:
    """Return a detection's caption. `metres` is its distance from the camera, if it is known."""
    name = _printable_name(detection.name, tuple(classes))
    kind = detection.kind and printable(detection.kind, name)
    return Caption(
        replace(detection, name=name, kind=kind).title,
        f"{detection.score:.0%}",
        "" if metres is None else f"{metres:.{int(metres < 9.95)}f} m",
        detection.id and f"#{detection.id}",
    )


def colorize(labels: Pixels, classes: LabelSet) -> Pixels:
    """Return each pixel in its class's colour, and void in black."""
    table = np.zeros((256, 4), np.uint8)
    table[: len(classes.palette), :3] = classes.palette
    # Looking a colour up as one 32-bit number is ten times as fast as channel by channel.
    rgba = cv2.LUT(labels, table.view(np.int32)).view(np.uint8).reshape(*labels.shape, 4)
    return cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB)


def overlay(rgb: Pixels, labels: Pixels, classes: LabelSet, opacity: float = 0.5) -> Pixels:
    """Return the frame blended with its labels' colours."""
    colors = colorize(labels, classes)
    return cv2.addWeighted(rgb, 1 - opacity, colors, opacity, 0, dst=colors)


def draw_overlay(frame: Frame) -> Pixels:
    """Return the frame, tinted with its labels' colours, with a box and a caption per detection."""
    picture = overlay(frame.rgb, frame.labels, frame.label_set, _LABEL_OPACITY)
    size = max(round(math.sqrt(frame.labels.size) * _TEXT_SHARE), _MIN_TEXT_SIZE)
    layout, thickness = Layout(picture.shape, size // 4), max(size // 8, 1)
    # Signs and lights have the first choice of places, and poles the last.
    detections = sorted(frame.detections, key=lambda own: (_rank(own), -own.box[3]))
    for detection in reversed(detections):
        is_signal = _rank(detection) == 0
        if is_signal:
            # Without the tint, a sign can be read and a lamp keeps its colour.
            picture[detection.window] = frame.rgb[detection.window]
        _draw_box(picture, detection, thickness + is_signal)
        if is_signal or max(detection.box[2:]) < _SMALL * size:
            layout.reserve(_grown(detection.box, thickness))
    placed = _place_captions(frame, detections, layout, size)
    for detection, box, _ in placed:
        draw_leader(picture, box, _grown(detection.box, 1), _color(detection), thickness)
    for _, (left, top, width, height), strip in placed:
        picture[top : top + height, left : left + width] = strip
    return picture


def _place_captions(
    frame: Frame, detections: Sequence[Detection], layout: Layout, usual_size: int
) -> list[tuple[Detection, Box, Pixels]]:
    """Where room is short, a caption loses its id, then its figures, and then is left out."""
    distances = {own.detection: math.hypot(*own.position) for own in frame.placements}
    placed, room = [], _MAX_COVERED * frame.labels.size
    for detection in detections:
        # Far objects crowd around the vanishing point, so theirs are smaller.
        is_far = max(detection.box[2:]) < 2 * usual_size
        size = max(round(0.8 * usual_size), _MIN_TEXT_SIZE) if is_far else usual_size
        text = caption(detection, distances.get(detection), frame.classes)
        parts = [lettering(text.name, size, _DARK, _color(detection))]
        parts += [lettering(own, size, _WHITE, _DARK) for own in (text.score, text.distance) if own]
        choices = [parts, parts[:1]]
        if text.id:
            choices.insert(0, [*parts, lettering(text.id, size, _GREY, _DARK)])
        for shown in choices:
            width, height = sum(part.shape[1] for part in shown), len(shown[0])
            if width * height > room:
                continue
            if box := layout.place(detection.box, width, height, _REACH):
                placed.append((detection, box, cv2.hconcat(shown)))
                room -= width * height
                break
    return placed


def _draw_box(picture: Pixels, detection: Detection, thickness: int) -> None:
    """Draw around the box, so that the line hides none of a small object."""
    color = _color(detection)
    for margin in range(1, thickness + 1):
        cv2.rectangle(picture, _grown(detection.box, margin), color)


def _grown(box: Box, margin: int) -> Box:
    left, top, width, height = box
    return left - margin, top - margin, width + 2 * margin, height + 2 * margin


def _rank(detection: Detection) -> int:
    return {"sign": 0, "light": 0, "other": 1, "pole": 2}[category_of(detection.name)]


def _color(detection: Detection) -> Color:
    return _STATE_COLORS.get(detection.state or "") or _class_color(detection.name)


@lru_cache(maxsize=256)
def _class_color(name: str) -> Color:
    """Return a colour that is light enough to stand out at night and to carry dark text."""
    red, green, blue = ((value + 255) // 2 for value in color_for(name))
    return _CATEGORY_COLORS.get(category_of(name), (red, green, blue))


@lru_cache(maxsize=256)
def _printable_name(name: str, classes: tuple[str, ...]) -> str:
    return printable(name, f"class {classes.index(name)}" if name in classes else "object")


def contact_sheet(pictures: Sequence[Pixels], columns: int = 3, width: int = 512) -> Pixels:
    """Return the pictures in a grid, each `width` wide."""
    tiles = [
        cv2.resize(
            p, (width, max(1, p.shape[0] * width // p.shape[1])), interpolation=cv2.INTER_AREA
        )
        for p in pictures
    ]
    height = max(len(tile) for tile in tiles)
    sheet = np.zeros((-(-len(tiles) // columns) * height, columns * width, 3), np.uint8)
    for index, tile in enumerate(tiles):
        row, column = divmod(index, columns)
        sheet[row * height :, column * width :][: len(tile), :width] = tile
    return sheet
