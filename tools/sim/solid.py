"""The shapes that a street is built of. Axes are x right, y down and z ahead, in metres."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pdfnet_core.arrays import Array

GROUND = 1.65
"""The ground's y, which is the camera's height."""
SKY, EARTH = -2, -1
"""What a ray that hits no solid has in place of a solid's index."""


@dataclass(frozen=True)
class Solid:
    """A box, or the ellipsoid inside it."""

    kind: str
    center: Array
    half: Array
    color: Array
    round: bool = False

    @cached_property
    def corners(self) -> Array:
        corners: Array = (
            self.center + np.array(list(itertools.product((-1, 1), repeat=3))) * self.half
        )
        return corners

    def distance(self, origin: Array, rays: Array) -> Array:
        """Return how far along each ray the solid is, or infinity."""
        start = ((origin - self.center) / self.half).astype(np.float32)
        steps = [rays[axis] / np.float32(self.half[axis]) for axis in range(3)]
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.round:
                a = sum(step * step for step in steps)
                b = sum(step * at for step, at in zip(steps, start, strict=True))
                near = far = (-b - np.sqrt(b * b - a * (start @ start - 1))) / a
            else:
                walls = [((-1 - p) / s, (1 - p) / s) for p, s in zip(start, steps, strict=True)]
                near = np.max([np.minimum(*pair) for pair in walls], axis=0)
                far = np.min([np.maximum(*pair) for pair in walls], axis=0)
        return np.where((near <= far) & (near > 0), near, np.inf)
