"""A network's outputs to objects: one detection for each pole, sign, light or other thing."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from pdfnet_core.arrays import Pixels
from pdfnet_core.box_maps import BoxMaps
from pdfnet_core.classes import among, class_table, spelling
from pdfnet_core.detection.box_growth import SURE_ENOUGH, grow_boxes
from pdfnet_core.detection.box_masks import with_masks
from pdfnet_core.detection.boxes import find_boxes
from pdfnet_core.detection.calibrated_score import Category, calibrated_score, measure
from pdfnet_core.detection.detection import MAX_DETECTIONS, Detection
from pdfnet_core.detection.poles import find_poles
from pdfnet_core.detection.regions import COLUMNS, ROWS, NeckCutter, Region, connected_regions

DEFAULT_MIN_CHANCE = 0.3
CATEGORIES: dict[str, Category] = {
    "pole": "pole",
    "traffic sign": "sign",
    "sign": "sign",
    "traffic light": "light",
}

_KITTI_SIDE = math.sqrt(1242 * 375)
# Lengths, in `unit_length`.
_MIN_SIDE, _MIN_HALF, _TWO_OBJECTS, _SLIVER = 4, 6, 14, 4
_NECKS = {"sign": 0.5, "light": 0.5, "other": 0.25}
# Reflections on the bonnet begin this far down the frame.
_BONNET = 0.8
# The share of a region's best confidence that the pixels of a sign or light must have.
_CORE = 0.55
# A limit on the regions' total box area, in frames, which bounds the time for noisy labels.
_MAX_FRAMES_OF_BOXES = 4


def category_of(name: str) -> Category:
    """Return whether a class is a pole, a sign, a light or something else, however it is spelt."""
    return CATEGORIES.get(spelling(name), "other")


def is_signal(name: str) -> bool:
    """Say whether a class is a sign or a light."""
    return category_of(name) in ("sign", "light")


def unit_length(shape: Sequence[int]) -> float:
    """Return the frame's scale: how many of its pixels match one pixel of a KITTI frame."""
    return math.sqrt(shape[0] * shape[1]) / _KITTI_SIDE


def find_objects(
    labels: Pixels,
    confidence: Pixels,
    names: Sequence[str],
    wanted: Sequence[str],
    min_chance: float = DEFAULT_MIN_CHANCE,
    min_area: int = 1,
    min_score: float = 0,
    box_maps: BoxMaps | None = None,
    min_signal_chance: float = 1,
) -> list[Detection]:
    """Return the objects of the `wanted` classes, likeliest first.

    `labels` index `names`, and nothing is found where they are void. A class that `box_maps` has
    comes from its boxes, and any other from its regions. The boxes of signs and lights are kept
    from `min_signal_chance` on, if that is below `min_chance`.
    """
    detections, boxed = [], box_maps.head.classes if box_maps else ()
    if box_maps:
        least_signal = min(min_chance, min_signal_chance)
        boxes = find_boxes(box_maps, labels.shape, wanted, min(least_signal, SURE_ENOUGH))
        boxes = [
            box
            for box in grow_boxes(boxes, box_maps.head, labels, names)
            if box.score >= (least_signal if is_signal(box.name) else min_chance)
        ]
        detections += [
            d for d in with_masks(boxes, box_maps.head, labels, names) if among(d.name, wanted)
        ]
    unit = unit_length(labels.shape)
    # A model with boxes has learnt where the bonnet is.
    bonnet_row = math.inf if box_maps else _BONNET * len(labels)
    for name in (name for name in names if among(name, wanted) and not among(name, boxed)):
        category = category_of(name)
        for shape in _shapes(labels, confidence, names, name, bonnet_row):
            score = calibrated_score(
                category, measure(category, shape, shape.mean_of(confidence) / 255, unit)
            )
            if score >= min_chance:
                detections.append(Detection(name, score, shape.box, mask=shape.mask.view(bool)))
    if min_area > 1 or min_score:
        detections = [
            found for found in detections if _passes(found, confidence, min_area, min_score)
        ]
    return sorted(detections, key=lambda detection: -detection.score)[:MAX_DETECTIONS]


def _passes(found: Detection, confidence: Pixels, min_area: int, min_score: float) -> bool:
    own = confidence[found.window][found.mask]
    return bool(own.size >= min_area and own.mean() / 255 >= min_score)


def _shapes(
    labels: Pixels, confidence: Pixels, names: Sequence[str], name: str, bonnet_row: float
) -> list[Region]:
    category, unit = category_of(name), unit_length(labels.shape)
    min_pixels = (_MIN_SIDE * unit) ** 2
    regions = connected_regions(
        labels == names.index(name), min_pixels, _MAX_FRAMES_OF_BOXES * labels.size
    )
    if category == "pole":
        mounted = [i for i, other in enumerate(names) if is_signal(other)]
        shapes = [
            pole for pole in find_poles(regions, labels, mounted, unit) if pole.top < bonnet_row
        ]
    else:
        if category != "other":
            real = (
                r for r in regions if r.top < bonnet_row or not _is_under_road(r, labels, names)
            )
            regions = _cores(real, confidence, min_pixels)
        cut = NeckCutter(
            (COLUMNS, ROWS),
            _NECKS[category],
            _MIN_HALF * unit,
            _TWO_OBJECTS * unit,
            fills_holes=True,
        )
        shapes = list(islice((part for region in regions for part in cut(region)), MAX_DETECTIONS))
    return [shape for shape in shapes if not _is_sliver(shape, labels.shape, _SLIVER * unit)]


def _cores(regions: Iterable[Region], confidence: Pixels, min_pixels: float) -> Iterator[Region]:
    """Split regions at unsure pixels, where a network has blurred neighbours together."""
    for region in regions:
        own = confidence[region.top : region.bottom, region.left : region.right] * region.mask
        sure = own >= max(1, round(_CORE * int(own.max())))
        cores = connected_regions(sure, min_pixels, _MAX_FRAMES_OF_BOXES * sure.size)
        placed = [Region(region.left + c.left, region.top + c.top, c.mask) for c in cores]
        yield from placed or [region]


def _is_under_road(region: Region, labels: Pixels, names: Sequence[str]) -> bool:
    """Say whether road is just above it, as it is above a reflection on the bonnet."""
    above = labels[region.top - 1, region.left : region.right]
    return bool(class_table(tuple(names), ("road",))[above].mean() > 0.5)


def _is_sliver(region: Region, shape: Sequence[int], thin: float) -> bool:
    """Say whether it is a thin strip along the frame's edge, where networks often err."""
    height, width = shape
    return min(region.right, width - region.left, region.bottom, height - region.top) <= thin
