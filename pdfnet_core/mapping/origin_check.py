"""Checking whether a world frame still has the origin that it had when a map was made in it.

Odometry restarts at 0 wherever the vehicle stands. Until landmarks decide the question, each frame
goes both into the earlier map and into a new one. A snapshot of the earlier map is kept too.
"""

from collections import Counter

from pdfnet_core.mapping.builder import MapBuilder, Observation
from pdfnet_core.mapping.landmark import Candidate
from pdfnet_core.mapping.map import Map

_MIN_WITNESSES, _FINAL_WITNESSES = 2, 20


class OriginCheck:
    def __init__(self, earlier: MapBuilder, number: int, is_presumed: bool) -> None:
        """`is_presumed` says that the frame is taken to be the same unless landmarks deny it."""
        self.earlier, self.joined = earlier.map(), earlier
        self.alone = MapBuilder(Map(earlier.frame, up=earlier.up), number)
        self._is_presumed, self._first_id = is_presumed, earlier.landmarks.next_id
        self._sightings: Counter[Candidate] = Counter()
        self._misses: Counter[Candidate] = Counter()
        self._confirming: set[Candidate] = set()
        self._denying: set[Candidate] = set()
        self._newcomers: set[Candidate] = set()

    def add(self, seen: Observation, min_sightings: int) -> None:
        self.alone.add(seen, min_sightings)
        outcome = self.joined.add(seen, min_sightings)
        for own in filter(self._is_earlier, outcome.missed):
            self._misses[own] += 1
            if self._misses[own] >= min_sightings and own not in self._confirming:
                self._denying.add(own)
        for own in outcome.seen:
            if self._is_earlier(own):
                self._sightings[own] += 1
                if self._sightings[own] >= min_sightings:
                    self._confirming.add(own)
                    self._denying.discard(own)
            elif own.id and own not in self._newcomers:
                self._newcomers.add(own)
                if self.earlier.grid.is_free(own.estimate.x, own.estimate.y, own.bottom):
                    self._denying.add(own)

    @property
    def is_same_frame(self) -> bool:
        confirming, denying = len(self._confirming), len(self._denying)
        if self._is_presumed:
            return denying < _MIN_WITNESSES or denying <= 2 * confirming
        enough = min(_MIN_WITNESSES, len(self.earlier.landmarks))
        return confirming >= enough and confirming > denying

    @property
    def is_over(self) -> bool:
        return len(self._confirming) + len(self._denying) >= _FINAL_WITNESSES

    def _is_earlier(self, candidate: Candidate) -> bool:
        is_counted = candidate.id.isascii() and candidate.id.isdecimal()
        return int(candidate.id) < self._first_id if is_counted else bool(candidate.id)
