"""What people's labels say of each pixel: the classes that it may have, as bits of an integer.

A fine mask leaves one class, a broad label a few, and a box only rules some out. The bit after
the last class stands for what gets no label.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import VOID, class_mapping
from pdfnet_core.errors import PdfnetError

MAX_CLASSES = 30


class Evidence:
    """Builds the int32 bit sets for one list of classes. Bit k stands for class k."""

    def __init__(self, names: Sequence[str]) -> None:
        if len(names) > MAX_CLASSES:
            raise PdfnetError(f"a teacher learns up to {MAX_CLASSES} classes, not {len(names)}")
        self.names = names
        self.unlabelled = 1 << len(names)
        self.anything = 2 * self.unlabelled - 1

    def of(self, names: Iterable[str]) -> int:
        return sum(1 << self.names.index(name) for name in set(names))

    def blank(self, shape: Sequence[int]) -> Array:
        return np.full(shape[:2], self.anything, np.int32)

    def from_mask(self, labels: Pixels, label_names: Sequence[str]) -> Array:
        """Return the bits (H, W) that a mask allows. A void pixel allows every class."""
        table = np.zeros(VOID + 1, np.int32)
        for bit, label in enumerate(class_mapping(self.names, label_names)):
            table[label] |= 1 << bit
        table[VOID] = self.anything
        allowed: Array = table[labels]
        return allowed


def as_planes(allowed: Tensor, count: int) -> Tensor:
    """Turn bits of (..., H, W) into zeros and ones of (..., count, H, W)."""
    shifts = torch.arange(count, dtype=torch.int32, device=allowed.device)[:, None, None]
    return (allowed.unsqueeze(-3) >> shifts).bitwise_and_(1).float()
