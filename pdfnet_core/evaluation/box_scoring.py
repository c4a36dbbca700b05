"""Running a model over frames with true boxes, and reporting its detections by class and size."""

from collections.abc import Sequence
from dataclasses import replace

from tqdm import tqdm

from pdfnet_core.classes import VOID, class_mapping
from pdfnet_core.datasets.boxes import BoxedFrame
from pdfnet_core.detection.ego import without_ego
from pdfnet_core.detection.objects import find_objects
from pdfnet_core.errors import PdfnetError
from pdfnet_core.evaluation.matching import ANY_SIZE, SIZES, Matches, Truth
from pdfnet_core.evaluation.scoring import Predict

BoxScores = dict[str, dict[str, dict[str, float]]]
"""By class, then by size."""

_RATES = ("precision", "recall", "f1", "ap")


def true_boxes(frame: BoxedFrame, classes: Sequence[str]) -> list[Truth]:
    """Return the frame's boxes that are of `classes`, under those names."""
    labels = class_mapping([box.name for box in frame.boxes], classes)
    return [
        Truth(classes[label], box.in_pixels(frame.size), box.is_crowd)
        for box, label in zip(frame.boxes, labels, strict=True)
        if label != VOID
    ]


def match_boxes(predict: Predict, classes: Sequence[str], frames: Sequence[BoxedFrame]) -> Matches:
    """Match detections of any score to the true boxes, for the classes that both have."""
    matches, boxed = Matches(), sorted({box.name for frame in frames for box in frame.boxes})
    for frame in tqdm(frames, "boxes", unit="frame", leave=False, disable=None):
        found = predict(frame.read())
        known = [*(found.box_maps.head.classes if found.box_maps else ()), *classes]
        if not (shared := [known[k] for k in class_mapping(boxed, known) if k != VOID]):
            raise PdfnetError(
                f"the model's classes ({', '.join(classes)}) are none of the boxes' "
                f"({', '.join(boxed)}); name the categories as the model does"
            )
        detections = find_objects(
            without_ego(found), found.confidence, classes, shared, 0, box_maps=found.box_maps
        )
        # A frame's masks would take more memory than the frame.
        matches.add(
            true_boxes(frame, shared), [replace(detection, mask=None) for detection in detections]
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
        for size, score in sizes.items():
            rates = "".join(f"{score[rate]:11.3f}" for rate in _RATES)
            lines.append(f"{name:<{width}}  {size:<6} {score['boxes']:6}{rates}")
    return "\n".join(lines)
