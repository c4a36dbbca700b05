"""Votes over a track's readings, which steady a sign's kind and a light's state."""

from collections import deque
from collections.abc import Sequence

from pdfnet_core.detection.detection import Detection

Answer = tuple[str | None, float | None]
"""A kind or a state, and its chance. Both are None when unsure."""
UNSURE: Answer = None, None

# With each frame, the earlier readings keep this share of their weight. So, at a steady size, one
# reading does not outvote the past, and two do.
_KEPT_WEIGHT = 0.65
_MAJORITY = 0.5
# A sign's legibility grows with its area up to this many pixels a side.
_LEGIBLE_SIDE = 48
_CUT_LEGIBILITY = 0.25
_STATE_FRAMES = 3


class KindVote:
    """The mean of each kind's chances, in which recent and legible readings weigh the most."""

    def __init__(self) -> None:
        self._sums: dict[str, float] = {}
        self._weight = 0.0
        self._named: set[str] = set()

    def add(self, sign: Detection, missed: int, shape: Sequence[int]) -> Answer:
        """Take a sign in a frame of `shape`, after `missed` frames that did not show it.

        A kind needs the majority, and a reading of this track that has named it.
        """
        kept, weight = _KEPT_WEIGHT ** (1 + missed), _legibility(sign, shape)
        self._weight = kept * self._weight + weight
        self._sums = {
            kind: kept * self._sums.get(kind, 0) + weight * sign.kind_chances.get(kind, 0)
            for kind in self._sums.keys() | sign.kind_chances.keys()
        }
        self._named.update(filter(None, [sign.kind]))
        # A reading that names another kind may be of another sign, to which the id has passed.
        for kind in [sign.kind] if sign.kind else self._named:
            if (chance := self._sums.get(kind, 0) / self._weight) > _MAJORITY:
                return kind, chance
        return UNSURE


class StateVote:
    """Holds red or yellow over a lapse, and gives green only while it is read."""

    def __init__(self) -> None:
        self._readings: deque[Answer] = deque(maxlen=_STATE_FRAMES)

    def add(self, light: Detection, missed: int) -> Answer:
        """Take a light, after `missed` frames that did not show it."""
        latest = light.state, light.state_score
        self._readings.extend([*[UNSURE] * missed, latest])
        states = [state for state, _ in self._readings]
        for state in ("red", "yellow"):
            if light.state == state:
                return latest
            if 2 * states.count(state) > len(states):
                scores = (score or 0 for own, score in self._readings if own == state)
                return state, sum(scores) / len(states)
        has_majority = 2 * states.count("green") > len(states)
        is_after_a_stop = bool({"red", "yellow"} & set(states[-2:]))
        return latest if light.state and has_majority and not is_after_a_stop else UNSURE


def _legibility(sign: Detection, shape: Sequence[int]) -> float:
    left, top, width, height = sign.box
    is_cut = min(left, top, shape[1] - left - width, shape[0] - top - height) <= 0
    return min(max(width * height, 1), _LEGIBLE_SIDE**2) * (_CUT_LEGIBILITY if is_cut else 1)
