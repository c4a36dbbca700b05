"""Data association: which of a view's bearings is which of the map's landmarks."""

from typing import NamedTuple

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.mapping.localization.reference import Reference
from pdfnet_core.mapping.localization.view import View
from pdfnet_core.tracking.tracker import greedy_assignment

_GATE, _AMBIGUOUS_COST = 11.0, 2.0
# In metres.
_HEIGHT_SLACK, _OTHER_RANGE = 0.7, 1.0


class Pairs(NamedTuple):
    rows: Array
    """Indices of the view's bearings."""
    columns: Array
    """Indices into the expected landmarks."""
    rises: Array
    """The metres by which each landmark is higher than it is seen."""


def associate(
    view: View, height: float, known: Reference, expected: Array, offsets: Array, variances: Array
) -> Pairs:
    """Match the view to the map's landmarks `expected`, which should be at `offsets`.

    `height` is the camera's in the map. `variances` are those of the expected azimuths and ranges.
    """
    if not (len(expected) and view.bearings):
        return Pairs(np.empty(0, int), np.empty(0, int), np.empty(0))
    every, ranges = np.arange(len(view.bearings))[:, None], abs(offsets)
    costs = view.errors(every, offsets) ** 2 / (variances[:, None] + view.sigmas(every) ** 2)
    costs = costs[0] + np.fmax(costs[1], 0)
    bottoms, tops = np.array([(b.bottom, b.top) for b in view.bearings]).T[..., None] * ranges
    rises = known.middles[expected] - (height + (bottoms + tops) / 2)
    # What is seen may be a part of the landmark, but cannot reach far beyond it.
    is_within = abs(rises) + (tops - bottoms) / 4 < known.heights[expected] / 2 + _HEIGHT_SLACK
    classes = known.codes(own.detection.name for own in view.bearings)[:, None]
    kinds = known.codes(own.detection.kind for own in view.bearings)[:, None]
    costs[~(is_within & known.agrees(expected, classes, kinds))] = np.inf
    rows, columns = np.array(list(greedy_assignment(costs.copy(), _GATE)), int).reshape(-1, 2).T
    # A bearing that fits a landmark at another distance nearly as well proves nothing.
    is_rival = costs[rows] < costs[rows, columns, None] + _AMBIGUOUS_COST
    is_clear = ~(is_rival & (abs(ranges - ranges[columns, None]) > _OTHER_RANGE)).any(1)
    rows, columns = rows[is_clear], columns[is_clear]
    return Pairs(rows, columns, rises[rows, columns])
