"""Running a model over a split and reporting its scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from tqdm import tqdm

from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import class_mapping
from pdfnet_core.datasets import Dataset
from pdfnet_core.errors import PdfnetError
from pdfnet_core.evaluation.metrics import Confusion, bitwise_overlap


@dataclass(frozen=True)
class Scores:
    """A model's results on one split, in percent."""

    frames: int
    miou: float
    class_iou: dict[str, float]
    bitwise_overlap: float

    def table(self) -> str:
        rows = [*self.class_iou.items(), (f"mIoU over {self.frames} frames", self.miou)]
        width = max(len(name) for name, _ in rows)
        return "\n".join(f"{name:<{width}}  {value:6.2f}" for name, value in rows)


def score(
    predict: Callable[[Pixels], Pixels],
    classes: Sequence[str],
    dataset: Dataset,
) -> Scores:
    """Score `predict`, whose labels index `classes`, after merging them into the data set's."""
    names = dataset.classes.names
    merged = class_mapping(classes, names)
    confusion, overlaps = Confusion(names), []
    for index in tqdm(range(len(dataset)), dataset.name, unit="frame", leave=False, disable=None):
        rgb, truth = dataset.read(index)
        predicted = merged[predict(rgb)]
        confusion.add(truth, predicted)
        overlaps.append(bitwise_overlap(truth, predicted, len(names)))
    class_iou = confusion.class_iou()
    if not class_iou:
        raise PdfnetError(f"every pixel of {dataset.name} is void; check its masks")
    return Scores(len(dataset), fmean(class_iou.values()), class_iou, fmean(overlaps))
