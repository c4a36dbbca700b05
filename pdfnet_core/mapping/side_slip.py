"""Sideways motion in the poses, which a wheeled vehicle cannot make and so is an error.

A satellite receiver's position drifts by some centimetres per metre driven. That does not matter
with a lidar, but it is much of the parallax of objects ahead of a camera.
"""

import math

from pdfnet_core.arrays import Array

# The vehicle's origin may be this many metres ahead of the rear axle, and so swings in curves.
_MAX_LEVER = 1.5
# A vehicle that moves more metres sideways than this for each metre forwards is holonomic.
_MAX_SLIP = 0.2


class SideSlip:
    def __init__(self) -> None:
        self._last: tuple[float, float, float] | None = None
        self._x = self._y = 0.0

    def __call__(self, vehicle: Array | None) -> tuple[float, float]:
        """Take the vehicle's next pose, and return the slip so far, in metres in the level axes."""
        last, self._last = self._last, None if vehicle is None else _on_ground(vehicle)
        if last and self._last:
            dx, dy, turn = (now - then for now, then in zip(self._last, last, strict=True))
            turn = math.remainder(turn, math.tau)
            cos, sin = math.cos(last[2] + turn / 2), math.sin(last[2] + turn / 2)
            forwards, left = cos * dx + sin * dy, cos * dy - sin * dx
            least, most = sorted((0, _MAX_LEVER * turn))
            slip = left - min(max(left, least), most)
            if abs(slip) < _MAX_SLIP * abs(forwards):
                self._x, self._y = self._x - sin * slip, self._y + cos * slip
        return self._x, self._y


def _on_ground(pose: Array) -> tuple[float, float, float]:
    return float(pose[0, 3]), float(pose[1, 3]), math.atan2(pose[1, 0], pose[0, 0])
