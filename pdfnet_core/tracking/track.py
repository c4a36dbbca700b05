"""What is known of one tracked object. Lengths are in frame widths, and rates are for a second."""

from dataclasses import dataclass, field, replace

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.classes import MOVABLE, among
from pdfnet_core.detection.detection import Detection
from pdfnet_core.detection.objects import category_of
from pdfnet_core.tracking.votes import KindVote, StateVote

NOMINAL_PERIOD = 0.1


@dataclass(eq=False)
class Track:
    group: str
    center: Array
    """Measured from the middle of the frame."""
    size: Array
    seen_at: float
    velocity: Array = field(default_factory=lambda: np.zeros(2))
    is_velocity_known: bool = False
    hits: int = 1
    misses: int = 0
    id: str = ""
    kinds: KindVote = field(default_factory=KindVote)
    states: StateVote = field(default_factory=StateVote)

    def __post_init__(self) -> None:
        self.is_movable = among(self.group, MOVABLE)

    def voted(self, found: Detection, missed: int, shape: tuple[int, ...]) -> Detection:
        """Add a detection's reading to the vote, and return the detection with the outcome."""
        if (category := category_of(found.name)) == "sign":
            kind, score = self.kinds.add(found, missed, shape)
            return replace(found, kind=kind, kind_score=score)
        if category == "light":
            state, score = self.states.add(found, missed)
            return replace(found, state=state, state_score=score)
        return found


def firm_move(move: Array, growth: Array) -> Array:
    """Return a centre's move, less what a box that gains or loses a piece would explain."""
    firm: Array = np.sign(move) * np.maximum(abs(move) - abs(growth) / 2, 0)
    return firm
