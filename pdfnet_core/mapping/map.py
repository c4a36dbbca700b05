"""A map as it is at one moment, and as it is saved."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.mapping.grid import Grid
from pdfnet_core.mapping.landmark import Landmark
from pdfnet_core.mapping.level import Z_UP, Up, levelling


def new_map_id(*first_facts: object) -> str:
    """Return an id from the first things known of a map, so that a run can be repeated exactly."""
    return hashlib.sha256(ascii(first_facts).encode()).hexdigest()[:16]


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
    rejected: Sequence[Landmark] = ()
    """What a reviewer has struck out. It is kept so that later drives do not map it again."""
    id: str = field(default="", compare=False)
    """Tells it from other maps. It lasts through saves, reviews and later drives."""
    next_id: int = field(default=1, compare=False)
    """Every lower number has been a landmark's id, and is not given out again."""
    reviews: int = field(default=0, compare=False)
    """How many reviews have changed it."""
    user_keys: Mapping[str, Any] = field(default_factory=dict)
    """The keys that a user has added at the top of map.json."""

    @property
    def is_empty(self) -> bool:
        return not (self.landmarks or self.rejected or self.path or self.grid.tiles)

    def landmark_places(self) -> Array:
        """Return each landmark's x and y in the level axes."""
        positions = np.reshape([own.position for own in self.landmarks], (-1, 3))
        return np.asarray(positions @ levelling(self.up)[:2, :3].T)
