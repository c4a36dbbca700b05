"""Smooth lettering in OpenCV's built-in font. Sizes are in pixels."""

import unicodedata
from functools import cache, lru_cache

import cv2
import numpy as np

from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import Color

_FONT = cv2.FONT_HERSHEY_SIMPLEX
# Text is drawn with capitals this high and then scaled down, which smooths it at any size.
_DRAWN_SIZE, _STROKE = 36, 5
_MAX_LETTERS = 32
# Unicode does not take these apart into a plain letter and an accent.
_LATIN = str.maketrans("øØłŁđĐ\u0131", "oOlLdDi") | str.maketrans({"ß": "ss", "æ": "ae", "œ": "oe"})


def printable(text: str, fallback: str) -> str:
    """Return the text in ASCII, which is all that OpenCV 4 can draw, and cut to a sensible length.

    Accents are dropped. Text in another script gives `fallback`.
    """
    letters = unicodedata.normalize("NFKD", text).translate(_LATIN)
    plain = " ".join("".join(c for c in letters if not unicodedata.combining(c)).split())
    if not (plain and plain.isascii() and plain.isprintable()):
        return fallback
    return plain if len(plain) <= _MAX_LETTERS else f"{plain[: _MAX_LETTERS - 3]}..."


def line_height(size: int) -> int:
    """Return the height of `lettering` whose capitals are `size` high."""
    return round(1.8 * size)


@lru_cache(maxsize=1024)
def lettering(text: str, size: int, ink: Color, paper: Color) -> Pixels:
    """Return a read-only RGB picture of one line of ASCII text, with capitals `size` high."""
    coverage = ink_coverage(text, size)
    pairs = zip(ink, paper, strict=True)
    picture = cv2.merge([cv2.convertScaleAbs(coverage, alpha=i - p, beta=p) for i, p in pairs])
    picture.flags.writeable = False
    return picture


def ink_coverage(text: str, size: int) -> Pixels:
    """Return the share of each pixel, from 0 to 1, that one line of ASCII text covers."""
    scale, margin = _font_scale(), _DRAWN_SIZE // 4
    width = cv2.getTextSize(text, _FONT, scale, _STROKE)[0][0] + 2 * margin
    large = np.zeros((line_height(_DRAWN_SIZE), width), np.uint8)
    cv2.putText(large, text, (margin, round(1.3 * _DRAWN_SIZE)), _FONT, scale, 255, _STROKE)
    shape = max(round(width * size / _DRAWN_SIZE), 1), line_height(size)
    return cv2.resize(large, shape, interpolation=cv2.INTER_AREA) / np.float32(255)


def write(picture: Pixels, coverage: Pixels, left: int, top: int, ink: Color) -> None:
    """Blend text from `ink_coverage` into a picture, with its upper left corner at that pixel."""
    part = picture[top : top + coverage.shape[0], left : left + coverage.shape[1]]
    part[:] = part + coverage[: part.shape[0], : part.shape[1], None] * (np.array(ink) - part)


@cache
def _font_scale() -> float:
    """Measure the font, which is another one in OpenCV 5."""
    sample = np.zeros((160, 160), np.uint8)
    cv2.putText(sample, "H", (20, 120), _FONT, 2, 255, _STROKE)
    return 2 * _DRAWN_SIZE / cv2.boundingRect(sample)[3]
