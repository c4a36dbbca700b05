"""The frames of a recording that are most worth labelling: unlike each other, and uncertain."""

from typing import Generic, TypeVar

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import VOID

T = TypeVar("T")
MAX_CHOSEN = 500
_SPARE = 16
_UNSURE = 0.7 * 255
_LEAST_WORTH = 0.03


class FrameSelector(Generic[T]):
    """It holds only a few more than `count` at any time, however long the recording is."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._items: list[T] = []
        self._looks: list[Array] = []
        self._doubts: list[float] = []

    def offer(self, item: T, rgb: Pixels, labels: Pixels, confidence: Pixels) -> None:
        shares = np.bincount(labels[::4, ::4].ravel(), minlength=VOID + 1) / labels[::4, ::4].size
        colors = cv2.resize(rgb[::4, ::4], (12, 6), interpolation=cv2.INTER_AREA).ravel() / 255
        # The root lets a small, rare class count.
        self._looks.append(np.r_[np.sqrt(shares), colors * 3 / np.sqrt(colors.size)])
        self._doubts.append(_LEAST_WORTH + float((confidence[::4, ::4] < _UNSURE).mean()))
        self._items.append(item)
        self._thin_to(self._count + _SPARE)

    def chosen(self) -> list[T]:
        self._thin_to(self._count)
        return self._items

    def _thin_to(self, count: int) -> None:
        while len(self._items) > count:
            looks = np.array(self._looks)
            products = looks @ looks.T
            squares = products.diagonal()[:, None] + products.diagonal() - 2 * products
            np.fill_diagonal(squares, np.inf)
            least = int(np.argmin((squares.min(1) + 1e-6) * self._doubts))
            for own in (self._items, self._looks, self._doubts):
                del own[least]
