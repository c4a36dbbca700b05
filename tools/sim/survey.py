"""Frames of a rendered street for a mapper, and a map of it against the truth."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import CITYSCAPES
from pdfnet_core.detection.detection import DEFAULT_CLASSES, Detection
from pdfnet_core.detection.objects import find_objects
from pdfnet_core.frame import Frame
from pdfnet_core.geometry.calibration import Calibration
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.geometry.rigid import rigid
from pdfnet_core.geometry.scan import Scan
from pdfnet_core.geometry.transforms import Transform
from pdfnet_core.locating.settings import LocateSettings
from pdfnet_core.mapping.landmark import Landmark
from pdfnet_core.mapping.mapper import Mapper
from pdfnet_core.pipeline import SpatialPipeline
from pdfnet_core.segmenter import Segmenter
from tools.sim.render import LIDAR_POSITION, LIDAR_TO_CAMERA
from tools.sim.street import HEIGHT, PROJECTION, WIDTH, Street

TO_MAP = LIDAR_TO_CAMERA.T
"""From the street's axes to the map's, which has z up."""
_JUDGED_RANGE = 30.0


@dataclass(frozen=True)
class Shot:
    origin: Array
    labels: Pixels
    detections: list[Detection]
    points: Array


class Verdict(NamedTuple):
    things: int
    precision: float
    recall: float
    twins: int


def shoot(street: Street, ahead: float, aside: float, segmenter: Segmenter | None = None) -> Shot:
    """Without a segmenter, the labels are the true ones."""
    view, origin = street.view(ahead, aside), np.array([aside, 0, ahead])
    found = segmenter(view.rgb) if segmenter else None
    labels = found.labels if found else view.labels
    confidence = found.confidence if found else np.full_like(labels, 255)
    objects = find_objects(labels, confidence, CITYSCAPES.names, DEFAULT_CLASSES)
    return Shot(origin, labels, objects, street.scan(origin + LIDAR_POSITION))


def drive(
    shots: Sequence[Shot],
    mapper: Mapper,
    start: int = 0,
    pose_error: Callable[[int], Sequence[float] | Array] = lambda _: (0, 0, 0),
) -> Mapper:
    """Map the shots at 5 Hz, from the frame number `start` on."""
    survey = SpatialPipeline(LocateSettings(), not mapper.settings.camera_only, mapper)
    survey.add(Calibration(PROJECTION, (WIDTH, HEIGHT)))
    survey.add(Transform(Header(0, "eye"), "lidar", rigid(np.eye(3), LIDAR_POSITION), True))
    survey.add(Transform(Header(0, "eye"), "base_link", rigid(TO_MAP.T, np.zeros(3)), True))
    for index, shot in enumerate(shots):
        stamp = (start + index) * SECOND // 5
        pose = rigid(TO_MAP, TO_MAP @ shot.origin + pose_error(index))
        survey.add(Transform(Header(stamp, "odom"), "eye", pose, False))
        survey.add(Scan(Header(stamp, "lidar"), shot.points))
        survey.add(
            Frame.from_labels(Header(stamp, "eye"), shot.labels, CITYSCAPES.names, shot.detections)
        )
    survey.flush()
    return mapper


def judge(
    street: Street, shots: Sequence[Shot], landmarks: Sequence[Landmark], metres: float = 0.3
) -> Verdict:
    """Judge what came within 30 m of the camera. A twin is a second landmark within 1 m."""
    path = np.array([TO_MAP @ shot.origin for shot in shots])[:, :2]
    things = [(s.kind, (TO_MAP @ s.center)[:2]) for s in street.solids if s.kind in DEFAULT_CLASSES]

    def came_near(place: Array) -> bool:
        return bool(np.linalg.norm(path - place, axis=1).min() < _JUDGED_RANGE)

    wanted, claims, hits, judged = (
        {i for i, (_, at) in enumerate(things) if came_near(at)},
        Counter[int](),
        [],
        0,
    )
    for own in landmarks:
        distance, index = min(
            (float(np.linalg.norm(at - own.position[:2])), i)
            for i, (kind, at) in enumerate(things)
            if kind == own.name
        )
        claims[index] += distance < 1
        if came_near(np.array(own.position[:2])):
            judged += 1
            hits += [index] * (distance < metres)
    twins = sum(count - 1 for count in claims.values() if count)
    return Verdict(
        len(wanted), len(set(hits)) / max(judged, 1), len(wanted & set(hits)) / len(wanted), twins
    )
