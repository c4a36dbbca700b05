"""Small worlds of boxes with true labels, quick enough to render for each case of mapping."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import CITYSCAPES
from pdfnet_core.detection.detection import DEFAULT_CLASSES
from pdfnet_core.detection.objects import find_objects
from pdfnet_core.frame import Frame
from pdfnet_core.geometry import Geometry
from pdfnet_core.geometry.calibration import Calibration
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.geometry.rigid import from_euler, inverse, rigid
from pdfnet_core.geometry.scan import Scan
from pdfnet_core.geometry.transforms import Transform
from pdfnet_core.locating.settings import LocateSettings
from pdfnet_core.mapping.mapper import Mapper
from pdfnet_core.pipeline import SpatialPipeline

SHAPE, FOCAL, EYE_HEIGHT = (128, 320), 256.0, 1.5
CAMERA = Calibration(
    np.array([[FOCAL, 0, 159.5, 0], [0, FOCAL, 50.5, 0], [0, 0, 1, 0]]), (320, 128)
)
MOUNTING = Transform(
    Header(0, "base_link"),
    "eye_optical",
    rigid(from_euler(-np.pi / 2, 0, -np.pi / 2), np.array([0, 0, EYE_HEIGHT])),
    static=True,
)
_RAYS = CAMERA.camera_model(SHAPE, True, True).rays(*np.indices(SHAPE)[::-1].reshape(2, -1))
_LIDAR_RANGE = 50.0


def pose(x: float, y: float = 0, z: float = 0, yaw: float = 0, pitch: float = 0) -> Array:
    return rigid(from_euler(0, pitch, yaw), np.array([x, y, z], float))


@dataclass(frozen=True)
class Box:
    name: str
    x: tuple[float, float]
    y: tuple[float, float]
    z: tuple[float, float]
    placed: Array = field(default_factory=lambda: np.eye(4))


def floor(z: float = 0) -> Box:
    return Box("road", (-900, 900), (-900, 900), (z - 0.3, z))


def post(x: float, y: float, z: float = 0, height: float = 2.6, width: float = 0.24) -> Box:
    half = width / 2
    return Box("pole", (x - half, x + half), (y - half, y + half), (z, z + height))


class View(NamedTuple):
    pose: Array
    """Of base_link, as the poses tell it."""
    labels: Pixels
    points: Array
    rgb: Pixels | None = None


def look(boxes: Iterable[Box], at: Array, ring_rows: int = 2) -> View:
    """The lidar has a ring in every `ring_rows`-th row of the picture."""
    nearest = np.full(_RAYS.shape[1], np.inf, np.float32)
    labels = np.full(len(nearest), CITYSCAPES.names.index("sky"), np.uint8)
    for box in boxes:
        eye = inverse(box.placed) @ at @ MOUNTING.matrix
        sides = (np.array([box.x, box.y, box.z]) - eye[:3, 3:]).astype(np.float32)
        with np.errstate(all="ignore"):
            crossings = sides.T[..., None] / (eye[:3, :3] @ _RAYS).astype(np.float32)
        enters, leaves = crossings.min(0).max(0), crossings.max(0).min(0)
        is_hit = (enters > 0) & (enters < np.minimum(leaves, nearest))
        nearest[is_hit], labels[is_hit] = enters[is_hit], CITYSCAPES.names.index(box.name)
    is_scanned = np.zeros(SHAPE, bool)
    is_scanned[::-ring_rows] = True
    chosen = is_scanned.ravel() & (nearest < _LIDAR_RANGE)
    return View(at, labels.reshape(SHAPE), (_RAYS[:, chosen] * nearest[chosen]).T.astype("f4"))


def frame_items(
    view: View, stamp_ns: int, world: str = "odom", names: Sequence[str] = CITYSCAPES.names
) -> Iterator[Geometry | Frame]:
    header = Header(stamp_ns, MOUNTING.child)
    found = find_objects(view.labels, np.full(SHAPE, 255, np.uint8), names, DEFAULT_CLASSES)
    yield Transform(Header(stamp_ns, world), "base_link", view.pose, static=False)
    yield Scan(header, view.points)
    frame = Frame.from_labels(header, view.labels, names, found)
    yield frame if view.rgb is None else replace(frame, rgb=view.rgb)


def tour(
    mapper: Mapper,
    views: Iterable[View],
    seconds: float = 1,
    world: str = "odom",
    names: Sequence[str] = CITYSCAPES.names,
) -> list[Frame]:
    """Map the views at 10 Hz, from the given time on."""
    survey = SpatialPipeline(LocateSettings(), not mapper.settings.camera_only, mapper)
    items: list[Geometry | Frame] = [CAMERA, MOUNTING]
    for index, view in enumerate(views):
        items += frame_items(view, (round(seconds * 10) + index) * SECOND // 10, world, names)
    return [located for item in items for located in survey.add(item)] + survey.flush()


def avenue(seed: int) -> list[Box]:
    """Return a floor, two walls, and then posts at uneven places beside 70 m of the x axis."""
    random = np.random.default_rng(seed)
    rows = [(side, x) for side in (-1, 1) for x in 4 + random.uniform(4, 10, 10).cumsum()]
    walls = [Box("building", (-9, 120), (y, y + 1), (0, 9)) for y in (-10, 9)]
    return [floor(), *walls, *(post(x, side * random.uniform(3, 6)) for side, x in rows)]
