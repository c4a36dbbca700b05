"""A training run's reports: its data's statistics, and curves and pictures for TensorBoard."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pdfnet_core.datasets import Dataset
from pdfnet_core.drawing.overlay import contact_sheet, overlay
from pdfnet_core.evaluation.box_scoring import BoxScores
from pdfnet_core.evaluation.scoring import Scores
from pdfnet_core.images import write_image
from pdfnet_core.training.board import Board
from pdfnet_core.training.frames import Frames
from pdfnet_core.training.learner import Learner

_log = logging.getLogger(__name__)
_SHEET_FRAMES = 12


class Monitor:
    def __init__(self, folder: Path, first_step: int, active: bool) -> None:
        self._folder = folder
        self._board = Board(folder / "tensorboard", first_step + 1) if active else None

    def show_data(self, sources: Sequence[Frames]) -> None:
        """Log each source's class histogram, and write its contact sheet."""
        for number, frames in enumerate(sources):
            shown = np.unique(np.linspace(0, len(frames) - 1, _SHEET_FRAMES).astype(int))
            pictures = [overlay(*frames.read(index)[:2], frames.dataset.classes) for index in shown]
            path = self._folder / f"data-{number}.jpg"
            write_image(path, contact_sheet(pictures))
            _log.info("%s: %d frames; see %s", frames.dataset.name, len(frames), path)
            shares = 100 * frames.counts.sum(0) / frames.counts.sum()
            seen = np.count_nonzero(frames.counts, axis=0)
            for name, share, count in zip(frames.dataset.classes.names, shares, seen, strict=True):
                note = f"in {count} frames" if count else "in no frame, so it cannot be learnt here"
                _log.info("  %-16s %6.2f%% of pixels, %s", name, share, note)
            for name, count in zip(frames.categories, frames.box_counts.sum(0), strict=True):
                _log.info("  %-16s %6d boxes", name, count)

    def scalars(self, step: int, values: dict[str, float]) -> None:
        if self._board:
            for tag, value in values.items():
                self._board.add_scalar(tag, value, step)

    def show_box_scores(self, step: int, name: str, scores: BoxScores) -> None:
        values = {own: sizes["all"]["ap"] for own, sizes in scores.items()}
        listed = ", ".join(f"{own} {value:.3f}" for own, value in values.items())
        _log.info("step %d: %s boxes' AP: %s", step, name, listed)
        self.scalars(step, {f"{name}/boxes' AP/{own}": value for own, value in values.items()})

    def show_scores(self, step: int, dataset: Dataset, scores: Scores, learner: Learner) -> None:
        _log.info("step %d: %s mIoU %.2f", step, dataset.name, scores.miou)
        values = {"mIoU": scores.miou} | scores.class_iou
        self.scalars(step, {f"{dataset.name}/{name}": iou for name, iou in values.items()})
        if self._board:
            rgb, _ = dataset.read(0)
            picture = overlay(rgb, learner.predict(rgb).labels, learner.classes)
            self._board.add_image(dataset.name, picture, step)
