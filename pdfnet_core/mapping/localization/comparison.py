"""What a later drive finds of an earlier map's landmarks: new, gone, confirmed or not passed."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from pdfnet_core.detection.objects import category_of
from pdfnet_core.mapping.landmark import Landmark
from pdfnet_core.mapping.landmarks import Landmarks, Outcome
from pdfnet_core.mapping.map import Changes

# A landmark is gone after so many misses in plain view, and so many for each sighting.
_MIN_MISSES, _MISSES_A_SIGHTING = 3, 4
_MIN_SIGHTINGS = 2
# In metres. A newcomer this near to an earlier landmark of its class is that landmark again.
_TWINS_WITHIN = 0.7
# In metres. A newcomer whose centre is this near to an earlier sign's or light's is that object.
_SAME_OBJECT = 0.35


class Comparison:
    def __init__(self, earlier: Sequence[Landmark]) -> None:
        self._earlier = {own.id: own for own in earlier}
        self._sightings: Counter[str] = Counter()
        self._misses: Counter[str] = Counter()

    def add(self, outcome: Outcome, landmarks: Landmarks) -> None:
        """Count a frame's sightings and misses, and merge away the twins of earlier landmarks."""
        self._sightings.update(own.id for own in outcome.seen)
        self._misses.update(own.id for own in outcome.missed)
        newcomers = [own for own in outcome.seen if own.id and own.id not in self._earlier]
        for kept, twin in landmarks.merge_twins(newcomers, _TWINS_WITHIN):
            self._sightings[kept.id] += twin.count

    def sift(self, landmarks: Sequence[Landmark]) -> list[Landmark]:
        """Leave out those that are gone, and earlier signs or lights that are taken for the other."""
        left = [own for own in landmarks if not self._is_gone(own)]
        seen = [
            own for own in left if own.id in self._sightings and category_of(own.name) != "pole"
        ]
        places = np.reshape([own.position for own in seen if own.id in self._earlier], (-1, 3))
        misread = {
            own.id
            for own in seen
            if own.id not in self._earlier
            and (np.linalg.norm(places - own.position, axis=1) < _SAME_OBJECT).any()
        }
        return [own for own in left if own.id not in misread]

    def _is_gone(self, landmark: Landmark) -> bool:
        least = max(_MIN_MISSES, _MISSES_A_SIGHTING * self._sightings[landmark.id])
        return self._misses[landmark.id] >= least and landmark.id in self._earlier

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
