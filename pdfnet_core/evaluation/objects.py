"""Judging detections as objects, against the connected regions of the truth."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from pdfnet_core.arrays import Pixels
from pdfnet_core.perception.detect import (
    DEFAULT_CLASSES,
    DEFAULT_MIN_AREA,
    DEFAULT_MIN_SCORE,
    Detection,
    detect,
)

_MATCHING_IOU = 0.3


class ObjectCounts:
    """Every region of the truth counts, however small; detections pass the default thresholds."""

    def __init__(self, names: Sequence[str]) -> None:
        self._wanted = {
            name: names.index(name) for name in (*DEFAULT_CLASSES, "sign") if name in names
        }
        self._true: Counter[str] = Counter()
        self._found: Counter[str] = Counter()
        self._matched: Counter[str] = Counter()

    def add(self, truth: Pixels, predicted: Pixels, confidence: Pixels) -> None:
        unmatched = detect(truth, np.full_like(truth, 255), self._wanted, 1, 0)
        self._true.update(region.name for region in unmatched)
        for found in detect(
            predicted, confidence, self._wanted, DEFAULT_MIN_AREA, DEFAULT_MIN_SCORE
        ):
            self._found[found.name] += 1
            overlaps = [
                _box_iou(found, region) * (region.name == found.name) for region in unmatched
            ]
            if max(overlaps, default=0) >= _MATCHING_IOU:
                del unmatched[int(np.argmax(overlaps))]
                self._matched[found.name] += 1

    def scores(self) -> dict[str, dict[str, float]]:
        """Return precision, recall and F1, from 0 to 1, for each class in the truth."""
        return {
            name: {
                "precision": self._matched[name] / max(self._found[name], 1),
                "recall": self._matched[name] / self._true[name],
                "f1": 2 * self._matched[name] / (self._found[name] + self._true[name]),
            }
            for name in self._wanted
            if self._true[name]
        }


def _box_iou(a: Detection, b: Detection) -> float:
    (ax, ay, aw, ah), (bx, by, bw, bh) = a.box, b.box
    shared = max(0, min(ax + aw, bx + bw) - max(ax, bx)) * max(
        0, min(ay + ah, by + bh) - max(ay, by)
    )
    return shared / (aw * ah + bw * bh - shared)
