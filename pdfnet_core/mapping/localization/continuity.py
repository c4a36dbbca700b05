"""Noticing that the vehicle has been carried elsewhere while its odometry went on smoothly.

Streets resemble each other, so at the new place some landmarks match by chance, and the filter
would settle on them. What gives the leap away is that their residuals all change at once.
"""

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.mapping.localization.view import View

_LEAP_SIGMAS, _LEAST_FACTOR, _REMEMBERED_FRAMES = 4.0, 0.5, 2
# In metres: how far poses may slip over one metre, and within what range a bearing shows a leap.
_SLIP, _TELLING_RANGE = 0.1, 32.0
# The views break off if no more than this share of the landmarks is steady, and go on above that.
_BROKEN_SHARE, _MENDED_SHARE, _FEWEST = 0.34, 0.5, 2


class Continuity:
    """Each method takes a view whose bearings `rows` match `landmarks`, expected at `offsets`."""

    def __init__(self) -> None:
        self.is_broken = False
        """Only landmarks from before the break can mend it, by showing up where they were."""
        self._earlier: list[dict[int, Array]] = []
        self._place: complex | None = None

    def check(
        self,
        view: View,
        rows: Array,
        landmarks: Array,
        offsets: Array,
        in_view: Array,
        factor: float,
    ) -> None:
        """Judge the landmarks `in_view` by their earlier residuals. `factor` scales variances."""
        metres = 0 if self._place is None else abs(view.place - self._place)
        slips = _SLIP * metres**0.5 * np.array([1 / abs(offsets), np.ones(len(offsets))])
        noise = _LEAP_SIGMAS * max(factor, _LEAST_FACTOR) ** 0.5 * view.sigmas(rows)
        residuals, limits = view.errors(rows, offsets).T, np.hypot(noise, slips).T
        before = {key: own for frame in self._earlier for key, own in frame.items()}
        # One at the edge of the view need not be seen, but counts if it is.
        expected = before.keys() & {*in_view.tolist(), *landmarks.tolist()}
        # One that has lost its range may be any far object in the same direction.
        unranged = expected & set(landmarks[np.isnan(view.ranges[rows])].tolist())
        expected -= {own for own in unranged if np.isfinite(before[own][1])}
        steady = sum(
            own in expected and not (abs(residual - before[own]) > limit).any()
            for own, residual, limit in zip(landmarks.tolist(), residuals, limits, strict=True)
        )
        self._place = view.place
        if self.is_broken:
            self.is_broken = steady < max(_FEWEST, _MENDED_SHARE * len(expected))
        elif len(expected) > _FEWEST:
            self.is_broken = steady <= _BROKEN_SHARE * len(expected)

    def remember(self, view: View, rows: Array, landmarks: Array, offsets: Array) -> None:
        """Keep the residuals that are left once the filter has taken the view."""
        # A far bearing hardly changes along a street, so it cannot show a leap.
        tells = (view.ranges[rows] > 0) | (abs(offsets) < _TELLING_RANGE)
        now = zip(landmarks[tells].tolist(), view.errors(rows, offsets).T[tells], strict=True)
        self._earlier = [*self._earlier, dict(now)][-_REMEMBERED_FRAMES:]
