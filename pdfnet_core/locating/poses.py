"""Where the camera is in the map's frame, above the ground, and on the earth."""

import logging
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from pdfnet_core.arrays import Array
from pdfnet_core.errors import PdfnetError
from pdfnet_core.frame import Frame
from pdfnet_core.geometry.earth import Fix
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.geometry.scan import Scan
from pdfnet_core.geometry.transforms import strip_slash
from pdfnet_core.locating.scene import Scene

if TYPE_CHECKING:
    from pdfnet_core.geometry.lidar_odometry import LidarOdometry

_log = logging.getLogger(__name__)
LIDAR_WORLD = "lidar_odometry"
# TF's links appear one by one, so for this many frames the map's may still change.
_OPEN_FRAMES = 20
_VEHICLE_FRAME = "base_link"
_GROUND_FRAMES = ("base_footprint", _VEHICLE_FRAME)
_MIN_HEIGHT, _UPRIGHT = 0.05, 0.7


class Poses:
    """Finds each frame's pose in TF or, failing that, by lidar odometry."""

    def __init__(self, scene: Scene, map_frame: str, is_odometry: bool = False) -> None:
        """With `is_odometry`, the poses are the odometry's, whatever `map_frame` is."""
        self._own_frame = map_frame if is_odometry else ""
        map_frame = "" if is_odometry else map_frame
        self._scene, self._chosen, self._world = (
            scene,
            strip_slash(map_frame),
            strip_slash(map_frame),
        )
        self._posed, self._has_warned = 0, False

    def add_to(self, frame: Frame) -> None:
        """Fill in the frame's pose, ground and fix, or say in `unposed` why there are none."""
        header = frame.header
        try:
            frame.world, frame.pose = self._of_camera(header, frame.scan)
            frame.ground, frame.fix = self._ground(header), self._fix(header)
            frame.vehicle = self._of_vehicle(header, frame.pose)
        except PdfnetError as error:
            frame.unposed = str(error)

    def has_reached(self, header: Header) -> bool:
        """Say whether TF has the poses up to the header's time, or is not their source."""
        world = self._choose(header.frame_id)
        is_in_tf = world not in ("", LIDAR_WORLD)
        return not is_in_tf or self._scene.transforms.has_reached(world, *header[::-1])

    def _of_camera(self, header: Header, scan: Scan | None) -> tuple[str, Array]:
        world, lookup = self._choose(header.frame_id), self._scene.transforms.lookup
        if world not in ("", LIDAR_WORLD):
            pose = lookup(world, header.frame_id, header.stamp_ns)
        elif scan and not scan.is_depth_image and self._lidar_odometry:
            mounting = lookup(scan.header.frame_id, header.frame_id, header.stamp_ns)
            world = LIDAR_WORLD
            if not self._has_warned and (unlinked := self._why_unlinked(header)):
                self._has_warned = True
                _log.warning("the poses come from the lidar, since %s", unlinked)
            pose = self._lidar_odometry.pose(scan, list(self._scene.scans)) @ mounting
        else:
            raise PdfnetError(
                self._why_unlinked(header)
                or "there are no poses; record /tf, an Odometry topic or KITTI's oxts, "
                "or for a lidar `pip install kiss-icp`"
            )
        self._world, self._posed = world, self._posed + 1
        return world, pose

    def _ground(self, header: Header) -> Array | None:
        tree = self._scene.transforms
        for base in _GROUND_FRAMES:
            if tree.links(base, header.frame_id):
                upward: Array = tree.lookup(base, header.frame_id, header.stamp_ns)[2]
                # Aircraft and boats have z down, which is then also the picture's down.
                upward = -upward if upward[1] > _UPRIGHT and upward[3] < 0 else upward
                return upward if upward[3] > _MIN_HEIGHT else None
        return None

    def _of_vehicle(self, header: Header, camera_pose: Array) -> Array | None:
        tree = self._scene.transforms
        if not tree.links(header.frame_id, _VEHICLE_FRAME):
            return None
        pose: Array = camera_pose @ tree.lookup(header.frame_id, _VEHICLE_FRAME, header.stamp_ns)
        return pose

    def _fix(self, header: Header) -> tuple[Fix, Array] | None:
        tree, (now, camera) = self._scene.transforms, header
        for fix in self._scene.fixes:
            if 0 <= now - fix.header.stamp_ns < SECOND:
                # A receiver that TF lacks is within a metre or two of the camera.
                receiver = (
                    fix.header.frame_id if tree.links(camera, fix.header.frame_id) else camera
                )
                with suppress(PdfnetError):
                    return fix, tree.lookup(self._world, receiver, fix.header.stamp_ns)[:3, 3]
                break
        return None

    def _why_unlinked(self, header: Header) -> str:
        tree = self._scene.transforms
        poses = tree.unlinked_poses(header.frame_id)
        return tree.why_unlinked(poses, header.frame_id) if poses else ""

    def _choose(self, camera: str) -> str:
        if self._chosen or self._posed >= _OPEN_FRAMES:
            return self._world
        worlds = self._scene.transforms.worlds(camera)
        if self._own_frame in worlds[1:]:
            # That link is the localiser's own result.
            worlds = worlds[: worlds.index(self._own_frame, 1)]
        if self._own_frame and (fixed := self._scene.fixed_frame(camera)) in worlds:
            return str(fixed)
        return next(reversed(worlds), "")

    @cached_property
    def _lidar_odometry(self) -> "LidarOdometry | None":
        try:
            from pdfnet_core.geometry.lidar_odometry import LidarOdometry
        except ModuleNotFoundError:
            return None
        return LidarOdometry()
