"""Judging detections as objects, against those in a true mask."""

from collections.abc import Sequence
from statistics import fmean

from pdfnet_core.arrays import Pixels
from pdfnet_core.detection.ego import without_ego
from pdfnet_core.detection.objects import DEFAULT_MIN_CHANCE, category_of, find_objects
from pdfnet_core.engines.segmentation import Segmentation
from pdfnet_core.evaluation.matching import Matches
from pdfnet_core.evaluation.true_objects import true_objects

_CHANCES = sorted({step / 10 for step in range(1, 10)} | {DEFAULT_MIN_CHANCE})


class ObjectCounts:
    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self.matches = Matches()

    def add(self, truth: Pixels, found: Segmentation) -> None:
        """`found` has its labels merged into the truth's classes."""
        wanted = [name for name in self._names if category_of(name) != "other"]
        objects = find_objects(
            without_ego(found), found.confidence, self._names, wanted, 0, box_maps=found.box_maps
        )
        self.matches.add(true_objects(truth, self._names), objects)

    def scores(self) -> dict[str, dict[str, float]]:
        """Return precision, recall, F1 and AP, from 0 to 1, for each class in the truth."""
        rankings = self.matches.rankings()
        return {name: ranking.summary() for name, ranking in rankings.items()}

    def curve(self) -> list[dict[str, float]]:
        """Return the classes' mean precision, recall and F1 for a range of `min_chance`."""
        rankings = self.matches.rankings().values()
        return [
            {"min_chance": chance, "min_area": 1, "min_score": 0}
            | {key: fmean(rate[key] for rate in rates) for key in rates[0]}
            for chance in _CHANCES
            if (rates := [ranking.rates(chance) for ranking in rankings])
        ]
