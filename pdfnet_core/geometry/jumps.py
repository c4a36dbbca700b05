"""Telling a vehicle's motion from a jump of its clock or of its pose."""

from typing import NamedTuple

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.geometry.header import SECOND
from pdfnet_core.geometry.rigid import interpolate, inverse, pose_distance

_LONGEST_GAP = 1.5
# How far a pose may be from the expected one: at any rate, and by the seconds since the last.
_METRES, _ACCELERATION, _SPEED_DOUBT = 0.3, 8.0, 0.3
_RADIANS, _TURN_DOUBT = 0.05, 1.5
# In metres a second. Nothing that maps a street is this fast, however often its poses say so.
_MOST_SPEED = 150.0
_STILL = np.eye(4)


class Jump(NamedTuple):
    correction: Array | None
    """From where things were in the world before it to where they are now; None if time jumped."""


class _Step(NamedTuple):
    seconds: float
    motion: Array


class JumpDetector:
    def __init__(self) -> None:
        self._last: tuple[int, Array] | None = None
        self._usual: _Step | None = None
        self._odd: _Step | None = None

    def see(self, stamp_ns: int, pose: Array) -> Jump | None:
        last, self._last = self._last, (stamp_ns, pose)
        if last is None or stamp_ns == last[0]:
            return None
        step = _Step((stamp_ns - last[0]) / SECOND, inverse(last[1]) @ pose)
        if not 0 < step.seconds < _LONGEST_GAP:
            self._usual = self._odd = None
            return Jump(None)
        is_possible = pose_distance(step.motion, _STILL)[0] < _METRES + _MOST_SPEED * step.seconds
        # The same odd step twice is how the vehicle moves now.
        if is_possible and (
            not self._usual
            or _follows(step, self._usual)
            or (self._odd and _follows(step, self._odd))
        ):
            self._usual, self._odd = step, None
            return None
        self._odd = step
        expected = _continued(self._usual, step.seconds) if self._usual else _STILL
        return Jump(pose @ inverse(last[1] @ expected))


def _continued(step: _Step, seconds: float) -> Array:
    return interpolate(_STILL, step.motion, seconds / step.seconds)


def _follows(step: _Step, earlier: _Step) -> bool:
    expected = _continued(earlier, step.seconds)
    metres, radians = pose_distance(expected, step.motion)
    slack = _ACCELERATION * step.seconds**2 + _SPEED_DOUBT * pose_distance(expected, _STILL)[0]
    return metres < _METRES + slack and radians < _RADIANS + _TURN_DOUBT * step.seconds
