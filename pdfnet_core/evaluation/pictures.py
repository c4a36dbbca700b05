"""Where a model goes wrong, as pictures."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
from matplotlib.figure import Figure

from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import VOID
from pdfnet_core.datasets import Dataset
from pdfnet_core.detection.objects import DEFAULT_MIN_CHANCE
from pdfnet_core.drawing.overlay import contact_sheet, overlay
from pdfnet_core.evaluation.matching import Matches, Ranking
from pdfnet_core.evaluation.scoring import Predict, Scores
from pdfnet_core.images import write_image

_WORST_FRAMES = 5
_TILES_A_ROW, _TILE_SIDE = 10, 160
_FALSE, _MISSED = (255, 60, 60), (60, 200, 255)


def write_label_pictures(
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


def write_object_pictures(folder: Path, matches: Matches, read: Callable[[int], Pixels]) -> None:
    """Write the precision-recall plot, and a sheet with two rows of errors for each class."""
    if not (rankings := matches.rankings()):
        return
    folder.mkdir(parents=True, exist_ok=True)
    _precision_recall_plot(rankings).savefig(folder / "precision-recall.png")
    tiles = []
    for name, ranking in rankings.items():
        false = [
            _tile(read(frame), found.box, f"false {name} {found.score:.2f}", _FALSE)
            for frame, found in ranking.false(DEFAULT_MIN_CHANCE)[:_TILES_A_ROW]
        ]
        missed = [
            _tile(read(frame), truth.box, f"missed {name}", _MISSED)
            for frame, truth in ranking.missed(DEFAULT_MIN_CHANCE)[:_TILES_A_ROW]
        ]
        for row in (false, missed):
            tiles += row + [np.zeros((1, 1, 3), np.uint8)] * (_TILES_A_ROW - len(row))
    write_image(folder / "objects.jpg", contact_sheet(tiles, _TILES_A_ROW, _TILE_SIDE))


def _precision_recall_plot(rankings: Mapping[str, Ranking]) -> Figure:
    figure = Figure(figsize=(7, 6), layout="constrained")
    axes, lines, captions = figure.subplots(), [], []
    for name, ranking in rankings.items():
        (line,), summary = axes.plot(*ranking.curve()), ranking.summary()
        axes.plot(summary["recall"], summary["precision"], "o", color=line.get_color())
        lines.append(line)
        captions.append(f"{name}, AP {summary['ap']:.2f}")
    for text in axes.legend(lines, captions).get_texts():
        text.set_parse_math(False)
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    axes.set_title(f"Dots mark min_chance {DEFAULT_MIN_CHANCE}")
    return figure


def _tile(rgb: Pixels, box: Sequence[float], caption: str, color: tuple[int, int, int]) -> Pixels:
    """Return the box amid its surroundings."""
    left, top, width, height = box
    zoom, middle = _TILE_SIDE / max(1.6 * width, 1.6 * height, 48), _TILE_SIDE / 2
    across, down = middle - zoom * (left + width / 2), middle - zoom * (top + height / 2)
    tile = cv2.warpAffine(rgb, np.array([[zoom, 0, across], [0, zoom, down]]), (_TILE_SIDE,) * 2)
    corners = [
        (round(middle + side * zoom * width / 2), round(middle + side * zoom * height / 2))
        for side in (-1, 1)
    ]
    cv2.rectangle(tile, corners[0], corners[1], color)
    tile[:16] = tile[:16] // 4
    cv2.putText(tile, caption, (3, 12), cv2.FONT_HERSHEY_SIMPLEX, 0.4, color, 1, cv2.LINE_AA)
    return tile
