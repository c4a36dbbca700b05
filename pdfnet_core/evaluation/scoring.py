"""Running a model over a split and reporting its scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from tqdm import tqdm

from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import CITYSCAPES, CITYSCAPES_CATEGORIES, VOID
from pdfnet_core.datasets.dataset import Dataset, resize_labels
from pdfnet_core.engines.segmentation import Segmentation
from pdfnet_core.errors import PdfnetError
from pdfnet_core.evaluation.metrics import Calibration, Confusion, bitwise_overlap
from pdfnet_core.evaluation.objects import ObjectCounts

Predict = Callable[[Pixels], Segmentation]


@dataclass(frozen=True)
class Scores:
    """A model's results on one split, in percent except for the detections."""

    frames: int
    miou: float
    class_iou: dict[str, float]
    category_miou: float | None
    category_iou: dict[str, float]
    bitwise_overlap: float
    """The figure of the paper's Table 3, which is not mIoU."""
    detections: dict[str, dict[str, float]]
    detection_curve: list[dict[str, float]]
    calibration_error: float
    confusion: list[list[int]]
    frame_accuracy: list[float]

    def table(self) -> str:
        rows = [*self.class_iou.items(), (f"mIoU over {self.frames} frames", self.miou)]
        if self.category_miou is not None:
            rows.append(("category mIoU", self.category_miou))
        rows.append(("Table 3's formula", self.bitwise_overlap))
        rows.append(("calibration error", self.calibration_error))
        width = max(len(name) for name, _ in rows)
        lines = [f"{name:<{width}}  {value:6.2f}" for name, value in rows]
        for name, rates in self.detections.items():
            lines.append(
                f"{name} as objects: " + ", ".join(f"{k} {v:.2f}" for k, v in rates.items())
            )
        if self.detection_curve:
            best = max(self.detection_curve, key=lambda point: point["f1"])
            lines.append("best mean F1: {f1:.2f}, at min_chance {min_chance}".format(**best))
        return "\n".join(lines)


def score(
    predict: Predict, classes: Sequence[str], dataset: Dataset, objects: ObjectCounts | None = None
) -> Scores:
    """Score `predict`, whose labels index `classes`, after merging them into the data set's.

    Give `objects` to look at single detections afterwards.
    """
    names = dataset.classes.names
    merged = dataset.merging(classes)
    if (merged == VOID).all():
        raise PdfnetError(
            f"the model's classes ({', '.join(classes)}) are none of {dataset.name}'s "
            f"({', '.join(names)}); choose a model that was trained on these"
        )
    confusion, calibration, overlaps, accuracy = Confusion(names), Calibration(), [], []
    objects = objects or ObjectCounts(names)
    for index in tqdm(range(len(dataset)), dataset.name, unit="frame", leave=False, disable=None):
        rgb, truth = dataset.read_truth(index)
        found = predict(rgb)
        predicted, known = merged[resize_labels(found.labels, truth.shape)], truth != VOID
        confidence = resize_labels(found.confidence, truth.shape)
        confusion.add(truth, predicted)
        # A coarse mask's regions are no objects.
        if truth.shape == found.labels.shape:
            objects.add(truth, found._replace(labels=predicted))
        calibration.add(confidence[known], (predicted == truth)[known])
        overlaps.append(bitwise_overlap(truth, predicted, len(names)))
        accuracy.append(
            100 - 100 * int((known & (predicted != truth)).sum()) / max(1, int(known.sum()))
        )
    class_iou = confusion.iou({name: [name] for name in names})
    if not class_iou:
        raise PdfnetError(f"every pixel of {dataset.name} is void; check its masks")
    category_iou = confusion.iou(CITYSCAPES_CATEGORIES) if names == CITYSCAPES.names else {}
    return Scores(
        frames=len(dataset),
        miou=fmean(class_iou.values()),
        class_iou=class_iou,
        category_miou=fmean(category_iou.values()) if category_iou else None,
        category_iou=category_iou,
        bitwise_overlap=fmean(overlaps),
        detections=objects.scores(),
        detection_curve=objects.curve(),
        calibration_error=calibration.error(),
        confusion=confusion.counts.tolist(),
        frame_accuracy=accuracy,
    )
