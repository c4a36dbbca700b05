"""What BDD100K's boxes and coarse masks say of each pixel."""

from collections.abc import Sequence
from statistics import median

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import CITYSCAPES, VOID
from pdfnet_core.datasets.boxes import Box
from pdfnet_core.datasets.dataset import resize_labels
from pdfnet_core.teacher.evidence import Evidence

_BITS = Evidence(CITYSCAPES.names)
_SIGNALS = ("traffic sign", "traffic light")
# The masks call pickups and vans cars, where the boxes call them trucks or buses.
_MAY_HOLD = {
    **{name: (name,) for name in (*_SIGNALS, "car", "train")},
    **{name: (name, "car") for name in ("truck", "bus")},
    **{name: (name, "rider") for name in ("motorcycle", "bicycle")},
    "person": ("person",),
    "rider": ("rider",),
}
# The part of a box that its object surely fills: left, top, right and bottom, as shares of it.
_CORES = {
    **dict.fromkeys(_SIGNALS, (0.15, 0.12, 0.85, 0.88)),
    **dict.fromkeys(("car", "truck", "bus", "train"), (0.25, 0.3, 0.75, 0.75)),
    **dict.fromkeys(("person", "rider"), (0.38, 0.18, 0.62, 0.5)),
    **dict.fromkeys(("motorcycle", "bicycle"), (0.35, 0.45, 0.65, 0.8)),
}
_WHOLE = (0, 0, 1, 1)
_HORIZON_DOUBT = 0.1
"""As a share of the frame's height."""


def from_boxes(boxes: Sequence[Box], shape: Sequence[int], all_cores: bool) -> Array:
    """Allow objects only inside boxes of their kind, and give lights and signs their boxes' cores.

    `all_cores` does that for people and vehicles too. Whatever hides them makes some of those
    pixels wrong, which a head can learn through, but which would show in a mask.
    """
    boxes = [box for box in boxes if box.name in _MAY_HOLD]
    allowed = _BITS.blank(shape) & ~_BITS.of(_MAY_HOLD)
    highest, lowest = _horizon_range(boxes)
    allowed[: max(0, int(highest * shape[0]))] &= ~_BITS.of(["road", "sidewalk"])
    allowed[int(lowest * shape[0]) :] &= ~_BITS.of(["sky"])
    inside = np.zeros_like(allowed)
    for box in boxes:
        inside[_window(box, _WHOLE, shape, margin=1)] |= _BITS.of(_MAY_HOLD[box.name])
    allowed |= inside
    for box in sorted(boxes, key=lambda box: (box.name in _SIGNALS, -_area(box))):
        window = _window(box, _CORES[box.name], shape, margin=0)
        if box.name in _SIGNALS:
            allowed[window] = _BITS.of([box.name])
        elif all_cores:
            own = _BITS.of(_MAY_HOLD[box.name])
            # Where another kind of box overlaps, either may be in front.
            others = inside[window] & ~own
            tall = (highest + lowest) / 2 - box.top > 0.55 * (box.bottom - box.top)
            doubtful = box.name in ("truck", "bus") and not tall
            allowed[window] = others | (own if doubtful else _BITS.of([box.name]))
    return allowed


def with_mask(allowed: Array, coarse: Pixels) -> Array:
    """Let a mask overrule the boxes wherever it has a label."""
    labels = resize_labels(coarse, allowed.shape)
    own = _BITS.from_mask(labels, CITYSCAPES.names)
    # The masks also call advertising a sign. The boxes do not, and nor should a detection.
    advertising = (own == _BITS.of(["traffic sign"])) & (own & allowed == 0)
    merged = np.where(labels == VOID, allowed, np.where(advertising, _BITS.anything, own))
    merged[resize_labels(_own_vehicle(coarse), allowed.shape) > 0] = _BITS.unlabelled
    return merged.astype(np.int32)


def _own_vehicle(coarse: Pixels) -> Pixels:
    """The bonnet and the dashboard are the void that rises from the frame's lower edge."""
    void = cv2.morphologyEx((coarse == VOID).view(np.uint8), cv2.MORPH_OPEN, np.ones((1, 9)))
    rising = np.minimum.accumulate(void[::-1])[::-1]
    rising[: len(rising) * 3 // 5] = 0
    return cv2.erode(rising, np.ones((3, 1)))


def _horizon_range(boxes: Sequence[Box]) -> tuple[float, float]:
    """A camera behind a windscreen is about level with the roofs of the other cars."""
    roofs = [0.9 * box.top + 0.1 * box.bottom for box in boxes if box.name == "car"]
    if len(roofs) < 2:
        return 0.2, 0.8
    return median(roofs) - _HORIZON_DOUBT, median(roofs) + _HORIZON_DOUBT


def _area(box: Box) -> float:
    return (box.right - box.left) * (box.bottom - box.top)


def _window(
    box: Box, part: Sequence[float], shape: Sequence[int], margin: int
) -> tuple[slice, slice]:
    def span(low: float, high: float, shares: Sequence[float], length: int) -> slice:
        start, stop = (round((low + (high - low) * share) * length) for share in shares)
        return slice(max(0, start - margin), max(0, stop + margin, start + 1))

    return (
        span(box.top, box.bottom, part[1::2], shape[0]),
        span(box.left, box.right, part[::2], shape[1]),
    )
