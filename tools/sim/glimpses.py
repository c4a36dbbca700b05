"""A loop's true landmarks as a map, and as detections with misses and errors, without pictures."""

from collections.abc import Iterator

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.classes import CITYSCAPES
from pdfnet_core.detection.detection import DEFAULT_CLASSES, Detection
from pdfnet_core.frame import Frame, Placement
from pdfnet_core.geometry.calibration import Calibration
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.geometry.rigid import inverse, move
from pdfnet_core.mapping.landmark import Landmark
from pdfnet_core.mapping.map import Map
from tools.sim.drift import Drift
from tools.sim.drives import TO_MAP
from tools.sim.loop import Loop
from tools.sim.street import CENTER, FOCAL, HEIGHT, PROJECTION, WIDTH

_CAMERA = Calibration(PROJECTION, (WIDTH, HEIGHT)).camera_model((HEIGHT, WIDTH), True, True)
_LABELS = np.zeros((HEIGHT, WIDTH), np.uint8)
# The shares of objects that are never detected, that a frame misses, and that are lasting phantoms.
_HIDDEN, _MISSED, _PHANTOMS = 0.05, 0.2, 0.1
_SIGHT, _LIDAR_RANGE, _RANGE_SIGMA, _PIXEL_SIGMA, _STEP = 50.0, 40.0, 0.05, 1.0, 2.0


def true_map(loop: Loop) -> Map:
    landmarks: list[Landmark] = []
    for solid in (own for own in loop.solids if own.kind in DEFAULT_CLASSES):
        x, y, z, _ = (TO_MAP @ [*loop.center(solid), 1]).tolist()
        width, height, _ = (2 * solid.half).tolist()
        size, number = (width, width, height), str(len(landmarks) + 1)
        landmarks.append(Landmark(number, solid.kind, (x, y, z), size, 0.04, 10))
    return Map("odom", landmarks)


def glimpses(
    loop: Loop, metres: float, is_ranged: bool = True, seed: int = 0, start: float = 0
) -> Iterator[Frame]:
    """Yield posed frames, 2 m apart from `start` on, with odometry that drifts."""
    random, drift, things = np.random.default_rng(seed), Drift(), true_map(loop).landmarks
    centers = np.array([own.position for own in things]).T
    is_phantom = random.random(len(things)) < _PHANTOMS
    shifts = random.normal(0, [[3], [3], [0]], (3, is_phantom.sum()))
    centers = np.hstack([centers, centers[:, is_phantom] + shifts])
    things = [*things, *(things[index] for index in np.flatnonzero(is_phantom).tolist())]
    is_visible = random.random(len(things)) > _HIDDEN
    for ahead in np.arange(0, metres, _STEP):
        true = TO_MAP @ loop.pose(start + ahead)
        points = move(inverse(true), centers)
        is_seen = is_visible & (random.random(len(things)) > _MISSED)
        is_seen &= (abs(points[0]) < 0.8 * points[2]) & (points[2] < _SIGHT)
        detections, measured = [], []
        for index in np.flatnonzero(is_seen):
            thing, point = things[index], points[:, index]
            size = np.array(thing.size[1:]) * FOCAL / point[2]
            corner = point[:2] * FOCAL / point[2] + CENTER + 0.5 - size / 2
            left, top = (corner + random.normal(0, _PIXEL_SIGMA, 2)).round().astype(int).tolist()
            width, height = size.round().astype(int).tolist()
            detections.append(Detection(thing.name, 0.9, (left, top, width, height)))
            if is_ranged and point[2] < _LIDAR_RANGE:
                place = tuple(point + random.normal(0, _RANGE_SIGMA, 3))
                covariance = tuple(np.eye(3).ravel() * (0.04**2 + (0.002 * point[2]) ** 2))
                measured.append(Placement(detections[-1], place, thing.size, covariance))
        header = Header(SECOND + round(ahead / 10 * SECOND), "eye")
        frame = Frame.from_labels(header, _LABELS, CITYSCAPES.names, detections)
        frame.camera, frame.measured, frame.world = _CAMERA, measured, "odom"
        frame.vehicle = drift(true @ inverse(TO_MAP))
        frame.pose = frame.vehicle @ TO_MAP
        yield frame


def kidnapped(
    loop: Loop, metres: float, taken_at: float, carried: float, is_ranged: bool, seed: int = 0
) -> Iterator[tuple[Frame, Array]]:
    """Yield frames and their true poses, of a vehicle that is carried along the loop unawares.

    Its odometry goes on smoothly, so that only the landmarks can tell.
    """
    drives = (glimpses(loop, metres, is_ranged, seed, start) for start in (0, carried))
    back = None
    for ahead, here, there in zip(np.arange(0, metres, _STEP), *drives, strict=True):
        assert here.pose is not None and there.pose is not None
        if ahead < taken_at:
            yield here, TO_MAP @ loop.pose(ahead)
        else:
            back = here.pose @ inverse(there.pose) if back is None else back
            yield there.moved(back), TO_MAP @ loop.pose(ahead + carried)
