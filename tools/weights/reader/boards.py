"""Signs that Mapillary's drawings lack: zones, local designs, boards of text, and backs."""

import string
from functools import cache
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pdfnet_core.arrays import Array, Pixels
from tools.weights.reader.camera import Rng

Colour = tuple[int, int, int]
WHITE, BLACK, RED, BLUE = (250, 250, 250), (15, 15, 15), (205, 25, 35), (15, 70, 165)
_SIDE = 80
_FONTS = ("DejaVuSans-Bold", "DejaVuSans", "DejaVuSansMono-Bold", "cmss10", "DejaVuSerif-Bold")
# Ground and ink.
_ROAD_COLOURS = (
    (WHITE, BLACK),
    (WHITE, BLACK),
    (WHITE, RED),
    (WHITE, BLUE),
    ((0, 110, 70), WHITE),
    (BLUE, WHITE),
    ((250, 200, 10), BLACK),
    ((245, 120, 20), BLACK),
    ((100, 55, 30), WHITE),
)


@cache
def _glyph(character: str, font: int) -> Pixels:
    path = Path(matplotlib.get_data_path(), "fonts/ttf", f"{_FONTS[font]}.ttf")
    face = ImageFont.truetype(path, 40)
    image = Image.new("L", (round(face.getlength(character)), 44))
    ImageDraw.Draw(image).text((0, 36), character, 255, face, anchor="ls")
    return np.array(image)


def write(face: Pixels, text: str, area: tuple[float, ...], ink: Colour, font: int = 0) -> None:
    """Stretch a line of text over `area`: left, top, right and bottom, as shares of the face."""
    line = np.hstack([_glyph(character, font) for character in text])
    x, y, across, down = cv2.boundingRect(line)
    left, top, right, bottom = (np.array(area) * (face.shape[1::-1] * 2)).round().astype(int)
    size = max(right - left, 1), max(bottom - top, 1)
    cover = cv2.resize(line[y : y + down, x : x + across], size, interpolation=cv2.INTER_AREA)
    window = face[top : top + size[1], left : left + size[0], :3]
    window[:] = window + (np.array(ink) - window) * (cover[..., None] / 255)


def _board(ground: Colour, rim: Colour | None = None) -> Pixels:
    face = np.full((_SIDE, _SIDE, 4), (*ground, 255), np.uint8)
    if rim:
        cv2.rectangle(face, (2, 2), (_SIDE - 3, _SIDE - 3), (*rim, 255), 1)
    return face


def _polygon(face: Pixels, corners: Array, colour: Colour) -> None:
    cv2.fillPoly(face, [(corners * (_SIDE - 1)).round().astype(np.int32)], (*colour, 255))


def _disc(face: Pixels, radius: float, colour: Colour) -> None:
    centre = 8 * (_SIDE - 1)
    cv2.circle(face, (centre, centre), round(16 * radius * _SIDE), (*colour, 255), -1, shift=4)


def _paste(face: Pixels, other: Pixels, left: float, top: float, size: tuple[float, float]) -> None:
    across, down = (round(share * _SIDE) for share in size)
    other = cv2.resize(other, (across, down), interpolation=cv2.INTER_AREA)
    window = face[round(top * _SIDE) :, round(left * _SIDE) :][:down, :across, :3]
    window[:] = window + (other[..., :3] - window.astype(int)) * (other[..., 3:] / 255)


def _word(rng: Rng, length: int) -> str:
    return "".join(rng.choice(list(string.ascii_uppercase), length))


def _ring(rng: Rng, ground: Colour = WHITE) -> Pixels:
    face = np.zeros((_SIDE, _SIDE, 4), np.uint8)
    _disc(face, 0.5, ground)
    _disc(face, rng.uniform(0.47, 0.5), RED)
    _disc(face, rng.uniform(0.35, 0.4), ground)
    return face


def round_limit(speed: int, rng: Rng) -> Pixels:
    face = _ring(rng)
    half = (0.13, 0.25, 0.3)[len(str(speed)) - 1] * rng.uniform(0.92, 1.1)
    up = rng.uniform(0.17, 0.22)
    write(face, str(speed), (0.5 - half, 0.5 - up, 0.5 + half, 0.5 + up), BLACK, rng.choice(4))
    return face


def in_blue_ink(face: Pixels) -> Pixels:
    """Japan prints its numbers in blue."""
    darkness = 1 - face[..., :3].max(2, keepdims=True) / 160
    return np.asarray((face + darkness.clip(0) * (*BLUE, 0)).clip(0, 255), np.uint8)


def as_led(face: Pixels, rng: Rng) -> Pixels:
    """Light the ink and the red of a white sign, on a black panel."""
    rgb = face[..., :3] / 255
    ink, red = (1 - rgb.max(2) * 1.5).clip(0), (rgb[..., 0] - rgb[..., 1]).clip(0)
    ring = cv2.erode(red, np.ones((3, 3)))
    lit = ink[..., None] * (255, 245, rng.uniform(140, 255)) + ring[..., None] * (360, 70, 50)
    return on_board(np.dstack([(lit + 15).clip(0, 255), face[..., 3]]).astype(np.uint8), BLACK, rng)


def on_board(face: Pixels, ground: Colour, rng: Rng) -> Pixels:
    board, size = _board(ground), rng.uniform(0.78, 0.97)
    _paste(board, face, (1 - size) / 2, (1 - size) / 2, (size, size))
    return board


def zone(face: Pixels, rng: Rng) -> Pixels:
    board, across = _board(WHITE, BLACK), rng.uniform(0.58, 0.82)
    down, is_below = rng.uniform(0.56, 0.66), rng.random() < 0.85
    _paste(board, face, (1 - across) / 2, 0.06 if is_below else 0.29, (across, down))
    top, half = 0.75 if is_below else 0.08, rng.uniform(0.27, 0.38)
    write(board, "ZONE", (0.5 - half, top, 0.5 + half, top + 0.16), BLACK, rng.choice(4))
    return board


def struck_out(face: Pixels) -> Pixels:
    """Grey a sign and strike it through, which ends it."""
    grey = 110 + 0.55 * face[..., 1:2].repeat(3, 2)
    ended = cv2.resize(np.dstack([grey, face[..., 3]]).astype(np.uint8), (_SIDE, _SIDE))
    struck = ended.copy()
    for shift in range(-8, 9, 4):
        cv2.line(struck, (shift, _SIDE), (_SIDE + shift, 0), (*BLACK, 255), 1, cv2.LINE_AA)
    return np.dstack([struck[..., :3], ended[..., 3]])


def american_limit(speed: int, rng: Rng) -> Pixels:
    face, half = _board(WHITE, BLACK), (0.18, 0.34, 0.4)[len(str(speed)) - 1]
    write(face, "SPEED", (0.14, 0.1, 0.86, 0.24), BLACK, rng.choice(4))
    write(face, "LIMIT", (0.2, 0.31, 0.8, 0.45), BLACK, rng.choice(4))
    write(face, str(speed), (0.5 - half, 0.54, 0.5 + half, 0.89), BLACK, rng.choice(4))
    return face


def numbered_board(rng: Rng) -> Pixels:
    """A route's or an exit's number under one word, which looks much like an American limit."""
    face, half = _board(WHITE, BLACK), rng.uniform(0.25, 0.4)
    write(face, _word(rng, int(rng.integers(4, 8))), (0.12, 0.13, 0.88, 0.3), BLACK, rng.choice(4))
    area = 0.5 - half, rng.uniform(0.38, 0.45), 0.5 + half, rng.uniform(0.8, 0.88)
    write(face, str(5 * rng.integers(1, 20)), area, BLACK, rng.choice(4))
    return face


def turned(face: Pixels, rng: Rng) -> Pixels:
    height, width = face.shape[:2]
    rotation = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(0, 360), 1)
    return cv2.warpAffine(face, rotation, (width, height))


def size_limit(rng: Rng) -> Pixels:
    """A limit of weight, height or width, which looks much like one of speed."""
    face, font = _ring(rng), rng.choice(4)
    number = str(rng.choice(["2", "3", "4", "6", "9", "12", "16", "30"]))
    if rng.random() < 0.6:
        number = f"{rng.integers(1, 8)}{rng.choice([',', '.'])}{rng.integers(10)}"
    left = 0.38 if len(number) == 1 else 0.24
    if rng.random() < 0.4:
        write(face, number, (left, 0.33, 0.66, 0.67), BLACK, font)
        write(face, "t", (0.69, 0.44, 0.78, 0.66), BLACK, font)
        return face
    write(face, number, (left, 0.37, 0.6, 0.63), BLACK, font)
    write(face, "m", (0.62, 0.49, 0.75, 0.62), BLACK, font)
    pointer = np.array([[0.4, 0.16], [0.6, 0.16], [0.5, 0.3]])[:, :: rng.choice([1, 1, -1])]
    for corners in (pointer, 1 - pointer):
        _polygon(face, corners, BLACK)
    return face


def _lettered_triangle(inner: float, text: str, ink: Colour) -> Pixels:
    face, corners = np.zeros((_SIDE, _SIDE, 4), np.uint8), np.array([[0, 0], [1, 0], [0.5, 1]])
    for scale, colour in ((1, WHITE), (0.93, RED), (inner, WHITE)):
        _polygon(face, (corners - (0.5, 0.33)) * scale + (0.5, 0.33), colour)
    write(face, text, (0.34, 0.2, 0.66, 0.2 + 0.6 * (inner - 0.3)), ink)
    return face


def american_yield(rng: Rng) -> Pixels:
    return _lettered_triangle(rng.uniform(0.45, 0.55), "YIELD", RED)


def japanese_slow(rng: Rng) -> Pixels:
    return _lettered_triangle(rng.uniform(0.66, 0.74), _word(rng, 3), BLUE)


def do_not_enter(no_entry: Pixels, rng: Rng) -> Pixels:
    face = cv2.resize(no_entry, (_SIDE, _SIDE))
    write(face, "DO NOT", (0.22, 0.2, 0.78, 0.34), WHITE)
    write(face, "ENTER", (0.25, 0.66, 0.75, 0.8), WHITE)
    return on_board(face, WHITE, rng)


def text_board(rng: Rng, is_advertising: bool) -> Pixels:
    """A street name, a guide sign, a notice, a route's number, or a shop's sign."""
    ground, ink = _ROAD_COLOURS[rng.integers(len(_ROAD_COLOURS))]
    if is_advertising:
        ground, ink = (tuple(rng.integers(0, 256, 3).tolist()) for _ in range(2))
    face, lines = _board(ground, ink if rng.random() < 0.6 else None), int(rng.integers(1, 6))
    margin = 0.08
    if rng.random() < 0.3:
        face[:], margin, lines = 0, 0.24, min(lines, 3)
        if is_advertising:
            _disc(face, 0.5, ground)
        else:
            _polygon(face, np.array([[0.5, 0], [1, 0.5], [0.5, 1], [0, 0.5]]), ground)
    step = (1 - 2 * margin) / lines
    for top in margin + step * np.arange(lines):
        text = _word(rng, int(rng.integers(2, 10)))
        if rng.random() < 0.2:
            text = str(rng.integers(1, 400))
        left = margin + rng.uniform(0, 0.15)
        write(
            face, text, (left, top + 0.15 * step, 1 - left, top + 0.85 * step), ink, rng.choice(5)
        )
    return face


def back(face: Pixels, rng: Rng) -> Pixels:
    """The bare metal behind a sign, with its pole and clamps."""
    grey = rng.uniform(40, 190)
    metal = np.full((_SIDE, _SIDE, 3), grey * rng.normal(1, 0.03, 3), np.uint8)
    metal[:, 36:44] = grey * rng.uniform(0.5, 1.3)
    for row in rng.integers(15, 65, 2):
        metal[row : row + 3, 22:58] = grey * rng.uniform(0.5, 1.3)
    return np.dstack([metal, cv2.resize(face, (_SIDE, _SIDE))[..., 3]])
