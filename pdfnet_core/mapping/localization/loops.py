"""Loop closure: recognising a street that this drive has mapped, and taking out the drift since.

The map is bent along the path so that the two visits meet. From then on the odometry is corrected
against the first visit's landmarks, for as long as they are in view.
"""

import logging
import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.frame import Frame
from pdfnet_core.geometry.rigid import from_euler, rigid
from pdfnet_core.mapping.builder import MapBuilder, Observation
from pdfnet_core.mapping.grid import Grid, Key
from pdfnet_core.mapping.landmark import Candidate
from pdfnet_core.mapping.localization.pattern import Pattern
from pdfnet_core.mapping.localization.view import View

if TYPE_CHECKING:
    from pdfnet_core.mapping.localization.reference import Reference
    from pdfnet_core.mapping.localization.search import Match
    from pdfnet_core.mapping.localization.track import Track

_log = logging.getLogger(__name__)
_STEP = 2.0
"""The metres between nodes, which are the places along the path that the map hangs on."""
# In nodes: the shortest loop, how often an old street is looked for, and a visit's longest gap.
_SHORTEST_LOOP, _LOOK_EVERY, _SAME_VISIT = 40, 5, 20
# The drift that is believed: in metres, and in radians, each at once and for a metre driven.
_DRIFT, _DRIFT_SHARE, _MOST_DRIFT, _TURN, _TURN_RATE = 5.0, 0.08, 200.0, 0.05, 5e-4
_APPROACH, _TWINS_WITHIN = 25.0, 0.8
_BLUR = 0.05
"""The metres by which the odometry has drifted while an old landmark was in view."""


class LoopCloser:
    """Lengths are in metres in the map's level axes. `trajectory` holds poses by their stamps."""

    def __init__(self, builder: MapBuilder, trajectory: dict[int, Array]) -> None:
        self.builder, self._trajectory = builder, trajectory
        self.correction: Array | None = None
        """From the odometry's level axes to the map's, once a loop has been closed."""
        self._nodes: list[complex] = []
        self._anchored = 0
        """The last node whose place the old landmarks have confirmed. No earlier one is moved."""
        self._node_of: dict[Hashable, int] = {}
        """Of each place of the path, fix and stamp since then."""
        self._landmarks: dict[Candidate, int] = {}
        self._tiles = {key: (-_SAME_VISIT, own) for key, own in builder.grid.tiles.items()}
        """Each tile as its first visit has left it, with that visit's last node."""
        self._radius = 0.0
        """How far the vehicle may have drifted, if an old street is that near, and otherwise 0."""
        self._reference: Reference | None = None
        self.interrupt()

    def interrupt(self) -> None:
        """Forget what is in view, since frames are missing."""
        self._track: Track | None = None
        self._pattern = Pattern()

    def corrected(self, frame: Frame) -> Frame:
        """Return the frame with its poses in the map, after closing a loop if it shows one."""
        assert frame.pose is not None
        level = self.builder.level
        pose = level @ frame.pose
        place = complex(*(pose if self.correction is None else self.correction @ pose)[:2, 3])
        if is_new_node := not self._nodes or abs(place - self._nodes[-1]) > _STEP:
            self._nodes.append(place)
            if len(self._nodes) % _LOOK_EVERY == 0 and not self._track:
                self._look_around()
        if self._radius and not (self._track or frame.blind):
            self._pattern.add(view := View.of(frame, level))
            if is_new_node:
                self._search(view)
        if track := self._track:
            found = track.follow(View.of(frame, level), bool(frame.blind))
            if found and track.is_sure:
                self.correction, self._anchored = found.matrix, len(self._nodes) - 1
                self._node_of.clear()
            elif track.is_lost:
                self.interrupt()
        return frame if self.correction is None else frame.moved(level.T @ self.correction @ level)

    def note(self, seen: Observation, candidates: Sequence[Candidate]) -> None:
        """Remember where on the path the frame's additions to the map were made."""
        node, grid = len(self._nodes) - 1, self.builder.grid
        for key in (seen.place, seen.fix, seen.stamp_ns if self._trajectory else None):
            self._node_of.setdefault(key, node)
        for own in candidates:
            if own.id and node - self._landmarks.get(own, node) < _SAME_VISIT:
                self._landmarks[own] = node
        if self._track:
            recent = [own for own in candidates if self._landmarks.get(own, node) == node]
            self.builder.landmarks.merge_twins(recent, _TWINS_WITHIN)
        for key in grid.changed:
            if self._track or node - self._tiles.get(key, (node,))[0] < _SAME_VISIT:
                self._tiles[key] = node, grid.tiles[key]

    def _look_around(self) -> None:
        old = np.array(self._nodes[:-_SHORTEST_LOOP], complex)
        driven = _STEP * (len(self._nodes) - np.maximum(np.arange(len(old)), self._anchored))
        radii = np.minimum(_DRIFT + _DRIFT_SHARE * driven, _MOST_DRIFT)
        self._radius = radii[abs(old - self._nodes[-1]) < radii + _APPROACH].max(initial=0)
        self._reference = None
        if not self._radius:
            self._pattern = Pattern()

    def _old_landmarks(self) -> "Reference":
        from pdfnet_core.mapping.localization.reference import Reference

        last, visits = len(self._nodes) - _SHORTEST_LOOP, self._landmarks
        old = (own for own in self.builder.landmarks if own.id and visits.get(own, last) < last)
        levelled = (replace(own).landmark(None) for own in old)
        return Reference([replace(own, sigma=own.sigma + _BLUR) for own in levelled], np.eye(4))

    def _search(self, view: View) -> None:
        from pdfnet_core.mapping.localization.search import Region, Search
        from pdfnet_core.mapping.localization.track import Track

        self._reference = self._reference or self._old_landmarks()
        search = Search(self._reference, self._pattern.points(), view.place)
        match = search.find(Region(self._nodes[-1], self._radius))
        if not isinstance(match, str) and self._close(match):
            self._track = Track(self._old_landmarks(), match, view)

    def _close(self, match: "Match") -> bool:
        """Bend the map so that the last node lands on the match, unless that is too much drift."""
        nodes, known = np.array(self._nodes), self.correction
        first = max(int(abs(nodes[:-_SHORTEST_LOOP] - match.place).argmin()), self._anchored)
        known = np.eye(4) if known is None else known
        turn = math.remainder(match.turn - math.atan2(known[1, 0], known[0, 0]), math.tau)
        if abs(turn) > _TURN + _TURN_RATE * _STEP * (len(nodes) - first):
            return False
        _log.info("a loop is closed, with %.1f m of drift", abs(match.place - nodes[-1]))
        shares = ((np.arange(len(nodes)) - first) / max(len(nodes) - 1 - first, 1)).clip(0)
        turns = np.exp(1j * turn * shares)
        bent = nodes[0] + (np.diff(nodes, prepend=nodes[0]) * turns).cumsum()
        bent += shares * (match.place - bent[-1])
        shifts, rises = bent - turns * nodes, shares * (match.rise - known[2, 3])
        matrices = [
            rigid(from_euler(0, 0, turn * share), np.array([shift.real, shift.imag, rise]))
            for share, shift, rise in zip(shares, shifts, rises, strict=True)
        ]
        self._bend(matrices, first)
        self.correction, self._nodes = matrices[-1] @ known, bent.tolist()
        self._anchored, self._node_of = len(nodes) - 1, {}
        return True

    def _bend(self, matrices: list[Array], first: int) -> None:
        """Move each part of the map by its node's matrix. Those up to `first` stay."""
        builder, level, last = self.builder, self.builder.level, len(matrices) - 1
        moves: dict[Key, Array] = {
            key: matrices[node] for key, (node, _) in self._tiles.items() if node > first
        }
        # A tile that both visits have marked cannot be taken apart, so it keeps the first's marks.
        grid = Grid({key: own for key, (_, own) in self._tiles.items()}).bent(moves)
        self._tiles = {key: (-_SAME_VISIT, own) for key, own in grid.tiles.items()}
        for stamp in self._trajectory.keys() & self._node_of.keys():
            matrix = level.T @ matrices[self._node_of[stamp]] @ level
            self._trajectory[stamp] = matrix @ self._trajectory[stamp]
        nodes = {own: self._landmarks.get(own, 0 if own.id else last) for own in builder.landmarks}
        builder.landmarks.bend({own: matrices[n] for own, n in nodes.items() if n > first})
        builder.landmarks.merge_twins(
            [own for own, node in nodes.items() if node > last - _SHORTEST_LOOP], _TWINS_WITHIN
        )
        builder.bend(grid, lambda key: matrices[self._node_of.get(key, 0)])
        self._landmarks = {own: node for own, node in nodes.items() if own.id}
