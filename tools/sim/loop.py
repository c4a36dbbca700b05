"""A street that is bent into a loop: two straights and two half circles, driven clockwise.

Solids keep the straight street's coordinates, in which z is the distance along the centre line.
The world's axes are the street's at the start: x right, y down, z ahead, in metres.
"""

import math
from collections.abc import Callable

import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.geometry.rigid import from_euler, inverse, move, rigid
from tools.sim.solid import Solid
from tools.sim.street import Street, camera_rays, cast_on_ground, image_window, lidar_rays

_STRAIGHT_SHARE, _SIGHT = 0.3, 110.0
_Window = Callable[[Array], tuple[slice, slice] | None]


class Loop(Street):
    def __init__(self, seed: int, length: float, is_even: bool = False) -> None:
        super().__init__(seed, length, is_even)
        # The hedge that closes a straight street's far end would stand on the road.
        self.solids = [own for own in self.solids if own.center[2] < length]
        self._straight = _STRAIGHT_SHARE * length
        self._radius = (length / 2 - self._straight) / math.pi

    def pose(self, ahead: float, aside: float = 0) -> Array:
        """Return the camera's pose in the world after `ahead` metres, `aside` to the right."""
        half, along = divmod(ahead % self.length, self.length / 2)
        turn = max(along - self._straight, 0) / self._radius
        x = -(self._radius - aside) * math.cos(turn)
        z = min(along, self._straight) - self._straight / 2
        z += (self._radius - aside) * math.sin(turn)
        x, z = (-x, -z) if half else (x, z)
        place = np.array([x + self._radius, 0, z + self._straight / 2])
        return rigid(from_euler(0, turn + half * math.pi, 0), place)

    def center(self, solid: Solid) -> Array:
        """Return a solid's centre in the world."""
        return np.asarray(self._placing(solid) @ [*solid.center, 1])[:3]

    def picture(self, pose: Array) -> Pixels:
        rays = camera_rays()
        _, hit, points = self._cast(pose, rays, image_window)
        return self._painter(self.solids, hit, points, rays)[1]

    def sweep(self, pose: Array) -> Array:
        """Return the points (N, 3) of a lidar with that pose, in its own axes."""
        rays = lidar_rays(90)
        bearings = np.arctan2(rays[0, :, 0], rays[2, :, 0])

        def window(corners: Array) -> tuple[slice, slice] | None:
            edges = np.arctan2(corners[:, 0], np.maximum(corners[:, 2], 0.1))
            first, last = np.searchsorted(bearings, (edges.min(), edges.max()))
            return (slice(first, last), slice(None)) if last > first else None

        depth = self._cast(pose, rays, window)[0]
        return np.asarray(rays[:, depth < 70] * depth[depth < 70]).T

    def _placing(self, solid: Solid) -> Array:
        """Return the matrix from the straight street to the world, where the solid stands."""
        ahead = solid.center[2]
        return np.asarray(self.pose(ahead) @ rigid(np.eye(3), np.array([0, 0, -ahead])))

    def _cast(self, pose: Array, rays: Array, window_of: _Window) -> tuple[Array, Array, Array]:
        """Return each ray's depth, its solid, and its point in the straight street."""
        depth, hit = cast_on_ground(pose[:3, 3], rays)
        ends = move(pose, (rays * np.minimum(depth, 1000)).reshape(3, -1))
        points = self._straightened(ends).reshape(rays.shape)
        centers = np.array([own.center for own in self.solids])
        here = self._straightened(pose[:3, 3:])[2]
        is_near = (centers[:, 2] - here + 15) % self.length < _SIGHT
        for index in np.flatnonzero(is_near):
            solid = self.solids[index]
            eye = inverse(self._placing(solid)) @ pose
            if window := window_of((solid.corners - eye[:3, 3]) @ eye[:3, :3]):
                own = np.einsum("ij,jyx->iyx", eye[:3, :3].astype("f4"), rays[(..., *window)])
                distance = solid.distance(eye[:3, 3], own)
                is_hit = distance < depth[window]
                hit[window][is_hit], depth[window][is_hit] = index, distance[is_hit]
                points[(..., *window)][:, is_hit] = eye[:3, 3:] + own[:, is_hit] * distance[is_hit]
        return depth, hit, points

    def _straightened(self, points: Array) -> Array:
        """Return the world's points (3, N) in the straight street."""
        end, radius = self._straight / 2, self._radius
        x, z = points[0] - radius, points[2] - end
        is_back = np.where(abs(z) < end, x > 0, z < 0)
        x, z = np.where(is_back, -x, x), np.where(is_back, -z, z)
        beyond = np.maximum(z - end, 0)
        ahead = np.minimum(z, end) + end + radius * np.arctan2(beyond, -x)
        ahead[is_back] += self.length / 2
        return np.array([radius - np.hypot(x, beyond), points[1], ahead])
