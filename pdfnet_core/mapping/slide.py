"""How far the poses have slid sideways, which wheels do not.

A satellite receiver's place drifts by some centimetres a metre. That is nothing to a lidar, but it
is much of the parallax of what lies ahead.
"""

import math

from pdfnet_core.arrays import Array

# The vehicle's origin may be this far before the axle that it turns about, so it swings in curves.
_MOST_LEVER = 1.5
# Sideways for each metre forwards. A vehicle that moves more so is one that can.
_MOST_SLIDE = 0.2


class Slide:
    def __init__(self) -> None:
        self._last: tuple[float, float, float] | None = None
        self._x = self._y = 0.0

    def __call__(self, vehicle: Array | None) -> tuple[float, float]:
        """Take the vehicle's next pose, and return the sum of all slides in the map's x and y."""
        last, self._last = self._last, None if vehicle is None else _on_ground(vehicle)
        if last and self._last:
            dx, dy, turn = (now - then for now, then in zip(self._last, last, strict=True))
            turn = math.remainder(turn, math.tau)
            cos, sin = math.cos(last[2] + turn / 2), math.sin(last[2] + turn / 2)
            forwards, left = cos * dx + sin * dy, cos * dy - sin * dx
            least, most = sorted((0, _MOST_LEVER * turn))
            slid = left - min(max(left, least), most)
            if abs(slid) < _MOST_SLIDE * abs(forwards):
                self._x, self._y = self._x - sin * slid, self._y + cos * slid
        return self._x, self._y


def _on_ground(pose: Array) -> tuple[float, float, float]:
    return float(pose[0, 3]), float(pose[1, 3]), math.atan2(pose[1, 0], pose[0, 0])
