"""Whether a frame should have shown a thing, and does not."""

from collections.abc import Sequence

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.classes import MOVABLE, class_table
from pdfnet_core.geometry.lens import Lens
from pdfnet_core.geometry.rigid import inverse, move
from pdfnet_core.mapping.landmark import Candidate
from pdfnet_core.perception.locator import Located

_PLAIN_RANGE, _LEAST_PIXELS, _MARGIN = 25.0, 3.0, 8
_HEIGHTS = np.array([0.25, 0.5, 0.75])
_NEARER = 1.0


def missed(located: Located, lens: Lens, pose: Array, candidates: Sequence[Candidate]) -> Array:
    """It is in plain view if it is near, wide enough and not hidden."""
    frame, is_missed = located.frame, np.zeros(len(candidates), bool)
    x, y, bottom, top, width = np.array(
        [(*c.spot[:2], c.bottom, c.top, c.width) for c in candidates]
    ).T
    distances = np.hypot(x - pose[0, 3], y - pose[1, 3])
    pixels = width * lens.focal[0] / np.maximum(distances, 0.1)
    is_plain = (distances < _PLAIN_RANGE) & (pixels > _LEAST_PIXELS)
    if not is_plain.any():
        return is_missed
    heights = bottom[:, None] + _HEIGHTS * (top - bottom)[:, None]
    samples = np.array([x.repeat(3), y.repeat(3), heights.ravel()])
    inside, columns, rows = lens.project(move(inverse(pose), samples))
    is_plain = is_plain[inside // 3] & (columns > _MARGIN) & (columns < lens.shape[1] - _MARGIN)
    can_hide = class_table(tuple(frame.classes), MOVABLE)
    for index in set((inside[is_plain] // 3).tolist()):
        own = is_plain & (inside // 3 == index)
        reach, name = int(pixels[index] / 2) + 3, candidates[index].name
        left, right = max(columns[own].min() - reach, 0), columns[own].max() + reach
        beside = frame.labels[rows[own], left:right]
        if not (
            class_table(tuple(frame.classes), (name,))[beside].any()
            or can_hide[beside].mean() > 0.5
        ):
            is_missed[index] = not _is_hidden(located, left, right, rows[own], distances[index])
    return is_missed


def _is_hidden(located: Located, left: int, right: int, rows: Array, distance: float) -> bool:
    if not (seen := located.points):
        return False
    strip = np.flatnonzero((seen.columns >= left) & (seen.columns < right))
    x, _, z = seen.points[:, strip[seen.rows[strip] <= rows.max()]]
    return bool(len(x) and np.mean(np.hypot(x, z) < distance - _NEARER) > 0.4)
