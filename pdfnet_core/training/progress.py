"""How far a run has come, and the learning rate that follows from it."""

import math
from dataclasses import dataclass

from pdfnet_core.training.recipe import Recipe


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    best_loss: float = math.inf
    stale_validations: int = 0
    halvings: int = 0


class Plan:
    """A run ends with its steps, its epochs or its minutes, whichever run out first."""

    def __init__(self, recipe: Recipe, epoch_steps: int) -> None:
        self._recipe = recipe
        limits = [recipe.steps, recipe.epochs and recipe.epochs * epoch_steps]
        self.steps = min(filter(None, limits), default=None)
        follows_validation = recipe.schedule.name == "plateau"
        self.validate_every = recipe.validate_every or (epoch_steps if follows_validation else 1000)

    def share_done(self, progress: Progress) -> float:
        minutes = self._recipe.minutes or math.inf
        return max(progress.step / (self.steps or math.inf), progress.seconds / 60 / minutes)

    def is_final_phase(self, progress: Progress) -> bool:
        augment = self._recipe.augment
        return augment is not None and self.share_done(progress) >= 1 - augment.final_share

    def rate(self, progress: Progress) -> float:
        schedule = self._recipe.schedule
        factor = min(1, (progress.step + 1) / (schedule.warmup + 1)) / 2**progress.halvings
        if schedule.name == "linear":
            factor *= min(1, (1 - self.share_done(progress)) / schedule.decay_share)
        return float(self._recipe.optimizer.rate * factor)
