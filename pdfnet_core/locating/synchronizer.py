"""Holding each frame back until its calibration, scan and transforms have arrived."""

from collections import deque
from collections.abc import Iterator

from pdfnet_core.frame import Frame
from pdfnet_core.geometry import Geometry
from pdfnet_core.geometry.header import Header
from pdfnet_core.locating.poses import Poses
from pdfnet_core.locating.scene import Scene
from pdfnet_core.locating.settings import LocateSettings

MAX_WAITING_FRAMES = 8
# At the start, poses may be a little behind the other sensors.
_FRAMES_TO_HEAR_OF_POSES = 3


class Synchronizer:
    def __init__(self, scene: Scene, uses_scans: bool) -> None:
        self._scene, self._uses_scans = scene, uses_scans
        self._waiting: deque[Frame] = deque()
        self._frames_seen = 0

    def add(self, item: Frame | Geometry) -> None:
        if isinstance(item, Frame):
            self._waiting.append(item)
            self._frames_seen += 1
        else:
            self._scene.add(item)

    def ready(self, settings: LocateSettings, poses: Poses | None) -> Iterator[Frame]:
        """Yield the oldest frames, for as long as each has its geometry or has waited too long."""
        while self._waiting and (
            len(self._waiting) > MAX_WAITING_FRAMES
            or self._has_geometry(self._waiting[0].header, settings, poses)
        ):
            yield self._waiting.popleft()

    def flush(self) -> Iterator[Frame]:
        while self._waiting:
            yield self._waiting.popleft()

    def _has_geometry(self, header: Header, settings: LocateSettings, poses: Poses | None) -> bool:
        scene, (stamp_ns, camera) = self._scene, header
        may_hear_of_poses = self._frames_seen < _FRAMES_TO_HEAR_OF_POSES
        if scene.calibration is None or (may_hear_of_poses and not scene.transforms.worlds(camera)):
            return False
        if self._uses_scans and not (
            scene.is_settled(stamp_ns, settings.max_offset) and scene.has_transforms(header)
        ):
            return False
        if poses and not poses.has_reached(header):
            return False
        targets = [settings.target_frame or camera, scene.fixed_frame(camera) or camera]
        return all(scene.transforms.has_reached(target, camera, stamp_ns) for target in targets)
