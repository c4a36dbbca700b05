"""A map as it is at one moment, and as it is saved."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.mapping.grid import Grid
from pdfnet_core.mapping.landmark import Landmark
from pdfnet_core.mapping.level import Z_UP, Up, levelling


@dataclass(frozen=True)
class Changes:
    """What a later drive has found of an earlier map's landmarks."""

    new: Sequence[Landmark] = ()
    gone: Sequence[Landmark] = ()
    """Their places were in plain view, and empty. They are no longer in the map."""
    confirmed: Sequence[Landmark] = ()
    not_passed: Sequence[Landmark] = ()


@dataclass(frozen=True)
class Map:
    """Landmarks are in `frame`, and the rest is in its level axes. Lengths are in metres."""

    frame: str
    landmarks: Sequence[Landmark] = ()
    path: Sequence[tuple[float, float]] = ()
    """The x and y of places where the camera has been, each listed once."""
    fixes: Sequence[tuple[float, float, float, float]] = ()
    """Satellite fixes: x and y, then latitude and longitude in degrees."""
    grid: Grid = field(default_factory=Grid, compare=False)
    up: Up = Z_UP
    changes: Changes | None = field(default=None, compare=False)
    """Since the map that this drive was localised in, if there was one."""

    @property
    def is_empty(self) -> bool:
        return not (self.landmarks or self.path or self.grid.tiles)

    def landmark_places(self) -> Array:
        """Return each landmark's x and y in the level axes."""
        positions = np.reshape([own.position for own in self.landmarks], (-1, 3))
        return np.asarray(positions @ levelling(self.up)[:2, :3].T)
