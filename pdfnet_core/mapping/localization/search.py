"""Global localisation: searching a map for a pattern of landmarks.

Two points of the pattern and two landmarks equally far apart give a hypothesis. Its score is a log
likelihood ratio, against a street that has its poles elsewhere. The best is accepted only if it
beats both chance and every other place.
"""

import cmath
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from pdfnet_core.arrays import Array
from pdfnet_core.mapping.localization.pattern import Point
from pdfnet_core.mapping.localization.reference import LONGEST_PAIR, Reference

TOO_FEW = "too few landmarks have been seen"
NO_MATCH = "no part of the map fits the landmarks that have been seen"
AMBIGUOUS = "the landmarks fit several places, as evenly spaced poles do"
_MIN_POINTS, _BASE_PAIRS, _SHORTEST_PAIR, _MOST_REFINED, _BEAM = 5, 8, 5.0, 6, 1000
# The share of seen objects that the map has.
_IN_MAP = 0.8
# Objects to a square metre where another street would have them: along a kerb, and in an even row.
_KERB_DENSITY, _ROW_DENSITY = 0.07, 2.5
# The score that is needed, beyond the logarithm of the landmarks searched, and over any rival.
_MIN_SCORE, _MIN_LEAD = 16.0, 7.0
_SCALE_SIGMA, _DRIFT_SIGMA = 0.03, 0.002
_SAME_SITE, _SAME_PLACE, _SAME_HEADING = 0.6, 2.0, 0.1
_ROW_METRES, _ROW_RADIANS, _ROW_REPEATS = 0.35, 0.1, 3


class Match(NamedTuple):
    """Where the camera is in the map's level axes, in metres and radians."""

    score: float
    place: complex
    turn: float
    """From the odometry's axes to the map's."""
    stretch: float
    """The share by which the odometry's distances must be lengthened."""
    rise: float
    """From the odometry's heights to the map's."""


class Region(NamedTuple):
    """A circle in the map's level axes, in metres."""

    center: complex
    radius: float


class Search:
    """Holds the pattern relative to the camera, whose place in the odometry's axes is `here`."""

    def __init__(self, reference: Reference, points: Sequence[Point], here: complex) -> None:
        self._map = reference
        self._places = np.array([own.place for own in points], complex) - here
        self._anchors = np.array([own.anchor for own in points], complex) - here
        self._middles = np.array([own.middle for own in points])
        sigmas = [own.sigma for own in points], [own.sigma_across for own in points]
        self._sigmas, self._across = np.hypot(sigmas, _DRIFT_SIGMA * abs(self._anchors))
        self._axes = np.array([own.axis for own in points], complex)
        self._classes = reference.codes(own.name for own in points)
        self._kinds = reference.codes(own.kind for own in points)
        is_same_site = abs(self._places[:, None] - self._places) < _SAME_SITE
        # A sign and its pole are one piece of evidence.
        self._shares = 1 / is_same_site.sum(1)
        self._sites = np.flatnonzero(~np.tril(is_same_site, -1).any(1))
        is_in_row = is_same_site[:, self._sites] @ _is_in_row(self._places[self._sites])
        self._densities = np.where(is_in_row, _ROW_DENSITY, _KERB_DENSITY)

    def find(self, region: Region) -> Match | str:
        """Return the one place in the region that fits, or the reason why there is none."""
        if len(self._sites) < _MIN_POINTS:
            return TOO_FEW
        is_inside = abs(self._map.places - region.center) < region.radius + LONGEST_PAIR
        needed = _MIN_SCORE + math.log(max(is_inside.sum(), 1))
        scores, places, turns = self._hypotheses(is_inside)
        matches: list[Match] = []
        # A rough score is lower than the refined one, but seldom by half.
        while len(matches) < _MOST_REFINED and scores.max(initial=0) > needed / 3:
            first = scores.argmax()
            matches.append(self._refined(places[first], turns[first]))
            scores[_is_same(places, turns, places[first], turns[first])] = 0
        if not matches:
            return AMBIGUOUS if self._densities.min() == _ROW_DENSITY else NO_MATCH
        best = max(matches, key=lambda own: own.score)
        if best.score < needed or abs(best.place - region.center) > region.radius:
            return NO_MATCH
        rivals = (own for own in matches if not _is_same(own.place, own.turn, *best[1:3]))
        return AMBIGUOUS if any(own.score > best.score - _MIN_LEAD for own in rivals) else best

    def _hypotheses(self, is_inside: Array) -> tuple[Array, Array, Array]:
        """Return rough scores, and the camera's place and the turn under each hypothesis."""
        found = [self._from_pair(*pair, is_inside) for pair in self._base_pairs()]
        places, turns, pivots = np.hstack([np.empty((3, 0), complex), *found])
        totals, scores = np.zeros((2, len(places)))
        # In a large map, the worse half is dropped after every few points.
        for some in np.array_split(np.arange(len(self._places)), len(self._places) // 3):
            slack = 0.1 + _SCALE_SIGMA / 2 * abs(self._places[some] - pivots[:, None])
            moved = places[:, None] + turns[:, None] * self._places[some]
            sums = totals[:, None] + self._evidence(moved, turns[:, None], some, slack)[0].cumsum(1)
            totals, scores = sums[:, -1], np.maximum(scores, sums.max(1))
            kept = np.argsort(-scores)[: max(len(scores) // 2, _BEAM)]
            places, turns, pivots = places[kept], turns[kept], pivots[kept]
            totals, scores = totals[kept], scores[kept]
        return scores, places, np.angle(turns)

    def _base_pairs(self) -> list[tuple[int, int]]:
        """Return pairs of recent points. No point is in more than two, since it may be false."""
        pairs: list[tuple[int, int]] = []
        for pair in itertools.combinations(self._sites.tolist(), 2):
            is_fresh = all(sum(own in other for other in pairs) < 2 for own in pair)
            metres = abs(self._places[pair[0]] - self._places[pair[1]])
            if is_fresh and _SHORTEST_PAIR < metres < LONGEST_PAIR:
                pairs.append(pair)
        return pairs[:_BASE_PAIRS]

    def _from_pair(self, one: int, other: int, is_inside: Array) -> Array:
        """Return the camera's places, the turns as unit numbers, and the pair's middle (3, N)."""
        ours, sigma = self._places[[one, other]], math.hypot(*self._sigmas[[one, other]])
        metres, classes = abs(ours[1] - ours[0]), self._classes[[one, other], None]
        pairs = self._map.pairs(metres, 2 * sigma + _SCALE_SIGMA / 2 * metres)
        pairs = pairs[:, is_inside[pairs[0]] & (self._map.classes[pairs] == classes).all(0)]
        theirs = self._map.places[pairs]
        turns = np.exp(1j * np.angle((theirs[1] - theirs[0]) / (ours[1] - ours[0])))
        return np.array([theirs.mean(0) - turns * ours.mean(), turns, turns * 0 + ours.mean()])

    def _errors(
        self, offsets: Array, turns: Array | complex, some: Array, further: Array
    ) -> tuple[Array, Array]:
        """Return offsets in standard deviations along and across, and the product of those two."""
        along, across = np.hypot(self._sigmas[some], further), np.hypot(self._across[some], further)
        offsets = offsets / (turns * self._axes[some])
        return offsets.real / along + 1j * offsets.imag / across, along * across

    def _evidence(
        self, moved: Array, turns: Array | complex, some: Array, slack: Array | float
    ) -> tuple[Array, Array]:
        """Return the log likelihood ratios of some points at those places, and their landmarks."""
        nearest = self._map.nearest(moved, self._classes[some])
        further = np.hypot(self._map.sigmas[nearest], slack)
        errors, variance = self._errors(moved - self._map.places[nearest], turns, some, further)
        density = np.exp(-(abs(errors) ** 2) / 2)
        density *= self._map.agrees(nearest, self._classes[some], self._kinds[some])
        ratio = _IN_MAP * density / (math.tau * variance * self._densities[some]) + 1 - _IN_MAP
        return np.log(ratio) * np.where(ratio > 1, self._shares[some], 1), nearest

    def _refined(self, place: complex, turn: float) -> Match:
        """Fit a hypothesis to its nearest landmarks, with the odometry's scale, and score it."""
        every, state = np.arange(len(self._places)), np.array([0, 0, turn, 0])

        def moved(state: Array) -> Array:
            x, y, turn, stretch = state
            own = self._places + stretch * self._anchors
            return np.asarray(place + complex(x, y) + cmath.rect(1, turn) * own)

        def residuals(state: Array, nearest: Array, is_near: Array) -> Array:
            offsets, further = moved(state) - self._map.places[nearest], self._map.sigmas[nearest]
            errors = self._errors(offsets * is_near, cmath.rect(1, turn), every, further)[0]
            return np.concatenate([errors.real, errors.imag, state[3:] / _SCALE_SIGMA])

        for gate in (1.0, 0.6):
            nearest = self._map.nearest(moved(state), self._classes)
            errors = abs(moved(state) - self._map.places[nearest])
            is_near = errors < gate + 2 * self._sigmas + _SCALE_SIGMA * abs(self._anchors)
            options = {"loss": "cauchy", "f_scale": 2.0, "max_nfev": 8, "ftol": 0.01}
            state = least_squares(residuals, state, args=(nearest, is_near), **options).x
        evidence, nearest = self._evidence(moved(state), cmath.rect(1, state[2]), every, 0.0)
        # Older points may be from before the drive entered the map, so the best recent run counts.
        score = evidence.cumsum().max() - (state[3] / _SCALE_SIGMA) ** 2 / 2
        rises = (self._map.middles[nearest] - self._middles)[evidence >= np.median(evidence)]
        x, y, fitted_turn, stretch = state.tolist()
        return Match(score, place + complex(x, y), fitted_turn, stretch, float(np.median(rises)))


def _is_same(places: Array | complex, turns: Array | float, place: complex, turn: float) -> Array:
    is_near = np.abs(places - place) < _SAME_PLACE
    return np.asarray(is_near & (np.cos(turns - turn) > math.cos(_SAME_HEADING)))


def _is_in_row(places: Array) -> Array:
    """Say of each place whether its step to another one repeats, as between evenly spaced poles.

    Any street with that spacing has such a row, so it is weak evidence.
    """
    ends = np.array(np.triu_indices(len(places), 1))
    steps = places[ends[1]] - places[ends[0]]
    is_alike = abs(abs(steps[:, None]) - abs(steps)) < _ROW_METRES
    is_alike &= abs(np.sin(np.angle(steps[:, None] / steps))) < _ROW_RADIANS
    # The more steps there are, the more are alike by chance.
    repeats = max(_ROW_REPEATS, len(places) // 3)
    return np.isin(np.arange(len(places)), ends[:, is_alike.sum(1) >= repeats])
