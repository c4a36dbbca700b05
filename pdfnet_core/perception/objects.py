"""A label image to objects: one detection for each pole, sign, light or thing of another class."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from pdfnet_core.arrays import Pixels
from pdfnet_core.perception.chance import Kind, chance, measure
from pdfnet_core.perception.detect import MAX_DETECTIONS, Detection
from pdfnet_core.perception.poles import find_poles
from pdfnet_core.perception.regions import COLUMNS, ROWS, NeckCutter, Region, connected_regions

DEFAULT_MIN_CHANCE = 0.3
KINDS: dict[str, Kind] = {
    "pole": "pole",
    "traffic sign": "sign",
    "sign": "sign",
    "traffic light": "light",
}

_KITTI_SIDE = math.sqrt(1242 * 375)
# Lengths, in `unit_length`.
_LEAST_SIDE, _LEAST_HALF, _TWO_OBJECTS, _SLIVER = 4, 6, 14, 4
_NECKS = {"sign": 0.5, "light": 0.5, "other": 0.25}
# Reflections on the bonnet begin this far down the frame.
_BONNET = 0.8
# The share of a region's best confidence that the pixels of a sign or light must have.
_CORE = 0.55
# Noise has any number of regions, each of which may span the frame.
_MOST_FRAMES_OF_BOXES = 4


def unit_length(shape: Sequence[int]) -> float:
    """Return the length that is to this frame what one pixel is to KITTI's."""
    return math.sqrt(shape[0] * shape[1]) / _KITTI_SIDE


def find_objects(
    labels: Pixels,
    confidence: Pixels,
    names: Sequence[str],
    wanted: Sequence[str],
    min_chance: float = DEFAULT_MIN_CHANCE,
    min_area: int = 1,
    min_score: float = 0,
) -> list[Detection]:
    """Return the objects of the `wanted` classes, likeliest first. `labels` index `names`."""
    detections, unit = [], unit_length(labels.shape)
    for name in dict.fromkeys(name for name in wanted if name in names):
        kind = KINDS.get(name, "other")
        for shape in _shapes(labels, confidence, names, name, unit):
            sureness = shape.mean_of(confidence) / 255
            score = chance(kind, measure(kind, shape, sureness, unit))
            if score >= min_chance and sureness >= min_score and shape.area >= min_area:
                detections.append(Detection(name, score, shape.box, mask=shape.mask.view(bool)))
    return sorted(detections, key=lambda detection: -detection.score)[:MAX_DETECTIONS]


def _shapes(
    labels: Pixels, confidence: Pixels, names: Sequence[str], name: str, unit: float
) -> list[Region]:
    kind, least_area = KINDS.get(name, "other"), (_LEAST_SIDE * unit) ** 2
    regions = connected_regions(
        labels == names.index(name), least_area, _MOST_FRAMES_OF_BOXES * labels.size
    )
    if kind == "pole":
        mounted = [i for i, other in enumerate(names) if KINDS.get(other) in ("sign", "light")]
        poles = find_poles(regions, labels, mounted, unit)
        shapes = [pole for pole in poles if pole.top < _BONNET * len(labels)]
    else:
        if kind != "other":
            real = (region for region in regions if not _is_reflection(region, labels, names))
            regions = _cores(real, confidence, least_area)
        cut = NeckCutter(
            (COLUMNS, ROWS), _NECKS[kind], _LEAST_HALF * unit, _TWO_OBJECTS * unit, fills_holes=True
        )
        shapes = list(islice((part for region in regions for part in cut(region)), MAX_DETECTIONS))
    return [shape for shape in shapes if not _is_sliver(shape, labels.shape, _SLIVER * unit)]


def _cores(regions: Iterable[Region], confidence: Pixels, least_area: float) -> Iterator[Region]:
    """A network blurs neighbours into one region, but is unsure of the pixels between them."""
    for region in regions:
        own = confidence[region.top : region.bottom, region.left : region.right] * region.mask
        sure = own >= max(1, round(_CORE * int(own.max())))
        cores = connected_regions(sure, least_area, _MOST_FRAMES_OF_BOXES * sure.size)
        placed = [Region(region.left + c.left, region.top + c.top, c.mask) for c in cores]
        yield from placed or [region]


def _is_reflection(region: Region, labels: Pixels, names: Sequence[str]) -> bool:
    """Say whether it is low in the frame, with road above it: no real one is seen so from a car."""
    if region.top < _BONNET * len(labels) or "road" not in names:
        return False
    above = labels[region.top - 1, region.left : region.right]
    return bool((above == names.index("road")).mean() > 0.5)


def _is_sliver(region: Region, shape: Sequence[int], thin: float) -> bool:
    """Networks see little context at the frame's edge, and leave thin strips along it."""
    height, width = shape
    return min(region.right, width - region.left, region.bottom, height - region.top) <= thin
