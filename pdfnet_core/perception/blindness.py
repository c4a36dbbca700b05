"""Telling when the camera shows nothing: a picture that is black, dazzled, blank or frozen.

A network labels such a picture as readily as any other, and mostly as road.
"""

from typing import NamedTuple

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import VOID
from pdfnet_core.geometry.lens import Lens
from pdfnet_core.geometry.rigid import inverse, move, separation

BLIND = "the camera is blind"
_SAMPLES, _CELLS = (256, 144), (32, 18)
_BLACK, _DARK, _WHITE = 8, 12, 250
# Shares of the cells. The darkest night frames have several times as much.
_LEAST_LIT, _LEAST_UNDAZZLED, _LEAST_DETAILED = 0.05, 0.15, 0.03
# Grey levels by which a cell must differ from its neighbours: at least, and by the pixels' noise.
_DETAIL, _DETAIL_BY_NOISE = 3, 0.6
_LEAST_PATCH = np.ones((5, 5), np.uint8)

_SAME_LEVELS, _SAME_MEAN, _SAME_LABELS = 3, 0.3, 0.0005
_STILL_METRES, _STILL_RADIANS, _JUMP_METRES = 0.1, 0.02, 20.0
_SCENE_METRES, _PROBES, _EDGE, _LEAST_CHANGE = 10.0, (36, 160), 2, 0.002


class Blindness(NamedTuple):
    cause: str
    """Why nothing can be seen, and the fix; empty if something can."""
    cells: Pixels
    """A coarse mask, which is VOID on large patches of pure black or white."""

    def voided(self, labels: Pixels, is_sky: Array) -> Pixels:
        """Return the labels, void wherever the picture shows nothing. A sky may be plain white."""
        if self.cause:
            return np.full_like(labels, VOID)
        if not self.cells.any():
            return labels
        void = cv2.resize(self.cells, labels.shape[::-1], interpolation=cv2.INTER_NEAREST)
        unless_sky = cv2.LUT(labels, np.where(is_sky, 0, VOID).astype(np.uint8))
        return np.maximum(labels, np.minimum(void, unless_sky))


def find_blindness(rgb: Pixels) -> Blindness:
    samples = _samples(rgb)
    cells = cv2.resize(samples, _CELLS, interpolation=cv2.INTER_AREA)
    brightest, is_white = cells.max(2), cells.min(2) >= _WHITE
    noise = np.mean(cv2.mean(cv2.absdiff(samples[:, 1:], samples[:, :-1]))[:3])
    detail = cv2.absdiff(cells, cv2.blur(cells, (3, 3))).max(2)
    cause = ""
    if np.mean(brightest > _DARK) < _LEAST_LIT:
        cause = f"{BLIND}: its picture is black; uncover the lens, or check the exposure"
    elif np.mean(~is_white) < _LEAST_UNDAZZLED:
        cause = f"{BLIND}: its picture is white; shade the lens, or check the exposure"
    elif np.mean(detail > max(_DETAIL, _DETAIL_BY_NOISE * noise)) < _LEAST_DETAILED:
        cause = f"{BLIND}: its picture has no detail; clean or uncover the lens"
    is_clipped = (is_white | (brightest <= _BLACK)).view(np.uint8) * np.uint8(VOID)
    return Blindness(cause, cv2.morphologyEx(is_clipped, cv2.MORPH_OPEN, _LEAST_PATCH))


def _samples(rgb: Pixels) -> Array:
    """Return some of the pixels. All of them would take too long."""
    return cv2.resize(rgb, _SAMPLES, interpolation=cv2.INTER_NEAREST)


class FreezeDetector:
    """A picture that repeats is frozen only if the camera has moved: a rendered one has no noise.

    The nodes that follow segment_node have no pictures, so there the labels stand in for them.
    """

    def __init__(self) -> None:
        self._first: tuple[Array, Array] | None = None
        """What the first of the repeated frames showed, and its pose."""
        self._is_frozen = False
        self.is_repeat = False
        """The last frame's picture, where there is one, shows nothing new."""

    def __call__(self, rgb: Pixels | None, labels: Pixels, lens: Lens, pose: Array) -> bool:
        shown = labels if rgb is None else _samples(rgb)
        is_same = self._first is not None and _is_repeat(shown, self._first[0])
        self.is_repeat = is_same and rgb is not None
        if self._first is None or not is_same:
            self._first, self._is_frozen = (shown, pose), False
        elif not self._is_frozen:
            metres, radians = separation(self._first[1], pose)
            if metres > _JUMP_METRES:
                self._first = shown, pose
                return False
            self._is_frozen = (metres > _STILL_METRES or radians > _STILL_RADIANS) and (
                rgb is not None or _should_change(labels, lens, inverse(pose) @ self._first[1])
            )
        return self._is_frozen


def _is_repeat(shown: Array, earlier: Array) -> bool:
    """A video's codec repeats a picture only nearly."""
    if shown.shape != earlier.shape:
        return False
    if shown.ndim == 2:
        return bool(np.count_nonzero(shown != earlier) <= _SAME_LABELS * shown.size)
    change = cv2.resize(cv2.absdiff(shown, earlier), _CELLS, interpolation=cv2.INTER_AREA)
    return bool(change.max() <= _SAME_LEVELS and change.mean() < _SAME_MEAN)


def _should_change(labels: Pixels, lens: Lens, motion: Array) -> bool:
    """The labels of an empty straight road stay the same while the camera moves along it."""
    if min(labels.shape) <= 2 * _EDGE:
        return False
    sides = zip(labels.shape, _PROBES, strict=True)
    steps = [np.linspace(_EDGE, side - 1 - _EDGE, count).astype(int) for side, count in sides]
    rows, columns = (own.ravel() for own in np.meshgrid(*steps))
    own = labels[rows, columns]
    offsets = (0, _EDGE), (0, -_EDGE), (_EDGE, 0), (-_EDGE, 0)
    is_inner = np.all([labels[rows + dy, columns + dx] == own for dy, dx in offsets], 0)
    metres = max(_SCENE_METRES, 5 * float(np.linalg.norm(motion[:3, 3])))
    seen, across, down = lens.project(move(motion, lens.rays(columns, rows) * metres))
    there = labels[down, across]
    # What is void is mostly fixed in the picture.
    differs = (there != own[seen]) & is_inner[seen] & (np.maximum(there, own[seen]) != VOID)
    return bool(not len(seen) or differs.mean() > _LEAST_CHANGE)
