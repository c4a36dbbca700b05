"""Where a model goes wrong, as pictures."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from pdfnet_core.classes import VOID
from pdfnet_core.datasets import Dataset
from pdfnet_core.drawing.overlay import contact_sheet, overlay
from pdfnet_core.evaluation.scoring import Predict, Scores
from pdfnet_core.images import write_image

_WORST_FRAMES = 5


def write_pictures(
    folder: Path, scores: Scores, predict: Predict, classes: Sequence[str], dataset: Dataset
) -> None:
    """Write the confusion plot, and each of the worst frames as truth, prediction and errors."""
    folder.mkdir(parents=True, exist_ok=True)
    _confusion_plot(np.array(scores.confusion), dataset.classes.names).savefig(
        folder / "confusion.png"
    )
    merged = dataset.merging(classes)
    for rank, index in enumerate(np.argsort(scores.frame_accuracy)[:_WORST_FRAMES], 1):
        rgb, truth = dataset.read(index)
        predicted, errors = merged[predict(rgb).labels], rgb // 2
        errors[(truth != VOID) & (predicted != truth)] = (255, 40, 40)
        panels = [*(overlay(rgb, labels, dataset.classes) for labels in (truth, predicted)), errors]
        sheet = contact_sheet(panels, columns=1, width=rgb.shape[1])
        write_image(folder / f"worst-{rank}-{dataset.pairs[index][0].stem}.jpg", sheet)


def _confusion_plot(counts: np.ndarray, names: Sequence[str]) -> Figure:
    figure = Figure(figsize=(9, 8), layout="constrained")
    axes = figure.subplots()
    shares = 100 * counts / np.maximum(counts.sum(1, keepdims=True), 1)
    figure.colorbar(
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=100), label="% of the true class"
    )
    axes.set_xticks(range(len(names) + 1), [*names, "void"], rotation=90, parse_math=False)
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set(xlabel="predicted", ylabel="true")
    return figure
