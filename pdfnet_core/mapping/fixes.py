"""A map's satellite fixes. Those of earlier drives hold its place on the earth.

A receiver's error differs by metres from day to day. So where an earlier drive has fixes, a later
drive's only measure the offset between the two. Its fixes on new ground are shifted by that offset,
less and less with the distance, so that the new ground joins the old without a step.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from pdfnet_core.geometry.earth import EQUATOR_RADIUS
from pdfnet_core.geometry.header import SECOND

MapFix = tuple[float, float, float, float]
"""x and y in metres in the level axes, then latitude and longitude in degrees."""

# All in metres.
_STEP, _CELL, _COVERED_WITHIN, _COMPARED_EVERY = 2.0, 32.0, 10.0, 8.0
_MAX_OFFSET, _FADES_OVER = 25.0, 300.0
_PAUSE_BETWEEN_DRIVES = 10 * SECOND
_OFFSETS_SMOOTHED = 7


class Fixes:
    def __init__(self, earlier: Iterable[MapFix], is_mirrored: bool) -> None:
        self._mirror = -1 if is_mirrored else 1
        self._stamp_ns: int | None = None
        self._begin_drive(earlier)

    def _begin_drive(self, earlier: Iterable[MapFix]) -> None:
        self._earlier = dict.fromkeys(earlier)
        self._cells: dict[complex, list[MapFix]] = defaultdict(list)
        for fix in self._earlier:
            self._cells[_square(fix, _CELL)].append(fix)
        # This drive's fixes and offsets, each with the metres that had been driven.
        self._own: dict[complex, tuple[MapFix, float]] = {}
        self._offsets: list[tuple[float, float, float]] = []
        self._last: MapFix | None = None
        self._driven, self._compared_at, self._is_covered = 0.0, -math.inf, False

    def add(self, fix: MapFix | None, stamp_ns: int) -> None:
        """Take a frame's fix, if it has one. A pause between frames begins another drive."""
        if self._stamp_ns is not None and abs(stamp_ns - self._stamp_ns) > _PAUSE_BETWEEN_DRIVES:
            self._begin_drive(self.all())
        self._stamp_ns = stamp_ns
        if not fix:
            return
        self._driven += math.dist(fix[:2], (self._last or fix)[:2])
        self._last = fix
        if self._driven >= self._compared_at + _COMPARED_EVERY:
            self._compared_at, self._is_covered = self._driven, self._compare(fix)
        if not self._is_covered:
            self._own[_square(fix, _STEP)] = fix, self._driven

    def all(self) -> list[MapFix]:
        if not (self._own and self._offsets):
            return [*self._earlier, *(fix for fix, _ in self._own.values())]
        fixes, driven = (np.array(own) for own in zip(*self._own.values(), strict=True))
        offsets = np.array(self._offsets)
        after = np.searchsorted(offsets[:, 0], driven)
        around = after[:, None] + np.arange(-_OFFSETS_SMOOTHED, _OFFSETS_SMOOTHED)
        nearby = offsets[np.minimum(abs(around), len(offsets) - 1)]
        weights = (1 - abs(nearby[..., 0] - driven[:, None]).min(1) / _FADES_OVER).clip(0)
        fixes[:, 2:] -= weights[:, None] * np.median(nearby[..., 1:], axis=1)
        return [*self._earlier, *map(tuple, fixes.round(9).tolist())]

    def _compare(self, fix: MapFix) -> bool:
        """Say whether earlier fixes place this spot on the earth, and if so note the offset."""
        cell = _square(fix, _CELL)
        cells = (cell + complex(*step) for step in itertools.product((-1, 0, 1), repeat=2))
        nearby = [own for at in cells for own in self._cells.get(at, ()) if own in self._earlier]
        covering = [own for own in nearby if math.dist(own[:2], fix[:2]) < _COVERED_WITHIN]
        if not covering:
            return False
        from pdfnet_core.mapping.georeference import longitudes_and_latitudes

        table = np.array([fix, *nearby], float) * [1, self._mirror, 1, 1]
        expected = longitudes_and_latitudes(table[:1, :2], table[1:])
        if expected is None or np.isnan(expected).any():
            # They are from one spot, or disagree with the path, so this drive's are no worse.
            for own in covering:
                del self._earlier[own]
            return False
        north, east = fix[2] - expected[0, 1], fix[3] - expected[0, 0]
        degrees = math.hypot(north, east * math.cos(math.radians(fix[2])))
        if math.radians(degrees) * EQUATOR_RADIUS < _MAX_OFFSET:
            self._offsets.append((self._driven, north, east))
        return True


def _square(fix: MapFix, side: float) -> complex:
    return complex(fix[0] // side, fix[1] // side)
