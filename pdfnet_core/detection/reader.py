"""Reading detections: whether each is real, a sign's kind, and a light's state."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.detection.crops import Box, closer, cut, network_input
from pdfnet_core.detection.reader_file import STATES, read_reader
from pdfnet_core.detection.reader_network import find_features, head_logits, softmax
from pdfnet_core.errors import PdfnetError
from pdfnet_core.segmenter import checked_rgb

MAX_CROPS = 24
LEAST_SIGN = 12
"""A sign whose box is under this many pixels both ways is too small to be given a kind."""

# The maps of more crops than this outgrow a core's cache.
_BATCH = 4
# A light is not green while red and yellow together have more than this chance.
_MOST_DOUBT_OF_GREEN = 0.1
# A crop whose best chance lies between these is read a second time.
_UNSURE = 0.25, 0.99


@dataclass(frozen=True, eq=False)
class Reading:
    real: float
    """The chance that the box holds a sign, or a light, as the detector says it does."""
    kind: str | None = None
    kind_score: float | None = None
    state: str | None = None
    state_score: float | None = None
    chances: Array = field(default_factory=lambda: np.zeros(0, np.float32))
    """For a sign, the chance of each of `Reader.kinds`. For a light, that of each of `STATES`.

    What they lack to 1 is the chance of no kind, or of no colour.
    """


class Reader:
    """Reads the signs and lights of a frame. It keeps nothing between calls.

    `path` is a reader's file, or "reader" for the shipped one. At most `max_crops` boxes of a frame
    are read: lights before signs, and large before small.
    """

    def __init__(self, path: str | Path = "reader", max_crops: int = MAX_CROPS) -> None:
        if max_crops < 1:
            raise PdfnetError(f"max_crops is {max_crops}; make it at least 1")
        model = read_reader(path)
        self.kinds, self.thresholds, self.about = model.kinds, model.thresholds, model.about
        self._of_signs, self._of_lights = model.tensors, model.of_lights
        self._max_crops = max_crops

    def __call__(
        self, rgb: Pixels, boxes: Sequence[Box], is_light: Sequence[bool]
    ) -> list[Reading | None]:
        """Return a reading for each box, in their order.

        `rgb` is the frame at full size. A box is left, top, width and height in its pixels, and is
        a sign's unless `is_light` says otherwise. A box that is empty, outside the frame or beyond
        `max_crops` gets None.
        """
        rgb = checked_rgb(rgb)
        _check_boxes(boxes, is_light)
        usable = [index for index, box in enumerate(boxes) if _is_in_frame(box, rgb)]
        usable.sort(key=lambda i: (not is_light[i], -float(boxes[i][2]) * float(boxes[i][3])))
        chosen = usable[: self._max_crops]
        readings: list[Reading | None] = [None] * len(boxes)
        if not chosen:
            return readings
        crops = [cut(rgb, boxes[index]) for index in chosen]
        real, kinds, states = self.checked_chances(crops, [is_light[index] for index in chosen])
        for row, index in enumerate(chosen):
            if is_light[index]:
                readings[index] = self.light_reading(float(real[row, 1]), states[row])
            else:
                is_legible = max(boxes[index][2:]) >= LEAST_SIGN
                readings[index] = self.sign_reading(float(real[row, 0]), kinds[row] * is_legible)
        return readings

    def chances(
        self, crops: Sequence[Pixels] | Pixels, is_light: Sequence[bool] | Array
    ) -> tuple[Array, Array, Array]:
        """Return each crop's chances: to be a real sign and light, of each kind, of each state."""
        real, kinds, states = (
            np.zeros((len(crops), n), np.float32) for n in (2, len(self.kinds), len(STATES))
        )
        for tensors, rows, head, answers in (
            (self._of_signs, np.flatnonzero(np.logical_not(is_light)), "kind", kinds),
            (self._of_lights, np.flatnonzero(is_light), "state", states),
        ):
            if own := [crops[row] for row in rows.tolist()]:
                batches = (network_input(own[i : i + _BATCH]) for i in range(0, len(own), _BATCH))
                features = np.concatenate([find_features(tensors, batch) for batch in batches])
                real[rows] = (1 + np.tanh(head_logits(tensors, "real", features) / 2)) / 2
                answers[rows] = softmax(head_logits(tensors, head, features))[:, 1:]
        return real, kinds, states

    def checked_chances(
        self, crops: Sequence[Pixels] | Pixels, is_light: Sequence[bool] | Array
    ) -> tuple[Array, Array, Array]:
        """Return `chances`. An unsure kind or state is averaged with that of a closer view."""
        real, kinds, states = self.chances(crops, is_light)
        best = np.where(is_light, states.max(1), kinds.max(1))
        if rows := np.flatnonzero((best > _UNSURE[0]) & (best < _UNSURE[1])).tolist():
            again = [closer(crops[row]) for row in rows], [is_light[row] for row in rows]
            _, closer_kinds, closer_states = self.chances(*again)
            kinds[rows] = (kinds[rows] + closer_kinds) / 2
            states[rows] = (states[rows] + closer_states) / 2
        return real, kinds, states

    def sign_reading(self, real: float, chances: Array) -> Reading:
        """Name a sign from the chances of its kinds, which may be a track's mean."""
        best = int(chances.argmax())
        if chances[best] < self.thresholds.kind:
            return Reading(real, chances=chances)
        return Reading(real, self.kinds[best], float(chances[best]), chances=chances)

    def light_reading(self, real: float, chances: Array) -> Reading:
        """Give a light the most restrictive state whose chance reaches its threshold."""
        for state, chance in zip(STATES, chances.tolist(), strict=True):
            is_doubted = state == "green" and chances[:2].sum() > _MOST_DOUBT_OF_GREEN
            if chance >= getattr(self.thresholds, state) and not is_doubted:
                return Reading(real, state=state, state_score=chance, chances=chances)
        return Reading(real, chances=chances)


def _check_boxes(boxes: Sequence[Box], is_light: Sequence[bool]) -> None:
    if len(boxes) != len(is_light):
        raise PdfnetError(
            f"there are {len(boxes)} boxes and {len(is_light)} values of is_light; "
            "give one for each box"
        )
    if any(len(box) != 4 for box in boxes):
        raise PdfnetError("a box has other than four numbers; give left, top, width and height")


def _is_in_frame(box: Box, rgb: Pixels) -> bool:
    left, top, width, height = map(float, box)
    if not math.isfinite(left + top + width + height) or min(width, height) <= 0:
        return False
    return bool(-width < left < rgb.shape[1] and -height < top < rgb.shape[0])
