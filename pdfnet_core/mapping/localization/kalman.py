"""Tracking the camera's place in a map with an extended Kalman filter.

The state is x and y, the turn from the odometry's axes to the map's, and three errors of the
odometry for each metre driven: of its length, its sideways slip, and its drift in heading.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.geometry.rigid import from_euler, rigid
from pdfnet_core.mapping.localization.search import Match
from pdfnet_core.mapping.localization.view import View

_TURN, _STRETCH, _SLIP, _DRIFT = range(2, 6)
_FIRST_SIGMAS = np.array([0.2, 0.2, 0.01, 0.02, 0.02, 3e-4])
# The state's random walk over one metre, and the share of a turn that the odometry may miss.
_WALK_SIGMAS, _TURN_SIGMA = np.array([0.025, 0.025, 0.001, 0.006, 0.006, 5e-6]), 0.01
# A map is as much too long or short as the odometry that it was made with, and ranges are not.
_SCALE_SIGMA = 0.015
# A landmark's error in the map is the same in about this many frames, so it must not average out.
_REPEATS = 5.0
_CAUCHY_SIGMAS = 2.5
# The variance factor follows the innovations by this share a frame, and is never less than that.
_FACTOR_GAIN, _LEAST_FACTOR = 0.1, 0.005


class Fit(NamedTuple):
    """What the filter would become if it took a view's matches."""

    state: Array
    covariance: Array
    costs: Array
    """Each match's squared error that is left, in standard deviations."""
    leap: float
    """The squared change of the state, likewise."""
    factor: float
    """The mean squared innovation, likewise."""


class KalmanFilter:
    """Places are complex numbers, in metres in the map's level axes."""

    def __init__(self, match: Match, view: View) -> None:
        self._view = view
        self._state = np.array([*_parts(match.place), match.turn, match.stretch, 0, 0])
        self._covariance = np.diag(_FIRST_SIGMAS**2)
        self.factor = 1.0
        """The variance factor: how large the innovations are, against what the filter expects.

        The filter's own noises are generous, so that it copes with poor sensors and odometry.
        """

    @property
    def place(self) -> complex:
        return complex(self._state[0], self._state[1])

    @property
    def sigma(self) -> float:
        """The position's root mean square error, in metres."""
        return math.sqrt(self._covariance[0, 0] + self._covariance[1, 1])

    @property
    def pose_covariance(self) -> Array:
        """The 3x3 covariance of x, y and the heading."""
        return np.asarray(self._covariance[:3, :3] * max(self.factor, _LEAST_FACTOR))

    @property
    def _rotation(self) -> complex:
        return cmath.rect(1, self._state[_TURN])

    def to_map(self, rise: float) -> Array:
        """Return the 4x4 matrix from the odometry's level axes to the map's."""
        shift = self.place - self._rotation * self._view.place
        return rigid(from_euler(0, 0, self._state[_TURN]), np.array([*_parts(shift), rise]))

    def offsets(self, places: Array) -> Array:
        """Return where the map's places are expected from the camera, in the odometry's axes."""
        return np.asarray((places - self.place) / self._rotation)

    def predict(self, view: View, direction: int = 1) -> None:
        """Move by the odometry to this view. `direction` is -1 when going back in time."""
        last, self._view, state = self._view, view, self._state
        step = (view.place - last.place) * self._rotation
        metres, moved = abs(step), step * complex(1 + state[_STRETCH], state[_SLIP])
        state[:3] += *_parts(moved), direction * metres * state[_DRIFT]
        jacobian = np.eye(len(state))
        jacobian[:2, _TURN:_DRIFT] = _parts(np.array([1j * moved, step, 1j * step]))
        jacobian[_TURN, _DRIFT] = direction * metres
        noise = _WALK_SIGMAS**2 * metres
        noise[_TURN] += (_TURN_SIGMA * math.remainder(view.heading - last.heading, math.tau)) ** 2
        self._covariance = jacobian @ self._covariance @ jacobian.T + np.diag(noise)

    def variances(self, offsets: Array, sigmas: Array) -> Array:
        """Return the variances (2, N) of the azimuths and ranges at which landmarks are expected.

        `sigmas` are the landmarks' own errors in the map, in metres.
        """
        jacobian = self._jacobian(offsets)
        of_pose = ((jacobian @ self._covariance[:3, :3]) * jacobian).sum(2)
        return np.asarray(of_pose + _of_landmarks(offsets, sigmas))

    def fit(self, rows: Array, offsets: Array, sigmas: Array) -> Fit:
        """Try the view's bearings `rows` on the landmarks that are expected at `offsets`."""
        errors = self._view.errors(rows, offsets)
        is_measured = np.isfinite(errors)
        errors, jacobian = errors[is_measured], self._jacobian(offsets)[is_measured]
        of_view = self._view.sigmas(rows)[is_measured] ** 2
        of_map = _of_landmarks(offsets, sigmas)[is_measured]
        shared = self._covariance[:, :3] @ jacobian.T
        expected, noise = jacobian @ shared[:3], of_view + of_map
        weighted = np.linalg.solve(expected + np.diag(noise), errors)
        # One round of reweighting under a Cauchy loss, by what the plain update leaves unexplained.
        robust = of_view + _REPEATS * of_map + (noise * weighted / _CAUCHY_SIGMAS) ** 2
        gain = np.linalg.solve(expected + np.diag(robust), shared.T).T
        covariance = self._covariance - gain @ shared.T
        return Fit(
            self._state + gain @ errors,
            (covariance + covariance.T) / 2,
            np.bincount(is_measured.nonzero()[1], noise * weighted**2),
            weighted @ expected @ weighted,
            weighted @ errors / len(errors),
        )

    def take(self, fit: Fit) -> None:
        self._state, self._covariance = fit.state, fit.covariance
        self.factor += _FACTOR_GAIN * (fit.factor - self.factor)

    def _jacobian(self, offsets: Array) -> Array:
        """Return the derivatives (2, N, 3) of azimuths and ranges by x, y and the turn."""
        (x, y), ranges = _parts(offsets * self._rotation), abs(offsets)
        rows = [[y / ranges**2, -x / ranges**2, x * 0 - 1], [-x / ranges, -y / ranges, x * 0]]
        return np.array(rows).transpose(0, 2, 1)


def _of_landmarks(offsets: Array, sigmas: Array) -> Array:
    ranges = abs(offsets)
    return np.array([(sigmas / ranges) ** 2, sigmas**2 + (_SCALE_SIGMA * ranges) ** 2])


def _parts(numbers: complex | Array) -> Array:
    return np.array([numbers.real, numbers.imag])
