"""Finding single poles in regions, which wires may join and signs may cut in two."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.detection.regions import COLUMNS, NeckCutter, Region, join

# Lengths, in `objects.unit_length`.
_MIN_UPRIGHT, _TWO_POLES, _SLACK = 12, 10, 1.5
# Shares of an upright's height.
_NECK, _ARM, _SHORT_ARM = 0.35, 0.2, 0.5
_MIN_STEEPNESS = 2.0
_MAX_PIECES = 256


def find_poles(
    regions: Iterable[Region], labels: Pixels, mounted: Sequence[int], unit: float
) -> list[Region]:
    """`mounted` are the labels of things that hang on a pole, and so hide a stretch of it."""
    cut = NeckCutter((COLUMNS,), _NECK, _MIN_UPRIGHT * unit, _TWO_POLES * unit, fills_holes=False)
    uprights = islice((part for region in regions for part in _uprights(region, cut)), _MAX_PIECES)
    hides, slack = np.bincount(np.array(mounted, int), minlength=256), _SLACK * unit
    stacks: list[list[Region]] = []
    for piece in sorted(uprights, key=lambda piece: piece.top):
        above = [
            stack
            for stack in stacks
            if stack[-1].left - slack < piece.right
            and piece.left - slack < stack[-1].right
            and stack[-1].bottom - slack <= piece.top
            and _is_near(stack[-1], piece, labels, hides)
        ]
        if above:
            max(above, key=lambda stack: stack[-1].bottom).append(piece)
        else:
            stacks.append([piece])
    return [pole for pole in map(join, stacks) if _is_upright(pole)]


def _uprights(region: Region, cut: NeckCutter) -> list[Region]:
    """Split a region into upright pieces. A lone pole keeps a short arm, such as a lamp's."""
    parts = cut(region)
    if len(parts) == 1 and region.width <= _SHORT_ARM * region.height:
        return parts
    return [_without_arms(part) for part in parts]


def _without_arms(region: Region) -> Region:
    heights = region.mask.sum(0, np.int32)
    tall = np.flatnonzero(heights >= _ARM * heights.max())
    return region.part(COLUMNS, int(tall[0]), int(tall[-1]) + 1)


def _is_near(upper: Region, lower: Region, labels: Pixels, hides: Array) -> bool:
    """Say whether the gap, less what is hidden, is no longer than the taller piece."""
    column = (max(upper.left, lower.left) + min(upper.right, lower.right) - 1) // 2
    hidden = np.count_nonzero(hides[labels[upper.bottom : lower.top, column]])
    return bool(lower.top - upper.bottom - hidden <= max(upper.height, lower.height))


def _is_upright(region: Region) -> bool:
    """Say whether it is tall and thin. A slanting wire has a tall box, but no tall column."""
    if region.height >= _MIN_STEEPNESS * region.width:
        return True
    tallest = int(region.mask.sum(0, np.int32).max())
    return tallest >= _MIN_STEEPNESS * region.area / region.height
