"""What a later drive finds of an earlier map's landmarks: new, gone, confirmed or not passed."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.spatial import KDTree

from pdfnet_core.detection.objects import category_of
from pdfnet_core.mapping.landmark import Landmark
from pdfnet_core.mapping.landmarks import Landmarks, Outcome
from pdfnet_core.mapping.map import Changes

# A landmark is gone after so many misses in plain view, and so many for each sighting.
_MIN_MISSES, _MISSES_A_SIGHTING = 3, 4
_MIN_SIGHTINGS = 2
# In metres. A newcomer this near to an earlier landmark of its class is that landmark again, and a
# sign and a light whose centres are that near are one object, which has been taken for both.
_TWINS_WITHIN, _SAME_OBJECT = 0.7, 0.35


class Comparison:
    def __init__(self, earlier: Sequence[Landmark]) -> None:
        self._earlier, self._ids = {own.id: own for own in earlier}, [own.id for own in earlier]
        self._sightings: Counter[str] = Counter()
        self._misses: Counter[str] = Counter()
        self._signals = [own for own in earlier if category_of(own.name) != "pole"]
        self._signal_tree = KDTree(np.reshape([own.position for own in self._signals], (-1, 3)))

    def add(self, outcome: Outcome, matched: Iterable[int], landmarks: Landmarks) -> None:
        """Count a frame's sightings and misses, and merge away the twins of earlier landmarks.

        `matched` are the indices of the earlier landmarks that the localiser has seen. It needs
        only a bearing, so without a range sensor it sees more than the mapper.
        """
        seen = {own.id for own in outcome.seen} | {self._ids[index] for index in matched}
        self._sightings.update(seen)
        self._misses.update({own.id for own in outcome.missed} - seen)
        newcomers = [own for own in outcome.seen if own.id and own.id not in self._earlier]
        for kept, twin in landmarks.merge_twins(newcomers, _TWINS_WITHIN):
            self._sightings[kept.id] += twin.count

    def sift(self, landmarks: Sequence[Landmark]) -> list[Landmark]:
        """Leave out what is gone. A sign or a light that is only read differently is no change."""

        def stays(own: Landmark) -> bool:
            if own.id in self._earlier:
                return not self._is_missing(own.id) or self._is_misread(own)
            return not self._is_misread(own)

        return list(filter(stays, landmarks))

    def changes(self, landmarks: Sequence[Landmark]) -> Changes:
        """Sort the landmarks of the map that has resulted, which holds none that are gone."""
        kept = [own for own in landmarks if own.id in self._earlier]
        lacking = self._misses.keys() - {own.id for own in kept}
        return Changes(
            new=[own for own in landmarks if own.id not in self._earlier],
            gone=[own for own in self._earlier.values() if own.id in lacking],
            confirmed=[own for own in kept if self._sightings[own.id] >= _MIN_SIGHTINGS],
            not_passed=[own for own in kept if self._sightings[own.id] < _MIN_SIGHTINGS],
        )

    def _is_misread(self, own: Landmark) -> bool:
        """Say whether it is an earlier sign or light that still stands, under another name."""
        if (category := category_of(own.name)) == "pole":
            return False
        near = self._signal_tree.query_ball_point(own.position, _SAME_OBJECT)
        # A light that is always taken for a sign gets no sightings of its own.
        return any(
            self._sightings[other.id] >= _MIN_SIGHTINGS or category_of(other.name) != category
            for other in (self._signals[index] for index in near)
            if not self._is_missing(other.id)
        )

    def _is_missing(self, id_: str) -> bool:
        return self._misses[id_] >= max(_MIN_MISSES, _MISSES_A_SIGHTING * self._sightings[id_])
