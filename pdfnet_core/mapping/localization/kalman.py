"""Tracking the camera's place in a map with an extended Kalman filter.

The state is x and y, the turn from the odometry's axes to the map's, the odometry's error of scale,
and its drift in radians a metre. The x and y of each landmark in view follow, since a landmark's
error in the map is the same in every frame and must not be averaged away.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.detection.detection import Detection
from pdfnet_core.geometry.rigid import from_euler, rigid
from pdfnet_core.mapping.localization.continuity import Continuity
from pdfnet_core.mapping.localization.reference import Reference
from pdfnet_core.mapping.localization.search import Match
from pdfnet_core.mapping.localization.view import View
from pdfnet_core.tracking.tracker import greedy_assignment

_OWN = 5
_FIRST_SIGMAS = np.array([0.2, 0.2, 0.01, 0.02, 3e-4])
# The state's random walk over one metre, and the share of a turn that the odometry may miss.
_WALK_SIGMAS, _TURN_SIGMA = np.array([0.02, 0.02, 0.001, 3e-4, 5e-6]), 0.01
_SIGHT, _PLAIN_RANGE, _NEAREST, _PLAIN_SHARE = 50.0, 25.0, 1.0, 0.9
_GATE, _AMBIGUOUS_COST, _HEIGHT_SLACK, _CAUCHY_SIGMAS = 11.0, 2.0, 0.7, 2.5
# A map is as much too long or short as the odometry that it was made with, and ranges are not.
_SCALE_SIGMA = 0.015
_KEPT_FRAMES, _RISE_GAIN = 10, 0.1
# The variance factor follows the innovations by this share a frame, and is never less than that.
_FACTOR_GAIN, _LEAST_FACTOR = 0.1, 0.005
# Neighbours in a map share the error of the poses that they were mapped with, which no innovation
# shows. Poor poses also blur each landmark, so that error is taken to be this many metres for each
# unit by which the variance factor exceeds that of a map with exact poses.
_SHARED_SIGMA, _EXACT_FACTOR = 0.15, 0.2
# Evidence that the place is right: of a match by bearing, and of one by range too.
_BEARING_MATCH, _RANGED_MATCH = 1.0, 2.0
# And of a landmark in plain view that is not seen, of a measured object that the map lacks, and
# of a view that does not continue the earlier ones.
_UNSEEN, _UNKNOWN, _BROKEN = -0.3, -0.5, -2.0
_MOST_WIDENING = 3.0


class Correction(NamedTuple):
    matrix: Array
    """4x4, from the odometry's level axes to the map's."""
    covariance: Array
    """3x3, of the camera's x and y in metres and its heading in radians, in the map's."""
    matched: dict[Detection, int]
    """The index of each detection's landmark, if it has one."""


class KalmanFilter:
    def __init__(self, reference: Reference, match: Match, view: View) -> None:
        self._map, self._view, self._rise = reference, view, match.rise
        self._state = np.array([match.place.real, match.place.imag, match.turn, match.stretch, 0])
        self._covariance = np.diag(_FIRST_SIGMAS**2)
        self._factor = 1.0
        """The variance factor: how large the innovations are, against what the filter expects.

        The filter's own noises are generous, so that it copes with poor sensors and odometry.
        """
        self._matched: dict[Detection, int] = {}
        self.continuity = Continuity()
        self._ages: dict[int, int] = {}
        """The landmarks in the state, in its order, and the frames since each was matched."""

    @property
    def _place(self) -> complex:
        return complex(self._state[0], self._state[1])

    @property
    def sigma(self) -> float:
        """The position's root mean square error, in metres."""
        return math.sqrt(self._covariance[0, 0] + self._covariance[1, 1])

    def correction(self) -> Correction:
        shift = self._place - cmath.rect(1, self._state[2]) * self._view.place
        translation = np.array([shift.real, shift.imag, self._rise])
        matrix = rigid(from_euler(0, 0, self._state[2]), translation)
        shared = np.diag([1, 1, 0]) * (_SHARED_SIGMA * max(self._factor - _EXACT_FACTOR, 0)) ** 2
        own = self._covariance[:3, :3] * max(self._factor, _LEAST_FACTOR)
        return Correction(matrix, own + shared, self._matched)

    def predict(self, view: View, direction: int = 1) -> None:
        """Move by the odometry to this view. `direction` is -1 when going back in time."""
        last, self._view, state = self._view, view, self._state
        step = (view.place - last.place) * cmath.rect(1, state[2])
        metres, moved = abs(step), step * (1 + state[3])
        state[:3] += moved.real, moved.imag, direction * metres * state[4]
        jacobian = np.eye(_OWN)
        jacobian[:2, 2:4] = [[-moved.imag, step.real], [moved.real, step.imag]]
        jacobian[2, 4] = direction * metres
        noise = _WALK_SIGMAS**2 * metres
        noise[2] += (_TURN_SIGMA * math.remainder(view.heading - last.heading, math.tau)) ** 2
        self._covariance[:_OWN] = jacobian @ self._covariance[:_OWN]
        self._covariance[:, :_OWN] = self._covariance[:, :_OWN] @ jacobian.T
        self._covariance[:_OWN, :_OWN] += np.diag(noise)

    def update(self) -> float:
        """Return the view's evidence that the place is right. If it is positive, use the view."""
        view, near = self._view, self._map.around(self._place, _SIGHT)
        offsets = (self._map.places[near] - self._place) * cmath.rect(1, -self._state[2])
        aside = abs(np.angle(offsets * cmath.rect(1, -view.heading)))
        is_ahead = (aside < view.half_angle + 0.3) & (abs(offsets) > _NEAREST)
        near, offsets = near[is_ahead], offsets[is_ahead]
        is_in_view = aside[is_ahead] < _PLAIN_SHARE * view.half_angle
        is_plain = is_in_view & (abs(offsets) < _PLAIN_RANGE)
        rows, columns, costs, rises = self._associate(near, offsets)
        gains = np.where(view.ranges[rows] > 0, _RANGED_MATCH, _BEARING_MATCH)
        evidence = (gains * (1 - costs / _GATE)).sum() + _UNSEEN * np.delete(
            is_plain, columns
        ).sum()
        # Where the map expects nothing, it may simply have ended.
        evidence += _UNKNOWN * np.delete(view.ranges < _PLAIN_RANGE, rows).sum() * is_plain.any()
        self.continuity.see(
            view, rows, near[columns], offsets[columns], near[is_in_view], self._factor
        )
        if self.continuity.is_broken:
            evidence = min(evidence, _BROKEN)
        detections = (view.bearings[row].detection for row in rows)
        self._matched = dict(zip(detections, near[columns].tolist(), strict=True))
        if evidence > 0:
            self._correct(rows, near[columns])
            self._rise += _RISE_GAIN * float(np.median(rises))
        return float(evidence)

    def _associate(self, near: Array, offsets: Array) -> tuple[Array, Array, Array, Array]:
        """Return the matched bearings and landmarks, and each match's cost and error of height."""
        view, known = self._view, self._map
        if not (len(near) and view.bearings):
            return np.empty(0, int), np.empty(0, int), np.empty(0), np.empty(0)
        ranges, own = abs(offsets), known.sigmas[near] ** 2
        jacobian = _jacobian(offsets * cmath.rect(1, self._state[2]))
        across, along = ((jacobian @ self._covariance[:3, :3]) * jacobian).sum(2)
        across = across + own / ranges**2 + view.azimuth_sigmas[:, None] ** 2
        costs = np.angle(np.exp(1j * view.azimuths)[:, None] / offsets) ** 2 / across
        along = along + own + view.range_sigmas[:, None] ** 2 + (_SCALE_SIGMA * ranges) ** 2
        costs += np.fmax((view.ranges[:, None] - ranges) ** 2 / along, 0)
        # Bearings alone follow poor odometry less closely, so their gate grows with the factor.
        costs[np.isnan(view.ranges)] /= min(max(self._factor, 1), _MOST_WIDENING)
        bottoms, tops = np.array([(b.bottom, b.top) for b in view.bearings]).T[..., None] * ranges
        rises = known.middles[near] - (view.height + self._rise + (bottoms + tops) / 2)
        # What is seen may be a part of the landmark, but cannot reach far beyond it.
        is_within = abs(rises) + (tops - bottoms) / 4 < known.heights[near] / 2 + _HEIGHT_SLACK
        classes = known.codes(own.detection.name for own in view.bearings)[:, None]
        kinds = known.codes(own.detection.kind for own in view.bearings)[:, None]
        costs[~(is_within & known.agrees(near, classes, kinds))] = np.inf
        rows, columns = np.array(list(greedy_assignment(costs.copy(), _GATE)), int).reshape(-1, 2).T
        # A bearing that fits a landmark at another distance nearly as well proves nothing.
        is_rival = costs[rows] < costs[rows, columns, None] + _AMBIGUOUS_COST
        is_clear = ~(is_rival & (abs(ranges - ranges[columns, None]) > _NEAREST)).any(1)
        rows, columns = rows[is_clear], columns[is_clear]
        return rows, columns, costs[rows, columns], rises[rows, columns]

    def _correct(self, rows: Array, landmarks: Array) -> None:
        slots, view, count = self._hold(landmarks.tolist()), self._view, len(rows)
        state, covariance = self._state, self._covariance
        offsets = state[slots] + 1j * state[slots + 1] - self._place
        azimuths = np.angle(np.exp(1j * (view.azimuths[rows] + state[2])) / offsets)
        errors = np.concatenate([azimuths, view.ranges[rows] - abs(offsets)])
        noise = np.concatenate([view.azimuth_sigmas[rows], view.range_sigmas[rows]]) ** 2
        noise[count:] += (_SCALE_SIGMA * abs(offsets)) ** 2
        jacobian = np.zeros((2, count, len(state)))
        jacobian[..., :3] = _jacobian(offsets)
        for axis in (0, 1):
            jacobian[:, range(count), slots + axis] = -jacobian[..., axis]
        is_measured = np.isfinite(errors)
        jacobian = jacobian.reshape(2 * count, -1)[is_measured]
        errors, noise = errors[is_measured], noise[is_measured]
        shared = covariance @ jacobian.T
        expected = jacobian @ shared
        # One round of reweighting under a Cauchy loss, by what the plain update leaves unexplained.
        weighted = np.linalg.solve(expected + np.diag(noise), errors)
        self._factor += _FACTOR_GAIN * (weighted @ errors / len(errors) - self._factor)
        noise += (noise * weighted / _CAUCHY_SIGMAS) ** 2
        gain = np.linalg.solve(expected + np.diag(noise), shared.T).T
        state += gain @ errors
        covariance -= gain @ shared.T
        self._covariance = (covariance + covariance.T) / 2

    def _hold(self, landmarks: list[int]) -> Array:
        """Put these landmarks into the state, drop stale ones, and return where each one's x is."""
        ages = {own: age + 1 for own, age in self._ages.items()}
        new = [own for own in landmarks if own not in ages]
        ages |= dict.fromkeys(landmarks, 0)
        places, size = self._map.places[new], len(self._state)
        state = np.concatenate([self._state, places.view(float)])
        covariance = np.diag(np.concatenate([np.zeros(size), self._map.sigmas[new].repeat(2) ** 2]))
        covariance[:size, :size] = self._covariance
        is_fresh = np.array(list(ages.values())) < _KEPT_FRAMES
        is_kept = np.concatenate([np.ones(_OWN, bool), is_fresh.repeat(2)])
        self._state, self._covariance = state[is_kept], covariance[is_kept][:, is_kept]
        self._ages = {own: age for own, age in ages.items() if age < _KEPT_FRAMES}
        order = list(self._ages)
        return np.array([_OWN + 2 * order.index(own) for own in landmarks])


def _jacobian(offsets: Array) -> Array:
    """Return the derivatives (2, N, 3) of landmarks' azimuths and ranges by x, y and the turn."""
    x, y, ranges = offsets.real, offsets.imag, abs(offsets)
    rows = [[y / ranges**2, -x / ranges**2, x * 0 - 1], [-x / ranges, -y / ranges, x * 0]]
    return np.array(rows).transpose(0, 2, 1)
