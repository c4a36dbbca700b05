"""Detecting jumps in a vehicle's clock or pose, such as a looping bag or a loop closure."""

from typing import NamedTuple

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.geometry.header import SECOND
from pdfnet_core.geometry.rigid import interpolate, inverse, pose_distance

_MAX_GAP_SECONDS = 1.5
# A pose may miss its prediction by a fixed tolerance, plus m/s^2, a share of the step, and rad/s.
_TOLERANCE_METRES, _MAX_ACCELERATION, _SPEED_TOLERANCE = 0.3, 8.0, 0.3
_TOLERANCE_RADIANS, _TURN_RATE_TOLERANCE = 0.05, 1.5
# In metres a second. Nothing that maps a street is this fast, however often its poses say so.
_MAX_SPEED = 150.0
_IDENTITY = np.eye(4)


class Jump(NamedTuple):
    correction: Array | None
    """4x4, from the world's coordinates before the jump to those after. None if time jumped."""


class _Step(NamedTuple):
    seconds: float
    motion: Array


class JumpDetector:
    def __init__(self) -> None:
        self._last: tuple[int, Array] | None = None
        self._usual: _Step | None = None
        self._outlier: _Step | None = None

    def see(self, stamp_ns: int, pose: Array) -> Jump | None:
        """Take the next 4x4 pose in the world. Return a jump if it does not follow the last."""
        last, self._last = self._last, (stamp_ns, pose)
        if last is None or stamp_ns == last[0]:
            return None
        step = _Step((stamp_ns - last[0]) / SECOND, inverse(last[1]) @ pose)
        if not 0 < step.seconds < _MAX_GAP_SECONDS:
            self._usual = self._outlier = None
            return Jump(None)
        metres, _ = pose_distance(step.motion, _IDENTITY)
        is_possible = metres < _TOLERANCE_METRES + _MAX_SPEED * step.seconds
        # Two outliers that agree are a real change of motion.
        agrees = any(_follows(step, earlier) for earlier in (self._usual, self._outlier) if earlier)
        if is_possible and (agrees or not self._usual):
            self._usual, self._outlier = step, None
            return None
        self._outlier = step
        expected = _extrapolate(self._usual, step.seconds) if self._usual else _IDENTITY
        return Jump(pose @ inverse(last[1] @ expected))


def _extrapolate(step: _Step, seconds: float) -> Array:
    return interpolate(_IDENTITY, step.motion, seconds / step.seconds)


def _follows(step: _Step, earlier: _Step) -> bool:
    """Say whether a step agrees with the earlier one continued at constant velocity."""
    expected = _extrapolate(earlier, step.seconds)
    metres, radians = pose_distance(expected, step.motion)
    travelled, _ = pose_distance(expected, _IDENTITY)
    slack = _MAX_ACCELERATION * step.seconds**2 + _SPEED_TOLERANCE * travelled
    max_radians = _TOLERANCE_RADIANS + _TURN_RATE_TOLERANCE * step.seconds
    return metres < _TOLERANCE_METRES + slack and radians < max_radians
