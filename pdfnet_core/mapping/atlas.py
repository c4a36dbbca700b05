"""The maps of a run. It has one, until its poses start again somewhere else."""

import itertools
import logging
import math

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.geometry.jumps import Jump
from pdfnet_core.geometry.rigid import inverse
from pdfnet_core.mapping import level
from pdfnet_core.mapping.draft import Draft, Observation
from pdfnet_core.mapping.level import Up
from pdfnet_core.mapping.map import Map
from pdfnet_core.mapping.trial import Trial

_log = logging.getLogger(__name__)
FAR = 100.0
"""Metres of a jump that no localiser's correction comes to."""
_ANOTHER_DATUM = 1000.0
# Odometry that starts again puts the vehicle at 0, and so the camera this near to it.
_AT_ORIGIN = 3.0
_LEAST_RESTART = 2.0
# This far, a vehicle may well have driven back during a pause.
_WITHIN_SIGHT = 25.0
_LASTING_FRAMES = ("map", "world", "utm", "earth")


class Atlas:
    def __init__(self, start: Map, first_number: int = 0) -> None:
        self._numbers = itertools.count(first_number)
        self._draft = Draft(start, next(self._numbers))
        self._trial: Trial | None = None
        self._closed: dict[int, Map] = {}
        self._began_at_origin = self._was_apart = False
        self._left_at = np.zeros(2)
        """Where the earlier map of a trial was left, in its level axes."""

    @property
    def draft(self) -> Draft:
        """The map that the vehicle is believed to be in."""
        trial = self._trial
        return trial.alone if trial and not trial.is_same_frame else self._draft

    def maps(self) -> dict[int, Map]:
        """Return them by number. The vehicle is in the last."""
        maps, draft = dict(self._closed), self.draft
        if self._trial and draft is not self._draft:
            maps[self._draft.number] = self._trial.earlier
        return maps | {draft.number: draft.map()}

    def next_number(self) -> int:
        return next(self._numbers)

    def add(self, seen: Observation, min_sightings: int) -> None:
        if not (trial := self._trial):
            self._draft.add(seen, min_sightings)
            return
        trial.add(seen, min_sightings)
        if self._was_apart == trial.is_same_frame:
            self._was_apart = not trial.is_same_frame
            self._say(self._draft.frame)
        if trial.is_over:
            self._end_trial()

    def enter(self, frame: str, up: Up, place: Array) -> None:
        """Take the first pose, of which nothing says how the vehicle got there."""
        draft = self._draft
        is_alike = frame == draft.frame and level.angle(up, draft.up) < level.STEEPEST_ROAD
        if is_alike and not draft.map().is_empty:
            here, there = (draft.level[:2, :3] @ place), draft.path[-1] if draft.path else (0, 0)
            has_gone_on = math.hypot(*here) > max(math.dist(here, there), _AT_ORIGIN)
            self._take(draft)
            self._begin_trial(np.array(there), has_gone_on or frame in _LASTING_FRAMES)
            return
        if not draft.map().is_empty:
            self._closed[draft.number], draft.number = draft.map(), next(self._numbers)
            _log.warning(
                "the earlier map in '%s' is kept as it is, and a new one is begun, since the poses "
                "in '%s' have other axes",
                draft.frame,
                frame,
            )
        self._take(Draft(Map(frame, up=up), draft.number))
        self._began_at_origin = math.hypot(*place) < FAR

    def jump(self, jump: Jump | None, frame: str, up: Up, before: Array, place: Array) -> None:
        """Follow the vehicle to a place that it has not driven to, or into another frame."""
        correction, metres = (
            np.eye(4) if jump is None else jump.correction,
            math.dist(before, place),
        )
        draft, trial = self.draft, self._trial
        # A localiser says 0, 0 until it knows better.
        was_lost = len(draft.path) <= 1 and math.hypot(*before) < _AT_ORIGIN
        is_reset = math.hypot(*place) < _AT_ORIGIN and metres > _LEAST_RESTART
        # A pause before the vehicle sets off is no second start, and must not end the trial.
        is_waiting = (
            trial is not None
            and math.hypot(*place) < _AT_ORIGIN
            and all(math.hypot(x, y) < _AT_ORIGIN for x, y in trial.alone.path)
        )
        if trial and not is_reset and self._returns(trial, correction, before, place):
            self._draft, self._trial = Draft(trial.earlier, self._draft.number), None
            self.enter(frame, up, place)
        elif not trial and (
            (was_lost and metres > FAR and self._began_at_origin)
            or (frame != draft.frame and len(draft.path) <= 1 and correction is not None)
        ):
            # All that it has seen is still in view.
            self._draft = Draft(Map(frame), draft.number)
            self.enter(frame, up, place)
        elif frame != draft.frame:
            self._end_trial()
            if correction is None:
                self.enter(frame, up, place)
            else:
                self._take(self._draft.moved(correction, frame, up))
        elif correction is None and math.hypot(*place) < max(metres, _AT_ORIGIN) and not is_waiting:
            self._end_trial()
            is_likely = frame in _LASTING_FRAMES or metres < _WITHIN_SIGHT
            self._begin_trial(draft.level[:2, :3] @ before, is_likely)
        elif is_reset:
            self.restart(before)
        elif correction is not None and metres > _ANOTHER_DATUM and self._began_at_origin:
            self._take(draft.moved(correction, frame, up))
        else:
            if correction is not None:
                correction = draft.level @ correction @ inverse(draft.level)
            for own in (trial.joined, trial.alone) if trial else (draft,):
                own.landmarks.jump(correction)

    def restart(self, before: Array) -> None:
        """Take it that the poses have started again at 0, wherever the vehicle is now."""
        self._end_trial()
        self._begin_trial(self._draft.level[:2, :3] @ before, False)

    def _returns(self, trial: Trial, correction: Array | None, before: Array, place: Array) -> bool:
        """Say whether a localiser that was lost has found its place in the earlier map.

        What was mapped meanwhile is kept as a map of its own, unless the pose never left 0.
        """
        metres, here = math.dist(before, place), self._draft.level[:2, :3] @ place
        if metres < _LEAST_RESTART or (correction is None and metres < FAR):
            return False
        if len(trial.alone.path) <= 1 and math.hypot(*before) < _AT_ORIGIN:
            return True
        if trial.is_same_frame or math.dist(here, self._left_at) > min(math.hypot(*here), metres):
            return False
        self._closed[trial.alone.number] = trial.alone.map()
        return True

    def _take(self, draft: Draft) -> None:
        self._draft = draft
        if draft.up != level.Z_UP:
            _log.info(
                "the frame '%s' %s; map.json stays in it, and the plan, the grid and the GeoJSON "
                "are level",
                draft.frame,
                level.describe(draft.up),
            )

    def _begin_trial(self, left_at: Array, is_presumed: bool) -> None:
        self._draft.landmarks.jump(None)
        self._trial = Trial(self._draft, next(self._numbers), is_presumed)
        self._left_at, self._began_at_origin, self._was_apart = left_at, False, False

    def _end_trial(self) -> None:
        if self._trial and not self._trial.is_same_frame:
            self._closed[self._draft.number] = self._trial.earlier
            self._draft = self._trial.alone
        self._trial = None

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
