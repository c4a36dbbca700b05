"""The maps of one run. A new map begins when the poses restart in another place."""

import itertools
import logging
import math

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.geometry.jumps import Jump
from pdfnet_core.geometry.rigid import inverse
from pdfnet_core.mapping import level
from pdfnet_core.mapping.builder import MapBuilder, Observation
from pdfnet_core.mapping.landmarks import Outcome
from pdfnet_core.mapping.level import Up
from pdfnet_core.mapping.map import Map
from pdfnet_core.mapping.origin_check import OriginCheck

_log = logging.getLogger(__name__)
FAR = 100.0
"""A jump of more than this many metres is too large to be a localiser's correction."""
_ANOTHER_DATUM = 1000.0
# Restarted odometry puts the vehicle at the origin, and the camera within this many metres of it.
_AT_ORIGIN = 3.0
_MIN_RESTART = 2.0
# A vehicle may have been driven this many metres during a pause.
_WITHIN_SIGHT = 25.0
LASTING_FRAMES = ("map", "world", "utm", "earth")
"""The frames whose poses come from a localiser, and so neither drift nor restart."""


class Atlas:
    """Decides which map each frame goes into. Positions are in metres in the poses' frame."""

    def __init__(self, start: Map, first_number: int = 0) -> None:
        self._numbers = itertools.count(first_number)
        self._builder = MapBuilder(start, next(self._numbers))
        self._check: OriginCheck | None = None
        self._closed: dict[int, Map] = {}
        self._began_at_origin = self._was_apart = False
        self._left_at = np.zeros(2)
        """Where the vehicle last was in the earlier map, in metres in its level axes."""

    @property
    def builder(self) -> MapBuilder:
        """The map that the vehicle is believed to be in."""
        check = self._check
        return check.alone if check and not check.is_same_frame else self._builder

    def maps(self) -> dict[int, Map]:
        """Return them by number. The vehicle is in the last."""
        maps, builder = dict(self._closed), self.builder
        if self._check and builder is not self._builder:
            maps[self._builder.number] = self._check.earlier
        return maps | {builder.number: builder.map()}

    def next_number(self) -> int:
        return next(self._numbers)

    def add(self, seen: Observation, min_sightings: int) -> Outcome | None:
        """Return what the frame has seen and missed, unless it went into two maps."""
        if not (check := self._check):
            return self._builder.add(seen, min_sightings)
        check.add(seen, min_sightings)
        if self._was_apart == check.is_same_frame:
            self._was_apart = not check.is_same_frame
            self._say(self._builder.frame)
        if check.is_over:
            self._end_check()
        return None

    @property
    def is_checking(self) -> bool:
        """Whether landmarks have yet to decide which of two maps the vehicle is in."""
        return self._check is not None

    def move(self, matrix: Array) -> None:
        """Move the map within its frame by a 4x4 matrix."""
        self._builder = self._builder.moved(matrix, self._builder.frame, self._builder.up)

    def enter(self, frame: str, up: Up, place: Array) -> None:
        """Take a pose that follows from no earlier one, such as the first of a run."""
        builder = self._builder
        is_alike = frame == builder.frame and level.angle(up, builder.up) < level.STEEPEST_ROAD
        if is_alike and not builder.map().is_empty:
            here, there = (
                (builder.level[:2, :3] @ place),
                builder.path[-1] if builder.path else (0, 0),
            )
            has_gone_on = math.hypot(*here) > max(math.dist(here, there), _AT_ORIGIN)
            self._take(builder)
            self._begin_check(np.array(there), has_gone_on or frame in LASTING_FRAMES)
            return
        if not builder.map().is_empty:
            self._closed[builder.number], builder.number = builder.map(), next(self._numbers)
            _log.warning(
                "the earlier map in '%s' is kept as it is, and a new one is begun, since the poses "
                "in '%s' have other axes",
                builder.frame,
                frame,
            )
        self._take(MapBuilder(Map(frame, up=up), builder.number))
        self._began_at_origin = math.hypot(*place) < FAR

    def jump(self, jump: Jump | None, frame: str, up: Up, before: Array, place: Array) -> None:
        """Handle a jump of the pose from `before` to `place`, or a change of its frame."""
        correction, metres = (
            np.eye(4) if jump is None else jump.correction,
            math.dist(before, place),
        )
        builder, check = self.builder, self._check
        # A localiser reports the origin until it has found its position.
        was_lost = len(builder.path) <= 1 and math.hypot(*before) < _AT_ORIGIN
        is_reset = math.hypot(*place) < _AT_ORIGIN and metres > _MIN_RESTART
        # A pause before the vehicle sets off is no second start, and must not end the check.
        is_waiting = (
            check is not None
            and math.hypot(*place) < _AT_ORIGIN
            and all(math.hypot(x, y) < _AT_ORIGIN for x, y in check.alone.path)
        )
        if check and not is_reset and self._returns(check, correction, before, place):
            self._builder, self._check = MapBuilder(check.earlier, self._builder.number), None
            self.enter(frame, up, place)
        elif not check and (
            (was_lost and metres > FAR and self._began_at_origin)
            or (frame != builder.frame and len(builder.path) <= 1 and correction is not None)
        ):
            # The vehicle has not moved yet, so starting the map afresh loses nothing.
            self._builder = MapBuilder(Map(frame), builder.number)
            self.enter(frame, up, place)
        elif frame != builder.frame:
            self._end_check()
            if correction is None:
                self.enter(frame, up, place)
            else:
                self._take(self._builder.moved(correction, frame, up))
        elif correction is None and math.hypot(*place) < max(metres, _AT_ORIGIN) and not is_waiting:
            self._end_check()
            is_likely = frame in LASTING_FRAMES or metres < _WITHIN_SIGHT
            self._begin_check(builder.level[:2, :3] @ before, is_likely)
        elif is_reset:
            self.restart(before)
        elif correction is not None and metres > _ANOTHER_DATUM and self._began_at_origin:
            self._take(builder.moved(correction, frame, up))
        else:
            if correction is not None:
                correction = builder.level @ correction @ inverse(builder.level)
            for own in (check.joined, check.alone) if check else (builder,):
                own.landmarks.jump(correction)

    def restart(self, before: Array) -> None:
        """Handle odometry that has restarted at its origin, wherever the vehicle is now."""
        self._end_check()
        self._begin_check(self._builder.level[:2, :3] @ before, False)

    def _returns(
        self, check: OriginCheck, correction: Array | None, before: Array, place: Array
    ) -> bool:
        """Say whether a localiser that was lost has found its position in the earlier map.

        What was mapped meanwhile is kept as a map of its own, unless the pose never left the
        origin.
        """
        metres, here = math.dist(before, place), self._builder.level[:2, :3] @ place
        if metres < _MIN_RESTART or (correction is None and metres < FAR):
            return False
        if len(check.alone.path) <= 1 and math.hypot(*before) < _AT_ORIGIN:
            return True
        if check.is_same_frame or math.dist(here, self._left_at) > min(math.hypot(*here), metres):
            return False
        self._closed[check.alone.number] = check.alone.map()
        return True

    def _take(self, builder: MapBuilder) -> None:
        self._builder = builder
        if builder.up != level.Z_UP:
            _log.info(
                "the frame '%s' %s; map.json stays in it, and the plan, the grid and the GeoJSON "
                "are level",
                builder.frame,
                level.describe(builder.up),
            )

    def _begin_check(self, left_at: Array, is_presumed: bool) -> None:
        self._builder.landmarks.jump(None)
        self._check = OriginCheck(self._builder, next(self._numbers), is_presumed)
        self._left_at, self._began_at_origin, self._was_apart = left_at, False, False

    def _end_check(self) -> None:
        if self._check and not self._check.is_same_frame:
            self._closed[self._builder.number] = self._check.earlier
            self._builder = self._check.alone
        self._check = None

    def _say(self, frame: str) -> None:
        if self._was_apart:
            _log.warning(
                "'%s' seems to have started again elsewhere, so the earlier map is kept as it is "
                "and a new one is begun; they are joined if its landmarks are seen in their places",
                frame,
            )
        else:
            _log.info(
                "the earlier map's landmarks are in their places in '%s', so it goes on", frame
            )
