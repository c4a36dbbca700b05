"""Protecting rare classes, which a teacher that is fitted to a few frames would forget."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pdfnet_core.adapt.covers import Guess
from pdfnet_core.arrays import Array
from pdfnet_core.classes import VOID
from pdfnet_core.datasets.dataset import resize_labels
from pdfnet_core.images import read_rgb
from pdfnet_core.teacher.evidence import Evidence

_SCARCE, _FEW = 0.02, 0.001
"""Both are shares of all painted pixels."""
_OFTEN_MISTAKEN = 0.2


class RareClassGuard:
    """Holds the teacher's labels to an unadapted model's, where that finds a rare class.

    `guess` is the unadapted model, with labels in the site's classes. `overlaps` is its confusion
    matrix on the painted frames, as `count_overlaps` returns it.
    """

    def __init__(self, bits: Evidence, guess: Guess, overlaps: Array) -> None:
        count, total = len(bits.names), overlaps.sum()
        painted, hits = overlaps.sum(1)[:count], overlaps.diagonal()[:count]
        false = overlaps.sum(0)[:count] - hits
        is_kept = (painted < _SCARCE * total) & (false <= np.maximum(hits, _FEW * total))
        self._guess, self._allowed = guess, np.full(VOID + 1, bits.anything, np.int32)
        for label in np.flatnonzero(is_kept).tolist():
            # The site's teacher may still tell a forklift from the car that it was taken for.
            mistaken = np.flatnonzero(overlaps[:count, label] > _OFTEN_MISTAKEN * painted)
            self._allowed[label] = bits.of(bits.names[k] for k in (label, *mistaken.tolist()))

    def evidence(self, path: Path, shape: Sequence[int]) -> Array:
        """Return the classes that each pixel may have, as `Evidence` bits of this (H, W)."""
        allowed: Array = self._allowed[resize_labels(self._guess(read_rgb(path)), shape)]
        return allowed


def richest_first(frames: Sequence[Path], guess: Guess, painted: Array) -> list[Path]:
    """Reorder frames, so that every second one is rich in the least-painted classes."""
    is_scarce = painted < _SCARCE * painted.sum()
    worth = is_scarce / np.maximum(painted, _FEW * painted.sum())

    def richness(path: Path) -> float:
        found = np.bincount(guess(read_rgb(path)).ravel(), minlength=VOID + 1)[: len(painted)]
        return float(np.sqrt(found * worth).sum())

    ranked = sorted(frames, key=richness, reverse=True)
    return list(dict.fromkeys(path for pair in zip(frames, ranked, strict=True) for path in pair))
