"""Odometry with the errors of a real one."""

import math

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.geometry.rigid import from_euler, rigid


class Drift:
    """Odometry that is 2% long, turns by 1 degree in 100 m, and starts 2 m and 5 degrees off."""

    def __init__(self, metres: float = 2.0, degrees: float = 5.0) -> None:
        self._offset, self._turn = metres * np.array([0.6, 0.8, 0]), math.radians(degrees)
        self._last: tuple[Array, Array] | None = None

    def __call__(self, true: Array) -> Array:
        """Take the vehicle's next true pose, with z up, and return the odometry's."""
        before, place = self._last or (true[:3, 3], true[:3, 3] + self._offset)
        step = true[:3, 3] - before
        self._turn += math.radians(np.linalg.norm(step) / 100)
        rotation = from_euler(0, 0, self._turn)
        self._last = true[:3, 3], place + 1.02 * rotation @ step
        return rigid(rotation @ true[:3, :3], self._last[1])
