"""Detections against true boxes: precision, recall, F1 and average precision."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.detection.detection import Detection
from pdfnet_core.detection.objects import DEFAULT_MIN_CHANCE, category_of

MATCHING_IOU = 0.3
ANY_SIZE = (0, math.inf)
SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, math.inf)}
"""COCO's ranges of a box's area, in square pixels."""

_MIN_SIDE_PIXELS, _MIN_POLE_HEIGHT_PIXELS = 12, 24


class Truth(NamedTuple):
    name: str
    box: tuple[float, float, float, float]
    """Left, top, width and height, in the frame's pixels."""
    is_crowd: bool = False
    """COCO's mark for a box around many objects. Detections inside it are ignored."""

    @property
    def is_tiny(self) -> bool:
        kind, (_, _, width, height) = category_of(self.name), self.box
        if kind == "pole":
            return height < _MIN_POLE_HEIGHT_PIXELS
        return min(width, height) < _MIN_SIDE_PIXELS


class Verdict(NamedTuple):
    frame: int
    detection: Detection
    is_hit: bool


@dataclass(frozen=True)
class Ranking:
    """One class's true and false positives. Ignored detections are left out."""

    verdicts: list[Verdict]
    """Best score first."""
    truths: list[tuple[int, Truth, float]]
    """For each true box that is not ignored: its frame, the box, and its match's score or -1."""

    def rates(self, min_chance: float) -> dict[str, float]:
        hits = [v.is_hit for v in self.verdicts if v.detection.score >= min_chance]
        return {
            "precision": sum(hits) / max(len(hits), 1),
            "recall": sum(hits) / len(self.truths),
            "f1": 2 * sum(hits) / (len(hits) + len(self.truths)),
        }

    def summary(self) -> dict[str, float]:
        return self.rates(DEFAULT_MIN_CHANCE) | {"ap": self.average_precision()}

    def false(self, min_chance: float) -> list[tuple[int, Detection]]:
        """Return the false detections with their frames, the surest first."""
        return [(f, d) for f, d, is_hit in self.verdicts if not is_hit and d.score >= min_chance]

    def missed(self, min_chance: float) -> list[tuple[int, Truth]]:
        """Return the missed truths with their frames, the largest first."""
        missed = [(frame, truth) for frame, truth, score in self.truths if score < min_chance]
        return sorted(missed, key=lambda entry: -entry[1].box[2] * entry[1].box[3])

    def curve(self) -> tuple[Array, Array]:
        """Return recall and precision after each detection."""
        hits = np.cumsum([verdict.is_hit for verdict in self.verdicts])
        return hits / len(self.truths), hits / np.arange(1, len(hits) + 1)

    def average_precision(self) -> float:
        """Return COCO's AP: the mean, over 101 recalls, of the best precision at or above each."""
        recall, precision = self.curve()
        best = np.maximum.accumulate(np.append(precision, 0)[::-1])[::-1]
        return float(best[np.searchsorted(recall, np.linspace(0, 1, 101))].mean())


class Matches:
    """Matches detections to true boxes as COCO does: greedily, in order of score.

    With `excuse_tiny`, tiny true boxes and their detections are ignored.
    """

    def __init__(self, excuse_tiny: bool = True) -> None:
        self._excuse_tiny = excuse_tiny
        self.frames: list[tuple[Sequence[Truth], Sequence[Detection]]] = []

    def add(self, truths: Sequence[Truth], detections: Sequence[Detection]) -> None:
        self.frames.append((truths, detections))

    def rankings(self, areas: tuple[float, float] = ANY_SIZE) -> dict[str, Ranking]:
        """Return the results of each class that has truths in a range of sizes."""
        rankings: dict[str, Ranking] = defaultdict(lambda: Ranking([], []))
        for frame, (truths, detections) in enumerate(self.frames):
            for name in {truth.name for truth in truths} | {found.name for found in detections}:
                own_truths = [truth for truth in truths if truth.name == name]
                own = sorted((d for d in detections if d.name == name), key=lambda d: -d.score)
                self._match_frame(rankings[name], frame, own_truths, own, areas)
        for ranking in rankings.values():
            ranking.verdicts.sort(key=lambda verdict: -verdict.detection.score)
        return {name: rankings[name] for name in sorted(rankings) if rankings[name].truths}

    def _match_frame(
        self,
        ranking: Ranking,
        frame: int,
        truths: Sequence[Truth],
        detections: Sequence[Detection],
        areas: tuple[float, float],
    ) -> None:
        def fits(box: Sequence[float]) -> bool:
            return areas[0] <= box[2] * box[3] <= areas[1]

        counts = [
            fits(truth.box) and not (truth.is_crowd or (self._excuse_tiny and truth.is_tiny))
            for truth in truths
        ]
        found_with: dict[int, float] = {}
        for detection in detections:
            candidates = [
                (counts[index], overlap, index)
                for index, truth in enumerate(truths)
                if (truth.is_crowd or index not in found_with)
                and (overlap := box_iou(detection.box, truth)) >= MATCHING_IOU
            ]
            if candidates:
                is_counted, _, index = max(candidates)
                found_with[index] = detection.score
                if is_counted:
                    ranking.verdicts.append(Verdict(frame, detection, True))
            elif fits(detection.box):
                ranking.verdicts.append(Verdict(frame, detection, False))
        ranking.truths.extend(
            (frame, truth, found_with.get(index, -1))
            for index, truth in enumerate(truths)
            if counts[index]
        )


def box_iou(box: Sequence[float], truth: Truth) -> float:
    (ax, ay, aw, ah), (bx, by, bw, bh) = box, truth.box
    across, down = min(ax + aw, bx + bw) - max(ax, bx), min(ay + ah, by + bh) - max(ay, by)
    shared = max(across, 0) * max(down, 0)
    return shared / (aw * ah if truth.is_crowd else aw * ah + bw * bh - shared)
