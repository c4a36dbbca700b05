"""Judging detections as objects, against the connected regions of the truth."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean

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
_AREAS = sorted({10, 20, 40, 80, 160, DEFAULT_MIN_AREA})
_SCORES = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8)


class ObjectCounts:
    """Every region of the truth counts, however small."""

    def __init__(self, names: Sequence[str]) -> None:
        self._wanted = {
            name: names.index(name) for name in (*DEFAULT_CLASSES, "sign") if name in names
        }
        self._true: Counter[str] = Counter()
        self._found: dict[tuple[str, int], list[tuple[float, bool]]] = defaultdict(list)

    def add(self, truth: Pixels, predicted: Pixels, confidence: Pixels) -> None:
        for name, label in self._wanted.items():
            regions = detect(truth, np.full_like(truth, 255), {name: label}, 1, 0)
            self._true[name] += len(regions)
            for area in _AREAS:
                unmatched = list(regions)
                # The best come first, so no score threshold changes the matches above it.
                for found in detect(predicted, confidence, {name: label}, area, 0):
                    overlaps = [_box_iou(found, region) for region in unmatched]
                    if matched := max(overlaps, default=0) >= _MATCHING_IOU:
                        del unmatched[int(np.argmax(overlaps))]
                    self._found[name, area].append((found.score, matched))

    def scores(
        self, min_area: int = DEFAULT_MIN_AREA, min_score: float = DEFAULT_MIN_SCORE
    ) -> dict[str, dict[str, float]]:
        """Return precision, recall and F1, from 0 to 1, for each class in the truth."""
        scores = {}
        for name, true in (+self._true).items():
            hits = [matched for score, matched in self._found[name, min_area] if score >= min_score]
            scores[name] = {
                "precision": sum(hits) / max(len(hits), 1),
                "recall": sum(hits) / true,
                "f1": 2 * sum(hits) / (len(hits) + true),
            }
        return scores

    def curve(self) -> list[dict[str, float]]:
        """Return the classes' mean precision, recall and F1 for a grid of thresholds."""
        return [
            {"min_area": area, "min_score": score}
            | {key: fmean(own[key] for own in rates) for key in rates[0]}
            for area in _AREAS
            for score in _SCORES
            if (rates := list(self.scores(area, score).values()))
        ]


def _box_iou(a: Detection, b: Detection) -> float:
    (ax, ay, aw, ah), (bx, by, bw, bh) = a.box, b.box
    shared = max(0, min(ax + aw, bx + bw) - max(ax, bx)) * max(
        0, min(ay + ah, by + bh) - max(ay, by)
    )
    return shared / (aw * ah + bw * bh - shared)
