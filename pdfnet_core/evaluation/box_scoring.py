"""Running a model over frames with true boxes, and reporting its detections by class and size."""

from collections.abc import Sequence

from tqdm import tqdm

from pdfnet_core.datasets.boxes import BoxedFrame
from pdfnet_core.errors import PdfnetError
from pdfnet_core.evaluation.matching import ANY_SIZE, SIZES, Matches, Truth
from pdfnet_core.evaluation.scoring import Predict
from pdfnet_core.perception.objects import find_objects

BoxScores = dict[str, dict[str, dict[str, float]]]
"""By class, then by size."""

_RATES = ("precision", "recall", "f1", "ap")


def true_boxes(frame: BoxedFrame) -> list[Truth]:
    return [Truth(box.name, box.in_pixels(frame.size), box.is_crowd) for box in frame.boxes]


def match_boxes(predict: Predict, classes: Sequence[str], frames: Sequence[BoxedFrame]) -> Matches:
    """Detect, at any chance, each class that both the model and the boxes have."""
    boxed = sorted({box.name for frame in frames for box in frame.boxes})
    if not (shared := [name for name in boxed if name in classes]):
        raise PdfnetError(
            f"the model's classes ({', '.join(classes)}) are none of the boxes' "
            f"({', '.join(boxed)}); name the categories as the model does"
        )
    matches = Matches()
    for frame in tqdm(frames, "boxes", unit="frame", leave=False, disable=None):
        found = predict(frame.read())
        matches.add(
            [truth for truth in true_boxes(frame) if truth.name in shared],
            find_objects(found.labels, found.confidence, classes, shared, min_chance=0),
        )
    return matches


def box_scores(matches: Matches) -> BoxScores:
    scores: BoxScores = {}
    for size, areas in ({"all": ANY_SIZE} | SIZES).items():
        for name, ranking in matches.rankings(areas).items():
            scores.setdefault(name, {})[size] = {"boxes": len(ranking.truths)} | ranking.summary()
    return scores


def box_table(scores: BoxScores) -> str:
    width = max(map(len, ["class", *scores]))
    lines = [f"{'class':<{width}}  size    boxes" + "".join(f"{rate:>11}" for rate in _RATES)]
    for name, sizes in scores.items():
        for size, own in sizes.items():
            rates = "".join(f"{own[rate]:11.3f}" for rate in _RATES)
            lines.append(f"{name:<{width}}  {size:<6} {own['boxes']:6}{rates}")
    return "\n".join(lines)
