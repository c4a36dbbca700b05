"""What a network's box branch gives: planes of numbers, with a cell for every 4x4 pixels.

The first four planes describe the box of the object at each cell: the offset of its centre, across
and down, in box widths and heights; then the logarithms of its width and height, in `UNIT_CELLS`.
The fifth marks the ego vehicle, such as the bonnet. Then each class has a heat map of centres.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pdfnet_core.architecture import WIDTH
from pdfnet_core.arrays import Array
from pdfnet_core.classes import group_of

CELL = 4
"""A cell's side, in the pixels that the network sees."""
UNIT_CELLS = 8
OFFSET, SIZE, GEOMETRY, EGO, HEAT = slice(0, 2), slice(2, 4), slice(0, 4), 4, slice(5, None)
PRIOR = -4.0
"""The bias to add to the ego and heat planes to get logits. It is low, as most cells are empty."""
MAX_BOX_CLASSES = WIDTH - HEAT.start
UNCALIBRATED = (0.0, 1.0, 0.0, 0.0)


@dataclass(frozen=True)
class BoxHead:
    """The classes that a network gives boxes for."""

    classes: tuple[str, ...]
    calibration: tuple[tuple[float, ...], ...]
    """For each class, the terms of a box's log odds. They are a constant, and the factors of its
    logit, of its log size, and of the share of it that a better box covers.
    """

    def __post_init__(self) -> None:
        names, terms = self.classes, np.array(self.calibration, float)
        if not 1 <= len(set(names)) == len(names) <= MAX_BOX_CLASSES:
            raise ValueError(f"its boxes need 1 to {MAX_BOX_CLASSES} classes, each once")
        if not all(isinstance(name, str) for name in names):
            raise ValueError("its boxes' classes are no names")
        if terms.shape != (len(names), 4) or not np.isfinite(terms).all() or terms[:, 1].min() <= 0:
            raise ValueError("its boxes' calibration needs four numbers a class, the second over 0")

    @property
    def planes(self) -> int:
        return int(HEAT.start) + len(self.classes)

    @cached_property
    def groups(self) -> list[list[int]]:
        """The classes' indices, in groups whose members compete for an object."""
        groups: dict[str, list[int]] = {}
        for index, name in enumerate(self.classes):
            groups.setdefault(group_of(name), []).append(index)
        return list(groups.values())

    @cached_property
    def named_groups(self) -> list[tuple[str, ...]]:
        return [tuple(self.classes[member] for member in members) for members in self.groups]


@dataclass(frozen=True, eq=False)
class BoxMaps:
    """One frame's output of the box branch."""

    head: BoxHead
    planes: Array
    """float32, of (planes, rows, columns)."""
    cell: tuple[float, float] = (CELL, CELL)
    """A cell's width and height, in the frame's pixels."""

    def scaled(self, across: float, down: float) -> "BoxMaps":
        """Return the maps of the same picture, enlarged by these factors."""
        return BoxMaps(self.head, self.planes, (self.cell[0] * across, self.cell[1] * down))


def parse_box_head(stored: dict[str, list[object]]) -> BoxHead:
    """Return the head that `dataclasses.asdict` wrote as JSON."""
    rows = np.array(stored["calibration"], float).tolist()
    return BoxHead(tuple(stored["classes"]), tuple(map(tuple, rows)))  # type: ignore[arg-type]
