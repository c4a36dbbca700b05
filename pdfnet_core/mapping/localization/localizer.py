"""Finds a drive's place in a saved map, follows it, and finds it again when it is lost."""

import logging
import math
from collections import deque
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.detection.detection import Detection
from pdfnet_core.frame import Frame
from pdfnet_core.geometry.earth import EQUATOR_RADIUS, Fix
from pdfnet_core.geometry.header import Header
from pdfnet_core.geometry.jumps import JumpDetector
from pdfnet_core.geometry.rigid import rigid
from pdfnet_core.mapping.level import Up, find_up, levelling, rotation_to
from pdfnet_core.mapping.localization.pattern import Pattern
from pdfnet_core.mapping.localization.reference import Reference
from pdfnet_core.mapping.localization.search import TOO_FEW, Match, Region, Search
from pdfnet_core.mapping.localization.track import Correction, Track
from pdfnet_core.mapping.localization.view import View
from pdfnet_core.mapping.map import Map

_log = logging.getLogger(__name__)
# In metres: how wrong a fix or an initial pose may be, and the odometry or the last known place.
_TOLD_RADIUS, _GUESSED_RADIUS = 50.0, 1000.0
_ELSEWHERE = 2000.0
_SEARCH_METRES, _LANDMARKS_A_FRAME = 1.0, 2000
# Frames that wait for their place are kept whole for the map, and then only for the trajectory.
_WHOLE_FRAMES, _WAITING_FRAMES = 50, 10_000
_UNCONFIRMED_FRAMES = 2


@dataclass(eq=False)
class Visit:
    """A frame on its way to a pose in the map."""

    header: Header
    pose: Array
    """From the camera's optical frame to the odometry's."""
    view: View
    is_blind: bool
    frame: Frame | None
    to_map: Array | None = None
    """From the odometry's frame to the map's."""
    is_sure: bool = False
    matched: dict[Detection, int] = field(default_factory=dict)
    """The index of each detection's landmark in the map, if it has one."""
    track_number: int = 0
    """It rises each time that the place is found anew."""


class Localizer:
    def __init__(self, content: Map, drivable: tuple[str, ...]) -> None:
        self._drivable, self._from_level = drivable, _upright(content.up)
        self._reference = Reference(content.landmarks, self._from_level.T)
        self._fixes = np.reshape(content.fixes, (-1, 4))
        self._from_fixes = self._from_level.T @ levelling(content.up).T
        self._jumps, self._world, self._level = JumpDetector(), "", np.eye(4)
        self._guess = np.eye(4)
        """From the odometry's level axes to the map's, as last known."""
        self._initial: Array | None = None
        self._told: tuple[complex, complex] | None = None
        """An initial pose's place in the map's level axes, and in the odometry's."""
        self._track_number = 0
        self._waiting: deque[Visit] = deque(maxlen=_WAITING_FRAMES)
        self.state: Literal["unsure", "sure", "lost"] = "unsure"
        self._restart()

    def _restart(self) -> None:
        self._track: Track | None = None
        self._pattern, self._frames_to_wait, self.reason = Pattern(), 0, TOO_FEW
        self._searched: tuple[complex, int] | None = None
        """The place and the size of the pattern at the last search."""

    def start_at(self, position: Array) -> None:
        """Search anew, first around this position of the vehicle, in metres in the map's frame."""
        self._initial, self._track = self._from_level[:3, :3].T @ position, None
        self._searched, self.state = None, "unsure"

    def add(self, frame: Frame) -> list[Visit]:
        """Fill in the frame's `to_map` or `unlocalized`, and return the visits now settled.

        Those are earlier frames whose poses this one confirms, in order.
        """
        assert frame.pose is not None
        settled: list[Visit] = []
        if self._jumps.see(frame.header.stamp_ns, frame.pose) or frame.world != self._world:
            settled = self.flush()
            self._lose("the odometry has jumped")
            self._waiting.clear()
            self._world, self._level = frame.world, _upright(find_up(frame, self._drivable)).T
        view = View.of(frame, self._level)
        visit = Visit(frame.header, frame.pose, view, bool(frame.blind), frame)
        self._wait(visit)
        if not (self._track or frame.blind):
            self._search(frame, view)
        if track := self._track:
            self._follow(track, visit, frame)
            if track.is_confirmed:
                settled += self._settle(len(self._waiting) - _UNCONFIRMED_FRAMES)
            elif track.is_lost:
                self._lose("the landmarks in view are no longer the map's")
                # The frames in doubt give the new search a start.
                for own in list(self._waiting)[_UNCONFIRMED_FRAMES:][-_WHOLE_FRAMES:]:
                    self._pattern.add(own.view)
        if frame.to_map is None:
            frame.unlocalized = f"{self.state}: {frame.blind or self.reason}"
        return settled

    def flush(self) -> list[Visit]:
        """Return the last visits too, unless they are in doubt, since no more frames follow."""
        if not self._track or self._track.is_in_doubt:
            return []
        return self._settle(
            max((n for n, v in enumerate(self._waiting, 1) if v.is_sure), default=0)
        )

    def _lose(self, why: str) -> None:
        if self._track:
            _log.warning("the place in the map is lost, since %s; searching again", why)
            self.state = "lost"
        self._restart()

    def _wait(self, visit: Visit) -> None:
        self._waiting.append(visit)
        if len(self._waiting) > _WHOLE_FRAMES:
            old = self._waiting[-_WHOLE_FRAMES - 1]
            bare = [
                replace(b, detection=replace(b.detection, mask=None)) for b in old.view.bearings
            ]
            old.frame, old.view = None, replace(old.view, bearings=bare)

    def _follow(self, track: Track, visit: Visit, frame: Frame) -> None:
        correction = self._place(track, visit)
        self.state = "sure" if track.is_sure else "unsure"
        self.reason = "too few of the landmarks in view are the map's"
        if correction and track.is_sure:
            axes = np.kron(np.eye(2), self._from_level[:3, :3])[:, [0, 1, 5]]
            frame.to_map, frame.pose_covariance = (
                visit.to_map,
                axes @ correction.covariance @ axes.T,
            )
            self._guess, self._told = correction.matrix, None

    def _settle(self, count: int) -> list[Visit]:
        visits = [self._waiting.popleft() for _ in range(count)]
        for visit in visits:
            visit.track_number = self._track_number
        return [own for own in visits if own.to_map is not None]

    def _search(self, frame: Frame, view: View) -> None:
        self._pattern.add(view)
        points, self._frames_to_wait = self._pattern.points(), self._frames_to_wait - 1
        last, size = self._searched or (view.place, -1)
        is_news = len(points) != size or abs(view.place - last) > _SEARCH_METRES
        if not is_news or self._frames_to_wait > 0 or not (near := self._region(frame, view)):
            return
        self._searched = view.place, len(points)
        search, places = Search(self._reference, points, view.place), self._reference.places
        found = search.find(near)
        if isinstance(found, str) and found != TOO_FEW:
            if (abs(places - near.center) > near.radius).any():
                found = search.find(Region(near.center, math.inf))
            self._frames_to_wait = len(places) // _LANDMARKS_A_FRAME
        if isinstance(found, str):
            self.reason = found
        else:
            _log.info("the place in the map is found, at frame %s", frame.name or frame.header[0])
            self._look_back(found, view)
            self._track_number += 1
            self._track, self._pattern = Track(self._reference, found, view), Pattern()

    def _region(self, frame: Frame, view: View) -> Region | None:
        """Return where to search first, or None if the fixes rule the whole map out."""
        if self._initial is not None:
            self._told, self._initial = (complex(*self._initial[:2]), view.place), None
        if self._told:
            # The heading is left to the landmarks, so the circle grows with the distance driven.
            return Region(self._told[0], _TOLD_RADIUS + abs(view.place - self._told[1]))
        if frame.fix and len(self._fixes):
            place, metres = self._nearest_fix(frame.fix[0])
            self.reason = f"the satellite fix is {metres / 1000:.0f} km from the map"
            return Region(place, _TOLD_RADIUS + metres) if metres < _ELSEWHERE else None
        x, y = self._guess[:2] @ [view.place.real, view.place.imag, view.height, 1]
        return Region(complex(x, y), _GUESSED_RADIUS)

    def _nearest_fix(self, fix: Fix) -> tuple[complex, float]:
        """Return the place of the map's fix that is nearest to this one, and the metres to it."""
        north, east = (self._fixes[:, 2:] - (fix.latitude, fix.longitude)).T
        east = ((east + 180) % 360 - 180) * math.cos(math.radians(fix.latitude))
        metres = EQUATOR_RADIUS * np.radians(np.hypot(north, east))
        x, y = self._from_fixes[:2, :2] @ self._fixes[metres.argmin(), :2]
        return complex(x, y), float(metres.min())

    def _look_back(self, match: Match, view: View) -> None:
        """Give the waiting frames their poses, by following the place backwards while it holds."""
        track, visits = Track(self._reference, match, view, -1), list(reversed(self._waiting))
        kept = 1
        for count, visit in enumerate(visits, 1):
            self._place(track, visit)
            if track.is_lost:
                break
            if track.is_confirmed:
                kept = count - _UNCONFIRMED_FRAMES
        else:
            kept = max((n for n, own in enumerate(visits, 1) if own.is_sure), default=1)
        self._waiting = deque(reversed(visits[:kept]), _WAITING_FRAMES)

    def _place(self, track: Track, visit: Visit) -> Correction | None:
        correction = track.follow(visit.view, visit.is_blind)
        visit.to_map = self._from_level @ correction.matrix @ self._level if correction else None
        visit.is_sure, visit.matched = track.is_sure, correction.matched if correction else {}
        return correction


def _upright(up: Up) -> Array:
    """Return the rotation from level axes to a frame. Unlike `levelling`, it never mirrors."""
    return rigid(rotation_to(up), np.zeros(3))
