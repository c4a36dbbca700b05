"""A made-up street, ray-cast for a camera and a lidar, so that labels and geometry are exact.

Coordinates are the camera's at the start: x right, y down, z ahead, in metres.
"""

import itertools
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from tools.sim.paint import Painter
from tools.sim.solid import EARTH, GROUND, SKY, Solid

WIDTH, HEIGHT, FOCAL = 1242, 375, 720.0
CENTER = (620.5, 172.0)
PROJECTION = np.array([[FOCAL, 0, CENTER[0], 0], [0, FOCAL, CENTER[1], 0], [0, 0, 1, 0]])
_SPACING = 14


@dataclass(frozen=True)
class View:
    rgb: Pixels
    labels: Pixels
    solids: Array
    """Each pixel's index into `Street.solids`, or a negative number."""
    depth: Array


class Street:
    def __init__(self, seed: int, length: float = 170, is_even: bool = True) -> None:
        """`length` is in metres. The poles are 14 m apart, or 8 to 20 m unless `is_even`."""
        self._rng = rng = np.random.default_rng(seed)
        self.length, self._is_even = length, is_even
        self.solids: list[Solid] = []
        self._kerbs = (-rng.uniform(5, 6.5), rng.uniform(4, 4.6))
        self._noise = cv2.GaussianBlur(rng.standard_normal((256, 256), np.float32), (0, 0), 0.8)
        for side, kerb in zip((-1, 1), self._kerbs, strict=True):
            self._build(side, kerb)
            self._furnish(side, kerb)
        self._painter = Painter(self._kerbs, self._noise, self.solids, length)

    def change(self, count: int, reach: float | None = None) -> tuple[list[Solid], list[Solid]]:
        """Let evening fall, and remove and add `count` landmarks within the first `reach` metres.

        Return the removed ones and the added ones. A pole that bears something stays.
        """
        rng, vector, reach = self._rng, np.array, reach or self.length
        near = [own for own in self.solids if 15 < own.center[2] < reach]
        poles = [own for own in near if own.kind == "pole"]
        loose = [own for own in near if own.kind in ("traffic sign", "traffic light")]
        loose += [own for own in poles if own.half[1] > 2]
        removed = [loose[index] for index in rng.choice(len(loose), count, replace=False)]
        self.solids = [own for own in self.solids if all(own is not other for other in removed)]
        for index in rng.choice(len(poles), count, replace=False):
            x, _, z = poles[index].center + vector([0, 0, rng.uniform(2.5, 5)])
            size, steel = vector([0.13, rng.uniform(2.5, 6), 0.13]), rng.uniform(90, 170)
            self._add("pole", vector([x, 0, z]), size, np.full(3, steel))
        self._painter = Painter(self._kerbs, self._noise, self.solids, self.length, is_evening=True)
        return removed, self.solids[-count:]

    def view(self, ahead: float, aside: float = 0) -> View:
        """Return what the camera sees after driving `ahead` metres, `aside` to the right."""
        origin = np.array([aside, 0, ahead], np.float32)
        rays = camera_rays()
        depth, solids = cast_on_ground(origin, rays)
        for index, solid in enumerate(self.solids):
            if window := image_window(solid.corners - origin):
                distance = solid.distance(origin, rays[:, window[0], window[1]])
                solids[window][distance < depth[window]] = index
                depth[window] = np.minimum(depth[window], distance)
        return self._view(origin, rays, depth, solids)

    def view_along(self, origin: Array, rays: Array) -> View:
        """Return what any lens sees within 75 m. `rays` (3, height, width) reach 1 m ahead."""
        depth, solids = (
            own.reshape(rays[0].shape) for own in self.cast(origin, rays.reshape(3, -1))
        )
        return self._view(origin.astype(np.float32), rays, depth, solids)

    def scan(self, origin: Array, degrees: float = 90) -> Array:
        """Return the points (N, 3), relative to `origin`, of a 64-beam lidar's front part."""
        rays = lidar_rays(degrees).reshape(3, -1)
        distance, _ = self.cast(origin, rays)
        points: Array = (rays[:, distance < 70] * distance[distance < 70]).T
        return points

    def cast(self, origin: Array, rays: Array) -> tuple[Array, Array]:
        """Return how far along each of the rays (3, N) a solid within 75 m is, and which."""
        distance, solids = cast_on_ground(origin, rays)
        bearings = np.arctan2(rays[0], rays[2])
        order = np.argsort(bearings)
        bearings = bearings[order]
        for index, solid in enumerate(self.solids):
            corners = solid.corners - origin
            if corners[:, 2].max() < 0 or corners[:, 2].min() > 75:
                continue
            edges = np.arctan2(corners[:, 0], corners[:, 2])
            facing = order[slice(*np.searchsorted(bearings, (edges.min(), edges.max())))]
            hits = solid.distance(origin, rays[:, facing])
            solids[facing[hits < distance[facing]]] = index
            distance[facing] = np.minimum(distance[facing], hits)
        return distance, solids

    def _view(self, origin: Array, rays: Array, depth: Array, solids: Array) -> View:
        reach = np.minimum(depth, 1000, dtype=np.float32)
        points = origin[:, None, None] + rays.astype(np.float32, copy=False) * reach
        labels, rgb = self._painter(self.solids, solids, points, rays)
        return View(rgb, labels, solids, depth)

    def _add(self, kind: str, place: Array, size: Array, color: Array, round: bool = False) -> None:
        """`place` is the middle of the underside: across, above the ground, and ahead."""
        center = np.array([place[0], GROUND - place[1] - size[1] / 2, place[2]])
        self.solids.append(Solid(kind, center, size / 2, color, round))

    def _build(self, side: int, kerb: float) -> None:
        uniform, vector, z = self._rng.uniform, np.array, 0.0
        while z < self.length:
            length = uniform(9, 18)
            if uniform() < 0.55:
                place = vector([kerb + side * uniform(9.5, 12), 0, z + length / 2])
                plaster = uniform(130, 215) * vector([1, uniform(0.85, 1), uniform(0.7, 0.95)])
                self._add("building", place, vector([9, uniform(6, 13), length - 1]), plaster)
            else:
                x, middle = kerb + side * uniform(5, 7), z + length / 2
                bark, green = vector([60, 50, 38]), vector([uniform(50, 80), uniform(80, 110), 42])
                self._add("vegetation", vector([x, 0, middle]), vector([0.5, 3, 0.5]), bark)
                for _ in range(9):
                    place = vector([x, 3.4, middle]) + uniform(-1, 1, 3) * [1.5, 1.7, length / 3]
                    self._add("vegetation", place, uniform(2.4, 4.2, 3), green, round=True)
            z += length
        place, size = vector([side * 20, -6, self.length + 20]), vector([70, 20, 10])
        self._add("vegetation", place, size, vector([60, 85, 55]), round=True)

    def _furnish(self, side: int, kerb: float) -> None:
        uniform, vector = self._rng.uniform, np.array
        paints = vector([[200, 35, 35], [30, 70, 180], [235, 195, 40], [235, 235, 235]])
        stations = np.arange(uniform(9, 16), self.length, _SPACING)
        if not self._is_even:
            stations = stations[0] + uniform(8, 20, 2 * len(stations)).cumsum() - _SPACING
        for number, z in enumerate(stations[stations < self.length]):
            x, height = kerb + side * uniform(0.4, 1.2), (2.2, 6, 2.5)[number % 3]
            steel, top = np.full(3, uniform(90, 170)), vector([x, height, z - 0.1])
            self._add("pole", vector([x, 0, z]), vector([0.13, height, 0.13]), steel)
            if number % 3 == 0:
                paint = self._rng.choice(paints)
                self._add("traffic sign", top, vector([0.7, 0.7, 0.04]), paint, uniform() < 0.6)
            elif number % 3 == 2:
                self._add("traffic light", top, vector([0.36, 1, 0.25]), vector([28, 32, 30]))
            if uniform() < 0.4:
                self._park(kerb - side, z + 7)

    def _park(self, x: float, z: float) -> None:
        vector, paint = np.array, self._rng.uniform(20, 190) + self._rng.uniform(0, 60, 3)
        self._add("car", vector([x, 0.25, z]), vector([1.7, 0.65, 4.2]), paint)
        self._add("car", vector([x, 0.9, z]), vector([1.5, 0.45, 2.3]), vector([35, 45, 55]))
        self._add("car", vector([x, 1.35, z]), vector([1.45, 0.06, 2.2]), paint)
        for across, along in itertools.product((-0.76, 0.76), (-1.4, 1.4)):
            place = vector([x + across, 0, z + along])
            self._add("car", place, vector([0.25, 0.62, 0.62]), np.full(3, 18), round=True)


@cache
def camera_rays() -> Array:
    """Return each pixel's ray (3, height, width) to 1 m ahead."""
    v, u = np.mgrid[:HEIGHT, :WIDTH].astype(np.float32)
    return np.stack([(u - CENTER[0]) / FOCAL, (v - CENTER[1]) / FOCAL, np.ones_like(u)])


@cache
def lidar_rays(degrees: float) -> Array:
    """Return the rays (3, steps from left to right, 64 beams) of a sweep that wide."""
    sweep = np.arange(-degrees / 2, degrees / 2, 0.16)
    down, across = np.radians(np.meshgrid(np.linspace(-4, 22, 64), sweep))
    return np.stack([np.sin(across), np.tan(down), np.cos(across)]).astype(np.float32)


def cast_on_ground(origin: Array, rays: Array) -> tuple[Array, Array]:
    falls = rays[1] > 0
    distance = np.where(falls, (GROUND - origin[1]) / np.maximum(rays[1], 1e-6), np.inf)
    return distance.astype(np.float32), np.where(falls, EARTH, SKY)


def image_window(corners: Array) -> tuple[slice, slice] | None:
    """Return the rows and columns in which a solid can appear, from its corners (8, 3)."""
    if corners[:, 2].max() < 0.5:
        return None
    pixels = corners[:, :2] / np.maximum(corners[:, 2:], 0.5) * FOCAL + CENTER
    left, top = pixels.min(0).clip(0).astype(int)
    right, bottom = (pixels.max(0) + 2).clip(0).astype(int)
    return slice(top, bottom), slice(left, right)
