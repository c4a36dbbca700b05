"""Following a place that has been found, and judging frame by frame whether it is still right."""

from pdfnet_core.mapping.localization.kalman import Correction, KalmanFilter
from pdfnet_core.mapping.localization.reference import Reference
from pdfnet_core.mapping.localization.search import Match
from pdfnet_core.mapping.localization.view import View

# Evidence against the place adds up to doubt. One frame counts for no more than `_MOST_EVIDENCE`.
_FIRST_DOUBT, _LOST_DOUBT, _MOST_EVIDENCE = 1.0, 15.0, 5.0
_SURE_SIGMA, _LOST_SIGMA = 0.5, 1.2
# In metres: how far the odometry alone is trusted, and after how far unconfirmed the place is lost.
_COASTING, _LOST_METRES = 10.0, 40.0
_CONFIRMING_FRAMES = 3


class Track:
    def __init__(self, reference: Reference, match: Match, view: View, direction: int = 1) -> None:
        """`match` is the place of `view`. With a `direction` of -1, views come latest first."""
        self._filter, self._direction = KalmanFilter(reference, match, view), direction
        self._doubt, self._streak, self._confirmed_at = _FIRST_DOUBT, 0, view.place
        self.is_sure = False
        """Whether the last view may be given its pose at once."""
        self.is_confirmed = False
        """Whether so many views in a row have agreed that those before them were right too."""
        self.is_lost = False

    @property
    def is_in_doubt(self) -> bool:
        return self._doubt > 0

    def follow(self, view: View, is_blind: bool = False) -> Correction | None:
        """Return the view's correction, or None if it would be too uncertain even if right."""
        kalman = self._filter
        kalman.predict(view, self._direction)
        evidence = 0.0 if is_blind else kalman.update()
        self._doubt = max(self._doubt - min(max(evidence, -_MOST_EVIDENCE), _MOST_EVIDENCE), 0)
        kalman.continuity.is_broken |= is_blind
        is_usable = not is_blind and kalman.sigma < _SURE_SIGMA
        agrees = is_usable and not self._doubt
        self._streak = self._streak + (evidence > 0) if agrees else 0
        self.is_confirmed = self._streak >= _CONFIRMING_FRAMES and evidence > 0
        if self.is_confirmed:
            self._confirmed_at = view.place
        metres = abs(view.place - self._confirmed_at)
        self.is_sure = agrees and metres < _COASTING
        self.is_lost = (
            metres > _LOST_METRES or self._doubt > _LOST_DOUBT or kalman.sigma > _LOST_SIGMA
        )
        return kalman.correction() if is_usable else None
