"""Matching people and vehicles by the overlap of widened boxes (Yang et al., arXiv 2211.14317).

They are wide and stand close together, so a gate that suits poles would reach their neighbours.
"""

from collections.abc import Sequence

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.tracking.track import NOMINAL_PERIOD, Track, firm_move

GATE = 2.0
MEMORY_SECONDS = 1.0

_WIDENING = 1.5
_MIN_IOU = 0.15
_FOOT_COST = 0.5
_TENTATIVE_COST = 0.3
_MISS_COST, _MOST_MISSES = 0.1, 3


def costs(
    tracks: Sequence[Track], now: float, groups: Sequence[str], centers: Array, sizes: Array
) -> Array:
    """Return the cost of each track (row) taking each detection. From `GATE` on, it may not."""
    expected = np.array([[t.center + t.velocity * (now - t.seen_at)] for t in tracks])
    known, seen = _WIDENING * np.array([[track.size] for track in tracks]), _WIDENING * sizes
    lows = np.maximum(expected - known / 2, centers - seen / 2)
    highs = np.minimum(expected + known / 2, centers + seen / 2)
    shared = (highs - lows).clip(0).prod(2)
    iou = shared / (known.prod(2) + seen.prod(1) - shared)
    # A box's lower edge tells its distance, and stays put when a neighbour is taken into the box.
    heights = np.array([[track.size[1]] for track in tracks])
    foot_gap = abs(expected[..., 1] + heights / 2 - (centers + sizes / 2)[:, 1])
    mismatch = 1 - iou + _FOOT_COST * foot_gap / np.maximum(heights, sizes[:, 1])
    doubts = [
        [_TENTATIVE_COST * (not t.id) + _MISS_COST * min(t.misses, _MOST_MISSES)] for t in tracks
    ]
    is_alike = np.array([[track.group] for track in tracks]) == np.array(groups)
    return np.where(is_alike & (iou >= _MIN_IOU), mismatch + doubts, GATE)


def velocity(track: Track, elapsed: float, center: Array, size: Array) -> Array:
    """Return the track's velocity, now that it is seen at `center`."""
    measured = firm_move(center - track.center, size - track.size) / elapsed
    weight = elapsed / (elapsed + NOMINAL_PERIOD) if track.is_velocity_known else 1
    updated: Array = track.velocity + weight * (measured - track.velocity)
    return updated
