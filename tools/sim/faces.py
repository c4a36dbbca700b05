"""The faces of signs and traffic lights, as square RGB pictures that are stretched over a solid."""

from functools import cache

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import Color
from pdfnet_core.drawing.text import ink_coverage, write

SIDE = 96
ROUND_SIGNS = ("no entry", "speed limit 30", "stop", "speed limit 50", "ahead only")
SQUARE_SIGNS = ("yield", "parking")
STATES = ("red", "yellow", "green")
_RED, _BLUE, _WHITE, _BLACK = (205, 28, 36), (22, 78, 176), (244, 244, 240), (20, 20, 22)
_LAMPS = (255, 48, 36), (255, 190, 30), (30, 245, 150)
_MIDDLE = SIDE // 2, SIDE // 2


@cache
def sign_face(kind: str) -> Pixels:
    face = np.full((SIDE, SIDE, 3), _WHITE, np.uint8)
    if kind == "stop":
        _polygon(face, _regular(8, 46, np.pi / 8), _RED)
        # A real one has narrow letters, a third of its height.
        _text(face, "STOP", 38, _WHITE, width=72)
    elif kind.startswith("speed limit"):
        cv2.circle(face, _MIDDLE, 42, _RED, 13, cv2.LINE_AA)
        _text(face, kind.split()[-1], 31, _BLACK)
    elif kind == "no entry":
        cv2.circle(face, _MIDDLE, 46, _RED, -1, cv2.LINE_AA)
        face[39:57, 14:82] = _WHITE
    elif kind == "ahead only":
        cv2.circle(face, _MIDDLE, 45, _BLUE, -1, cv2.LINE_AA)
        _polygon(face, np.array([(48, 12), (68, 42), (28, 42)]), _WHITE)
        face[42:82, 42:55] = _WHITE
    elif kind == "yield":
        _polygon(face, _regular(3, 52, np.pi / 2) - (0, 11), _RED)
        _polygon(face, _regular(3, 29, np.pi / 2) - (0, 11), _WHITE)
    else:
        face[4:-4, 4:-4] = _BLUE
        _text(face, "P", 58, _WHITE)
    return cv2.GaussianBlur(face, (0, 0), 0.8)


@cache
def light_face(state: str) -> Pixels:
    """Return three lamps, of which one is lit, for a housing of 0.36 by 1 m."""
    face = np.full((SIDE, SIDE, 3), (26, 28, 28), np.uint8)
    for index, (own, color) in enumerate(zip(STATES, _LAMPS, strict=True)):
        shade = color if own == state else [30 + value // 10 for value in color]
        cv2.ellipse(face, (48, 18 + 30 * index), (33, 12), 0, 0, 360, shade, -1, cv2.LINE_AA)
    return cv2.GaussianBlur(face, (0, 0), 0.8)


def _regular(sides: int, radius: float, turn: float) -> Array:
    angles = turn + np.arange(sides) * 2 * np.pi / sides
    return np.asarray(np.c_[np.cos(angles), np.sin(angles)] * radius + _MIDDLE)


def _polygon(face: Pixels, corners: Array, color: Color) -> None:
    cv2.fillConvexPoly(face, corners.round().astype(np.int32), color, cv2.LINE_AA)


def _text(face: Pixels, text: str, size: int, ink: Color, width: int = 0) -> None:
    coverage = cv2.dilate(ink_coverage(text, size)[size // 4 : -(size // 2)], np.ones((2, 2)))
    if width:
        coverage = cv2.resize(coverage, (width, len(coverage)), interpolation=cv2.INTER_AREA)
    write(face, coverage, (SIDE - coverage.shape[1]) // 2, (SIDE - len(coverage)) // 2, ink)
