"""Telling when the camera shows nothing: a picture that is black, dazzled or blank.

A network labels such a picture as readily as any other, and mostly as road.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import VOID, class_table

BLIND = "the camera is blind"
_SAMPLES, CELLS = (256, 144), (32, 18)
_BLACK, _DARK, _WHITE = 8, 12, 250
# Shares of the cells. The darkest night frames have several times as much.
_MIN_LIT, _MIN_UNDAZZLED, _MIN_DETAILED = 0.05, 0.15, 0.03
# Grey levels by which a cell must differ from its neighbours: at least, and by the pixels' noise.
_DETAIL, _DETAIL_BY_NOISE = 3, 0.6
_MIN_PATCH = np.ones((5, 5), np.uint8)


class Blindness(NamedTuple):
    cause: str
    """Why nothing can be seen, and the fix; empty if something can."""
    cells: Pixels
    """A coarse mask, which is VOID on large patches of pure black or white."""

    def voided(self, labels: Pixels, classes: Sequence[str]) -> Pixels:
        """Return the labels, void wherever the picture shows nothing. A sky may be plain white."""
        if self.cause:
            return np.full_like(labels, VOID)
        if not self.cells.any():
            return labels
        void = cv2.resize(self.cells, labels.shape[::-1], interpolation=cv2.INTER_NEAREST)
        is_sky = class_table(tuple(classes), ("sky",))
        unless_sky = cv2.LUT(labels, np.where(is_sky, 0, VOID).astype(np.uint8))
        return np.maximum(labels, np.minimum(void, unless_sky))


def find_blindness(rgb: Pixels) -> Blindness:
    samples = sampled(rgb)
    cells = cv2.resize(samples, CELLS, interpolation=cv2.INTER_AREA)
    brightest, is_white = cells.max(2), cells.min(2) >= _WHITE
    noise = np.mean(cv2.mean(cv2.absdiff(samples[:, 1:], samples[:, :-1]))[:3])
    detail = cv2.absdiff(cells, cv2.blur(cells, (3, 3))).max(2)
    cause = ""
    if np.mean(brightest > _DARK) < _MIN_LIT:
        cause = f"{BLIND}: its picture is black; uncover the lens, or check the exposure"
    elif np.mean(~is_white) < _MIN_UNDAZZLED:
        cause = f"{BLIND}: its picture is white; shade the lens, or check the exposure"
    elif np.mean(detail > max(_DETAIL, _DETAIL_BY_NOISE * noise)) < _MIN_DETAILED:
        cause = f"{BLIND}: its picture has no detail; clean or uncover the lens"
    is_clipped = (is_white | (brightest <= _BLACK)).view(np.uint8) * np.uint8(VOID)
    return Blindness(cause, cv2.morphologyEx(is_clipped, cv2.MORPH_OPEN, _MIN_PATCH))


def sampled(rgb: Pixels) -> Array:
    """Return a small subsample of the picture, since checking every pixel would be slow."""
    return cv2.resize(rgb, _SAMPLES, interpolation=cv2.INTER_NEAREST)
