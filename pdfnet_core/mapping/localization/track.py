"""Following a place that has been found, and judging frame by frame whether it is still right."""

from pdfnet_core.mapping.localization.kalman import Correction, KalmanFilter
from pdfnet_core.mapping.localization.reference import Reference
from pdfnet_core.mapping.localization.search import Match
from pdfnet_core.mapping.localization.view import View

# Evidence against the place adds up to doubt. One frame counts for no more than `_MOST_EVIDENCE`.
_FIRST_DOUBT, _LOST_DOUBT, _MOST_EVIDENCE = 1.0, 25.0, 5.0
_SURE_SIGMA, _LOST_SIGMA = 0.5, 1.2
# In metres: how far the odometry alone is trusted.
_COASTING = 10.0
_CONFIRMING_FRAMES = 3


class Track:
    def __init__(self, reference: Reference, match: Match, view: View, direction: int = 1) -> None:
        """`match` is the place of `view`. With a `direction` of -1, views come latest first."""
        self._filter, self._direction = KalmanFilter(reference, match, view), direction
        self._doubt, self._streak, self._confirmed_at = _FIRST_DOUBT, 0, view.place
        self.is_sure = False
        """Whether the last view may be given its pose at once."""

    @property
    def is_confirmed(self) -> bool:
        """Whether so many views in a row have agreed that those before them were right too."""
        return self._streak >= _CONFIRMING_FRAMES

    @property
    def is_lost(self) -> bool:
        return self._doubt > _LOST_DOUBT or self._filter.sigma > _LOST_SIGMA

    @property
    def place(self) -> complex:
        return self._filter.place

    def follow(self, view: View, is_blind: bool = False) -> Correction | None:
        """Return the view's correction, or None if it would be too uncertain even if right."""
        self._filter.predict(view, self._direction)
        evidence = 0.0 if is_blind else self._filter.update()
        self._doubt = max(self._doubt - min(max(evidence, -_MOST_EVIDENCE), _MOST_EVIDENCE), 0)
        if evidence > 0:
            self._confirmed_at = view.place
        is_usable = not is_blind and self._filter.sigma < _SURE_SIGMA
        is_recent = abs(view.place - self._confirmed_at) < _COASTING
        self.is_sure = is_usable and is_recent and not self._doubt
        self._streak = self._streak + 1 if self.is_sure and evidence > 0 else 0
        return self._filter.correction() if is_usable else None
