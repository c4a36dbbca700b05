"""Judging detections as objects, against those in a true mask."""

from collections.abc import Sequence
from statistics import fmean

from pdfnet_core.arrays import Pixels
from pdfnet_core.evaluation.matching import Matches, Truth
from pdfnet_core.evaluation.true_objects import true_objects
from pdfnet_core.perception.detect import Detection
from pdfnet_core.perception.objects import DEFAULT_MIN_CHANCE, KINDS, find_objects

_CHANCES = sorted({step / 10 for step in range(1, 10)} | {DEFAULT_MIN_CHANCE})


class ObjectCounts:
    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._frames: list[tuple[list[Truth], list[tuple[Detection, int, float]]]] = []

    def add(self, truth: Pixels, predicted: Pixels, confidence: Pixels) -> None:
        measured = []
        for found in find_objects(predicted, confidence, self._names, list(KINDS), min_chance=0):
            own = confidence[found.window][found.mask]
            measured.append((found, own.size, own.mean() / 255))
        self._frames.append((true_objects(truth, self._names), measured))

    def matches(self, min_area: int = 1, min_score: float = 0) -> Matches:
        matches = Matches()
        for truths, measured in self._frames:
            kept = [
                found for found, area, sure in measured if area >= min_area and sure >= min_score
            ]
            matches.add(truths, kept)
        return matches

    def scores(self, min_area: int = 1, min_score: float = 0) -> dict[str, dict[str, float]]:
        """Return precision, recall, F1 and AP, from 0 to 1, for each class in the truth."""
        rankings = self.matches(min_area, min_score).rankings()
        return {name: ranking.summary() for name, ranking in rankings.items()}

    def curve(self) -> list[dict[str, float]]:
        """Return the classes' mean precision, recall and F1 for a range of `min_chance`."""
        rankings = self.matches().rankings().values()
        return [
            {"min_chance": chance, "min_area": 1, "min_score": 0}
            | {key: fmean(own[key] for own in rates) for key in rates[0]}
            for chance in _CHANCES
            if (rates := [ranking.rates(chance) for ranking in rankings])
        ]
