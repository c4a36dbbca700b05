"""The labels and colours of what a street's rays hit: sky, ground, facades, trees and signs."""

from collections.abc import Sequence

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import CITYSCAPES
from tools.sim import faces
from tools.sim.solid import EARTH, GROUND, SKY, Solid

_LABEL = {name: label for label, name in enumerate(CITYSCAPES.names)}
_TO_SUN = np.array([-0.42, -0.8, -0.43], np.float32)
_TO_EVENING_SUN = np.array([0.75, -0.5, -0.43], np.float32)
_EVENING_TINT = np.array([[0.86], [0.76], [0.66]], np.float32)
# The map of shadows: its cells to a metre, its first cell's x and z, and its width in metres.
_CELLS, _CORNER, _SHADOW_WIDTH = 6, np.array([-30, -10]), 60
_SIDEWALK_WIDTH, _STOREY = 2.4, 3.0


class Painter:
    """Colours are (3, N) of float32, and so are points, in the street's axes."""

    def __init__(
        self,
        kerbs: tuple[float, float],
        noise: Array,
        solids: Sequence[Solid],
        length: float,
        is_evening: bool = False,
    ) -> None:
        self._kerbs, self._noise, self._is_evening = kerbs, noise, is_evening
        self._to_sun = _TO_EVENING_SUN if is_evening else _TO_SUN
        self._shadows = _cast_shadows(solids, length, self._to_sun)

    def __call__(
        self, solids: Sequence[Solid], hit: Array, points: Array, rays: Array
    ) -> tuple[Pixels, Pixels]:
        """Return labels and RGB. `hit` holds each ray's index into `solids`, `SKY` or `EARTH`."""
        shape, hit = hit.shape, hit.ravel()
        rays = rays.reshape(3, -1).astype(np.float32, copy=False)
        points = points.reshape(3, -1)
        labels, rgb = np.empty(len(hit), np.uint8), np.empty((3, len(hit)), np.float32)
        order = np.argsort(hit.astype(np.int16), kind="stable")
        for pixels in np.split(order, np.flatnonzero(np.diff(hit[order])) + 1):
            index = hit[pixels[0]]
            if index == SKY:
                labels[pixels], colors = _LABEL["sky"], self._sky(rays.take(pixels, 1))
            elif index == EARTH:
                labels[pixels], colors = self._earth(points.take(pixels, 1))
            else:
                labels[pixels] = _LABEL[solids[index].kind]
                colors = self._solid(solids[index], points.take(pixels, 1))
            for plane, values in zip(rgb, colors, strict=True):
                plane[pixels] = values
        if self._is_evening:
            rgb *= _EVENING_TINT
        picture = cv2.GaussianBlur(cv2.merge(list(rgb.reshape(3, *shape))), (3, 3), 0.6)
        return labels.reshape(shape), cv2.convertScaleAbs(picture)

    def _grain(self, across: Array, along: Array) -> Array:
        return _sample(self._noise, across, along)

    def _sky(self, rays: Array) -> Array:
        up = np.maximum(-rays[1], 0)
        across, along = rays[0] / (up + 0.15), rays[2] / (up + 0.15)
        clouds = self._grain(across * 2, along * 2) + 0.4 * self._grain(across * 7, along * 7)
        blue = _mix(_rgb(206, 224, 242), _rgb(104, 158, 226), np.minimum(up * 4, 1))
        return _mix(blue, _rgb(244, 245, 248), (1.6 * clouds - 0.1).clip(0, 0.85))

    def _earth(self, points: Array) -> tuple[Array, Array]:
        x, _, z = points
        beyond = np.maximum(self._kerbs[0] - x, x - self._kerbs[1])
        zone = (beyond > 0).view(np.uint8) + (beyond > _SIDEWALK_WIDTH)
        labels = np.array([_LABEL[name] for name in ("road", "sidewalk", "terrain")]).take(zone)
        is_line = (abs(beyond + 0.3) < 0.05) | (abs(x + 1.7) < 0.07) & (_cycle(z, 6) < 3)
        is_joint = (zone == 1) & ((_cycle(beyond, 0.8) < 0.03) | (_cycle(z, 0.8) < 0.04))
        zone[is_line], zone[is_joint], zone[(beyond > 0) & (beyond < 0.16)] = 3, 4, 5
        # Asphalt, paving, grass, paint, the paving's joints, and the kerb.
        colors = [(112, 112, 116), (178, 170, 160), (98, 128, 62), (232, 232, 226), (152, 145, 137)]
        table = np.array([*colors, (196, 194, 188)], np.float32).T
        roughness = np.array([0.09, 0.07, 0.4, 0.1, 0.1, 0.1], np.float32).take(zone)
        light = 1 + roughness * self._grain(x * 24, z * 12) + 0.08 * self._grain(x * 1.2, z * 0.2)
        left, near = _CORNER.tolist()
        light *= 1 - 0.42 * _sample(self._shadows, (x - left) * _CELLS, (z - near) * _CELLS)
        return labels, table.take(zone, 1) * light

    def _solid(self, solid: Solid, points: Array) -> Array:
        half = solid.half.astype(np.float32)[:, None]
        # From -1 to 1 along each of the solid's axes.
        local = (points - solid.center.astype(np.float32)[:, None]) / half
        if solid.kind in ("traffic sign", "traffic light"):
            return _face(solid, local)
        color = solid.color.astype(np.float32)[:, None]
        is_front = local[2] < -0.999
        if solid.round:
            light = 0.85 + 0.4 * (self._to_sun @ local)
        else:
            side = np.float32(0.72) + np.float32(0.22) * (local[0] < 0)
            light = np.where(local[1] < -0.999, 1.2, np.where(is_front, 1.05, side))
        x, y, z = points
        if solid.kind == "vegetation":
            leaves = self._grain((x + 0.4 * z) * 16, (y + 0.3 * z) * 16)
            light = light * (1 + 0.7 * leaves + 0.5 * self._grain((x + z) * 4, y * 4))
        elif solid.kind == "building":
            along = np.where(is_front, (local[0] + 1) * half[0], (local[2] + 1) * half[2])
            color = _facade(solid, along, GROUND - y)
        elif solid.kind == "car" and solid.half[2] > 2:
            color = _car_body(color, local, is_front)
        return np.asarray(color * light)


def _facade(solid: Solid, along: Array, up: Array) -> Array:
    """`along` and `up` are metres from the wall's lower corner."""
    height, plaster = 2 * float(solid.half[1]), 0.55 * solid.color + (104, 98, 84)
    across, level = abs(_cycle(along, 2.25) - 1.125), _cycle(up, _STOREY)
    has_room = up - level + _STOREY < height + 0.2
    is_window = has_room & (across < 0.56) & (abs(level - 1.75) < 0.78)
    is_glass = is_window & (abs(across - 0.255) < 0.225) & (abs(level - 1.75) < 0.7)
    part = is_window.view(np.uint8) + is_glass + (is_glass & (level > 2.05))
    part[(level < 0.14) | (up > height - 0.3)] = 4
    part[up < 0.6] = 5
    colors = [
        plaster,
        (236, 234, 228),
        (54, 66, 82),
        (84, 104, 128),
        0.84 * plaster,
        (128, 124, 120),
    ]
    return np.asarray(np.array(colors, np.float32).T.take(part, 1))


def _car_body(paint: Array, local: Array, is_rear: Array) -> Array:
    across, down = abs(local[0]), local[1]
    color = np.where(down > 0.6, _rgb(38, 38, 42), paint)
    color[:, is_rear & (abs(across - 0.76) < 0.17) & (abs(down + 0.45) < 0.2)] = _rgb(170, 24, 24)
    color[:, is_rear & (across < 0.28) & (abs(down - 0.15) < 0.17)] = _rgb(225, 225, 220)
    return color


def _face(solid: Solid, local: Array) -> Array:
    """Put a face on the near side. It goes by the solid's place, so that neighbours differ."""
    number = int(solid.center[2] // 42) + 2 * int(solid.center[0] < 0) + int(solid.center[2] % 14)
    if solid.kind == "traffic light":
        face = faces.light_face(faces.STATES[number % len(faces.STATES)])
    else:
        kinds = faces.ROUND_SIGNS if solid.round else faces.SQUARE_SIGNS
        face = faces.sign_face(kinds[number % len(kinds)])
    columns, rows = ((local[:2] + 1) * faces.SIDE / 2).astype(int).clip(0, faces.SIDE - 1)
    return np.where(local[2] < 0, face[rows, columns].T, solid.color[:, None])


def _cast_shadows(solids: Sequence[Solid], length: float, to_sun: Array) -> Array:
    """Return how deep in shadow the ground is, from 0 to 1, with z down the rows and x along."""
    shadows = np.zeros((round(length + 30) * _CELLS, _SHADOW_WIDTH * _CELLS), np.uint8)
    for solid in solids:
        corners = solid.center + (solid.corners - solid.center) * (0.7 if solid.round else 1)
        on_ground = corners + to_sun * (GROUND - corners[:, 1:2]) / to_sun[1]
        cells = ((on_ground[:, ::2] - _CORNER) * _CELLS).round().astype(np.int32)
        cv2.fillConvexPoly(shadows, cv2.convexHull(cells), 255 if solid.half[0] > 0.1 else 110)
    return cv2.GaussianBlur(shadows, (5, 5), 0) / np.float32(255)


def _sample(texture: Array, columns: Array, rows: Array) -> Array:
    """Interpolate a repeating texture. OpenCV takes under 32,768 places to a row, so fold them."""
    places = np.zeros((2, -(-len(columns) // 256) * 256), np.float32)
    places[0, : len(columns)], places[1, : len(rows)] = columns, rows
    across, down = places.reshape(2, -1, 256)
    values = cv2.remap(texture, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    return values.ravel()[: len(columns)]


def _cycle(metres: Array, period: float) -> Array:
    """Return `metres % period`, several times faster than NumPy does."""
    return np.asarray(metres - period * np.floor(metres / period))


def _rgb(red: int, green: int, blue: int) -> Array:
    return np.array([[red], [green], [blue]], np.float32)


def _mix(one: Array, other: Array, share: Array) -> Array:
    return np.asarray(one + (other - one) * share)
