"""The frames of a recording that are most worth labelling: unlike each other, and uncertain."""

from typing import Generic, TypeVar

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import VOID

T = TypeVar("T")
MAX_CHOSEN = 500
_SPARE = 16
_LOW_CONFIDENCE = 0.7 * 255
_MIN_UNCERTAINTY = 0.03


class FrameSelector(Generic[T]):
    """Selects `count` frames from a stream, and holds only a few more than that in memory."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._items: list[T] = []
        self._descriptors: list[Array] = []
        self._uncertainties: list[float] = []

    def offer(self, item: T, rgb: Pixels, labels: Pixels, confidence: Pixels) -> None:
        shares = np.bincount(labels[::4, ::4].ravel(), minlength=VOID + 1) / labels[::4, ::4].size
        colors = cv2.resize(rgb[::4, ::4], (12, 6), interpolation=cv2.INTER_AREA).ravel() / 255
        # The square root gives small, rare classes more weight.
        self._descriptors.append(np.r_[np.sqrt(shares), colors * 3 / np.sqrt(colors.size)])
        unsure = float((confidence[::4, ::4] < _LOW_CONFIDENCE).mean())
        self._uncertainties.append(_MIN_UNCERTAINTY + unsure)
        self._items.append(item)
        self._thin_to(self._count + _SPARE)

    def chosen(self) -> list[T]:
        self._thin_to(self._count)
        return self._items

    def _thin_to(self, count: int) -> None:
        while len(self._items) > count:
            descriptors = np.array(self._descriptors)
            products = descriptors @ descriptors.T
            squares = products.diagonal()[:, None] + products.diagonal() - 2 * products
            np.fill_diagonal(squares, np.inf)
            least = int(np.argmin((squares.min(1) + 1e-6) * self._uncertainties))
            for own in (self._items, self._descriptors, self._uncertainties):
                del own[least]
