"""The history of one transform, from a child frame to its parent."""

from bisect import bisect_left
from typing import NamedTuple

from pdfnet_core.arrays import Array
from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry.header import SECOND
from pdfnet_core.geometry.rigid import interpolate, pose_distance

_SAMPLES_KEPT, _RUNS_KEPT = 2048, 3
# A stamp further than this behind or ahead of the last one is of another run of the clock.
_LATE_NS, _EARLY_NS = SECOND, 10 * SECOND
# Outside its samples, a moving link is extrapolated for this long, and a still one is held.
_EXTRAPOLATION_NS, _HOLD_NS = 3 * SECOND // 20, SECOND // 2
# A gap that is longer than both of these is not interpolated.
_GAP_NS, _GAP_METRES = 3 * SECOND // 2, 1.0
_STILL_TOLERANCE = 1e-4


class _Sample(NamedTuple):
    stamp_ns: int
    matrix: Array


class Link:
    """Holds stamped 4x4 matrices, and interpolates between them.

    When time jumps, a new run of samples begins. The last few runs are kept, so that a looping bag
    or a stray stamp erases nothing that a later frame needs.
    """

    def __init__(self, parent: str, child: str, static: bool) -> None:
        self.parent, self.child, self.static = parent, child, static
        self.has_moved = False
        self._runs: list[list[_Sample]] = []
        self._cached: _Sample | None = None

    def add(self, stamp_ns: int, matrix: Array) -> None:
        self._cached = None
        if self.static:
            self._runs.clear()
        run = self._take_run(stamp_ns)
        self._runs = [run, *self._runs][:_RUNS_KEPT]
        self.has_moved = self.has_moved or bool(run and not _is_still(run[0].matrix, matrix))
        at = _index(run, stamp_ns)
        is_repeated = at < len(run) and run[at].stamp_ns == stamp_ns
        run[at : at + is_repeated] = [_Sample(stamp_ns, matrix)]
        del run[:-_SAMPLES_KEPT]

    @property
    def latest_ns(self) -> int:
        return self._runs[0][-1].stamp_ns

    def has_reached(self, stamp_ns: int) -> bool:
        """Say whether samples still to come would leave the value at this time as it is."""
        return self.static or any(
            run[0].stamp_ns - _LATE_NS <= stamp_ns <= run[-1].stamp_ns
            and (len(run) > 1 or stamp_ns == run[0].stamp_ns)
            for run in self._runs
        )

    def at(self, stamp_ns: int) -> Array:
        if self.static:
            return self._runs[0][0].matrix
        if not self._cached or self._cached.stamp_ns != stamp_ns:
            self._cached = _Sample(stamp_ns, self._interpolate(stamp_ns))
        return self._cached.matrix

    def _interpolate(self, stamp_ns: int) -> Array:
        run = min(self._runs, key=lambda run: _time_outside(run, stamp_ns))
        index = max(1, min(_index(run, stamp_ns), len(run) - 1))
        before, after = run[index - 1 : index + 1] if len(run) > 1 else 2 * run
        outside, gap = _time_outside(run, stamp_ns), after.stamp_ns - before.stamp_ns
        if outside <= _HOLD_NS and _is_still(before.matrix, after.matrix):
            return before.matrix
        is_lost = gap > _GAP_NS and pose_distance(before.matrix, after.matrix)[0] > _GAP_METRES
        is_sample = stamp_ns in (before.stamp_ns, after.stamp_ns)
        if outside > _EXTRAPOLATION_NS or (is_lost and not is_sample):
            raise PdfnetError(
                f"TF has nothing for '{self.child}' near the image's time; check the clocks"
            )
        return interpolate(before.matrix, after.matrix, (stamp_ns - before.stamp_ns) / gap)

    def _take_run(self, stamp_ns: int) -> list[_Sample]:
        steps = {index: stamp_ns - run[-1].stamp_ns for index, run in enumerate(self._runs)}
        fitting = [index for index, step in steps.items() if -_LATE_NS <= step <= _EARLY_NS]
        return self._runs.pop(min(fitting, key=lambda index: abs(steps[index]))) if fitting else []


def _index(run: list[_Sample], stamp_ns: int) -> int:
    return bisect_left(run, stamp_ns, key=lambda sample: sample.stamp_ns)


def _time_outside(run: list[_Sample], stamp_ns: int) -> int:
    return max(run[0].stamp_ns - stamp_ns, stamp_ns - run[-1].stamp_ns, 0)


def _is_still(one: Array, other: Array) -> bool:
    return bool(abs(one - other).max() < _STILL_TOLERANCE)
