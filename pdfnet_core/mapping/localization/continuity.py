"""Noticing that the vehicle has been carried elsewhere while its odometry went on smoothly.

Streets resemble each other, so at the new place some landmarks match by chance, and the filter
would settle on them. What gives the leap away is that their residuals all change at once.
"""

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.mapping.localization.view import View

_LEAP_SIGMAS, _LEAST_FACTOR, _REMEMBERED_FRAMES = 4.0, 0.5, 2
_TELLING_RANGE = 32.0
# The views break off if no more than this share of the landmarks is steady, and go on above that.
_BROKEN_SHARE, _MENDED_SHARE, _FEWEST = 0.34, 0.5, 2


class Continuity:
    def __init__(self) -> None:
        self.is_broken = False
        """Only landmarks from before the break can mend it, by showing up where they were."""
        self._earlier: list[dict[int, Array]] = []

    def see(
        self,
        view: View,
        rows: Array,
        landmarks: Array,
        offsets: Array,
        in_view: Array,
        factor: float,
    ) -> None:
        """Take a view whose bearings `rows` match `landmarks`, which are expected at `offsets`.

        Only the landmarks `in_view` are judged. `factor` scales the variances.
        """
        azimuths = np.angle(np.exp(1j * view.azimuths[rows]) / offsets)
        residuals = np.c_[azimuths, view.ranges[rows] - abs(offsets)]
        sigmas = np.c_[view.azimuth_sigmas[rows], view.range_sigmas[rows]]
        limits = _LEAP_SIGMAS * max(factor, _LEAST_FACTOR) ** 0.5 * sigmas
        before = {key: own for frame in self._earlier for key, own in frame.items()}
        expected = before.keys() & set(in_view.tolist())
        # One that has lost its range may be any far object in the same direction.
        unranged = expected & set(landmarks[np.isnan(view.ranges[rows])].tolist())
        expected -= {own for own in unranged if np.isfinite(before[own][1])}
        steady = sum(
            own in expected and not (abs(residual - before[own]) > limit).any()
            for own, residual, limit in zip(landmarks.tolist(), residuals, limits, strict=True)
        )
        if self.is_broken:
            self.is_broken = steady < max(_FEWEST, _MENDED_SHARE * len(expected))
        elif len(expected) > _FEWEST:
            self.is_broken = steady <= _BROKEN_SHARE * len(expected)
        if not self.is_broken:
            # A far bearing hardly changes along a street, so it cannot show a leap.
            tells = (view.ranges[rows] > 0) | (abs(offsets) < _TELLING_RANGE)
            now = dict(zip(landmarks[tells].tolist(), residuals[tells], strict=True))
            self._earlier = [*self._earlier, now][-_REMEMBERED_FRAMES:]
