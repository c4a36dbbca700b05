"""Leaving out a position that disagrees with its id's earlier ones."""

import math
from collections.abc import Sequence
from statistics import median

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.detection.objects import category_of
from pdfnet_core.errors import PdfnetError
from pdfnet_core.frame import Placement
from pdfnet_core.geometry.header import Header
from pdfnet_core.geometry.jumps import JumpDetector
from pdfnet_core.locating.scene import Scene

_TOLERANCE = 0.49
_POSITIONS_KEPT, _IDS_KEPT = 64, 512


class OutlierGate:
    """Gates the positions of poles, signs and lights. Other classes may move, and always pass."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._jumps, self._world = scene, JumpDetector(), ""
        self._level = np.arange(2)
        self._positions: dict[str, list[tuple[float, float]]] = {}

    def __call__(self, placements: Sequence[Placement], header: Header) -> Sequence[Placement]:
        """Return those that agree with their ids' earlier ones; without a pose, all of them."""
        if not (world := self._scene.fixed_frame(header.frame_id)):
            return placements
        try:
            pose = self._scene.to_frame(world, header)
        except PdfnetError:
            return placements
        if self._jumps.see(header.stamp_ns, pose) or world != self._world:
            self._positions, self._world = {}, world
            # Height is left out: it changes with the part of a pole that the lidar reaches.
            self._level = np.delete(np.arange(3), abs(pose[:3, 1]).argmax())
        agreeing = [own for own in placements if self._agrees(own, pose[self._level])]
        for old in list(self._positions)[:-_IDS_KEPT]:
            del self._positions[old]
        return agreeing

    def _agrees(self, placement: Placement, on_ground: Array) -> bool:
        """Say whether the id's positions, with this one, are all near their median."""
        found = placement.detection
        if not found.id or category_of(found.name) == "other":
            return True
        x, y = (on_ground @ (*placement.position, 1)).tolist()
        self._positions[found.id] = earlier = self._positions.pop(found.id, [])
        positions = [*earlier, (x, y)]
        middle = [median(axis) for axis in zip(*positions, strict=True)]
        # The median of two is half-way between them, so the full tolerance is too lax.
        tolerance = _TOLERANCE / 2 if len(earlier) == 1 else _TOLERANCE
        if any(math.dist(position, middle) > tolerance for position in positions):
            return False
        if len(earlier) < _POSITIONS_KEPT:
            earlier.append((x, y))
        return True
