"""From labelled frames and geometry, in any order, to located frames."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import VOID
from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry import Geometry
from pdfnet_core.geometry.earth import Fix
from pdfnet_core.geometry.header import Header
from pdfnet_core.geometry.lens import Lens
from pdfnet_core.perception.blindness import BLIND, FreezeDetector
from pdfnet_core.perception.detect import Detection
from pdfnet_core.perception.locate import DEFAULT_MAX_RANGE, DEFAULT_MIN_POINTS, Placement, locate
from pdfnet_core.perception.poses import Poses
from pdfnet_core.perception.scene import DEFAULT_MAX_OFFSET, MAX_WAITING_FRAMES, Scene
from pdfnet_core.perception.steadiness import Steadiness
from pdfnet_core.perception.view import PointsInView
from pdfnet_core.settings import setting

# At the start, poses may be a little behind the other sensors.
_FRAMES_TO_HEAR_OF_POSES = 3


@dataclass(frozen=True)
class LocateSettings:
    min_points: int = setting(DEFAULT_MIN_POINTS, "The fewest points that place an object.", 1)
    max_range: float = setting(DEFAULT_MAX_RANGE, "Metres away beyond which none is placed.", 0)
    max_offset: float = setting(DEFAULT_MAX_OFFSET, "The most seconds from image to scan.", 0, 60)
    image_kind: Literal["auto", "raw", "rectified"] = setting("auto", "auto, raw or rectified.")
    target_frame: str = setting("", "The frame of the outputs; empty for the camera's.")


@dataclass(frozen=True, eq=False)
class Labelled:
    """What locating needs of a frame's result."""

    header: Header
    labels: Pixels
    classes: Sequence[str]
    detections: Sequence[Detection]
    rgb: Pixels | None = None


@dataclass(eq=False)
class Located:
    """A frame, with as much of its geometry as could be found."""

    frame: Labelled
    target_frame: str
    lens: Lens | None = None
    points: PointsInView | None = None
    placements: list[Placement] = field(default_factory=list)
    to_target: Array = field(default_factory=lambda: np.eye(4))
    problem: str = ""
    """Why there are no positions, and the fix."""
    measured: list[Placement] = field(default_factory=list)
    """The placements before any was left out for straying, which a map does without ids."""
    world: str = ""
    pose: Array | None = None
    """From the camera's frame to `world`, the map's."""
    unposed: str = ""
    """Why there is no pose, and the fix."""
    ground: Array | None = None
    """The ground's upward normal in the camera's frame, and the camera's height."""
    fix: tuple[Fix, Array] | None = None
    """A satellite fix of about this time, and its place in `world`."""
    vehicle: Array | None = None
    """From `base_link` to `world`."""
    blind: str = ""
    """Why the frame's labels and detections cannot be trusted, and the fix."""
    is_repeat: bool = False
    """The picture is the last one again, so what it does not show is no further evidence."""


class Locator:
    """Each frame comes out once and in order: when its geometry is in, or has been too long."""

    def __init__(
        self, settings: LocateSettings, uses_scans: bool = True, map_frame: str | None = None
    ) -> None:
        """With a `map_frame`, which is empty for the root of TF, frames also get their poses."""
        self.settings, self.scene, self.uses_scans = settings, Scene(), uses_scans
        self._poses = None if map_frame is None else Poses(self.scene, map_frame)
        self._steadiness, self._freeze = Steadiness(), FreezeDetector()
        self._waiting: deque[Labelled] = deque()
        self._frames_seen = 0

    def add(self, item: Geometry | Labelled) -> list[Located]:
        if isinstance(item, Labelled):
            self._waiting.append(item)
            self._frames_seen += 1
        else:
            self.scene.add(item)
        located = []
        while self._waiting and (
            len(self._waiting) > MAX_WAITING_FRAMES or self._is_ready(self._waiting[0].header)
        ):
            located.append(self._locate(self._waiting.popleft()))
        return located

    def flush(self) -> list[Located]:
        """Wait no longer, since the input has ended or paused."""
        return [self._locate(self._waiting.popleft()) for _ in range(len(self._waiting))]

    def _is_ready(self, header: Header) -> bool:
        scene, settings, (stamp_ns, camera) = self.scene, self.settings, header
        worlds = scene.transforms.worlds(camera)
        if scene.camera is None or not (worlds or self._frames_seen >= _FRAMES_TO_HEAR_OF_POSES):
            return False
        if self.uses_scans and not (
            scene.is_settled(stamp_ns, settings.max_offset) and scene.has_transforms(header)
        ):
            return False
        targets = [settings.target_frame or camera, scene.steady_frame(camera) or camera]
        if self._poses and not self._poses.has_reached(header):
            return False
        return all(scene.transforms.has_reached(target, camera, stamp_ns) for target in targets)

    def _locate(self, frame: Labelled) -> Located:
        scene, settings, header = self.scene, self.settings, frame.header
        located = Located(frame, settings.target_frame or header.frame_id)
        rectified = {"raw": False, "rectified": True}.get(settings.image_kind)
        scan = None
        try:
            lens = scene.lens(header, frame.labels.shape, rectified)
            located.to_target = scene.transforms.lookup(
                located.target_frame, header.frame_id, header.stamp_ns
            )
            located.lens = lens
            if self.uses_scans:
                scan = scene.nearest_scan(header.stamp_ns, settings.max_offset)
                located.points = scene.view(header, lens, scan)
                located.measured = self._place(frame, located.points)
                located.placements = self._steady(header, located.measured)
        except PdfnetError as error:
            located.problem = str(error)
        if self._poses:
            try:
                located.world, located.pose = self._poses.of_camera(header, scan)
                located.ground, located.fix = self._poses.ground(header), self._poses.fix(header)
                located.vehicle = self._poses.of_vehicle(header, located.pose)
            except PdfnetError as error:
                located.unposed = str(error)
        located.blind, located.is_repeat = self._why_blind(located), self._freeze.is_repeat
        return located

    def _why_blind(self, located: Located) -> str:
        frame, lens, pose = located.frame, located.lens, located.pose
        if frame.labels.min(initial=VOID) == VOID:
            return f"{BLIND}: its picture is black, white or blank; check the lens and the exposure"
        if lens and pose is not None and self._freeze(frame.rgb, frame.labels, lens, pose):
            return f"{BLIND}: its picture is frozen while the vehicle moves; restart its driver"
        return ""

    def _steady(self, header: Header, placements: list[Placement]) -> list[Placement]:
        if world := self.scene.steady_frame(header.frame_id):
            with suppress(PdfnetError):
                pose = self.scene.transforms.lookup(world, header.frame_id, header.stamp_ns)
                return self._steadiness(placements, world, pose, header.stamp_ns)
        return placements

    def _place(self, frame: Labelled, points: PointsInView) -> list[Placement]:
        limits = self.settings.min_points, self.settings.max_range
        return locate(frame.detections, frame.labels, frame.classes, points, *limits)
