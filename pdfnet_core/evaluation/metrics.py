"""mIoU, and the figure that the paper's Table 3 gives under that name."""

from collections.abc import Mapping, Sequence

import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import VOID


class Confusion:
    """Pixel counts over a whole split: a row for each true class, a column for each predicted.

    Pixels whose truth is void are left out. The last column counts predictions of void, as misses.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.counts = np.zeros((len(names), len(names) + 1), np.int64)

    def add(self, truth: Pixels, predicted: Pixels) -> None:
        known = truth != VOID
        columns = np.minimum(predicted[known], len(self.names))
        cells = truth[known].astype(np.int64) * self.counts.shape[1] + columns
        self.counts += np.bincount(cells, minlength=self.counts.size).reshape(self.counts.shape)

    def iou(self, groups: Mapping[str, Sequence[str]]) -> dict[str, float]:
        """Return the IoU, in percent, of each group of classes that is present in the truth."""
        scores = {}
        for group, names in groups.items():
            labels = [self.names.index(name) for name in names]
            if true := self.counts[labels].sum():
                hits, predicted = self.counts[labels][:, labels].sum(), self.counts[:, labels].sum()
                scores[group] = float(100 * hits / (true + predicted - hits))
        return scores


class Calibration:
    """How far confidence is from the share of right labels, over 16 equal ranges of confidence."""

    def __init__(self) -> None:
        self._excess, self._pixels = np.zeros(16), 0

    def add(self, confidence: Pixels, right: Array) -> None:
        self._excess += np.bincount(confidence // 16, confidence / 255 - right, 16)
        self._pixels += confidence.size

    def error(self) -> float:
        """Return the expected calibration error, in percent."""
        return 100 * float(abs(self._excess).sum()) / self._pixels


def bitwise_overlap(truth: Pixels, predicted: Pixels, num_classes: int) -> float:
    """Return one frame's score by Table 3's formula, in which void is the id after the last."""
    truth, predicted = np.minimum(truth, num_classes), np.minimum(predicted, num_classes)
    union = int((truth | predicted).sum())
    return 100 * int((truth & predicted).sum()) / union if union else 100.0
