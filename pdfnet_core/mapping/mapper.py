"""Builds a drive's map from its located frames, one at a time."""

import logging
import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.classes import VOID, class_table
from pdfnet_core.frame import Frame
from pdfnet_core.geometry.camera_model import CameraModel
from pdfnet_core.geometry.jumps import JumpDetector
from pdfnet_core.geometry.rigid import inverse, move
from pdfnet_core.geometry.transforms import strip_slash
from pdfnet_core.locating.poses import LIDAR_WORLD
from pdfnet_core.mapping import sightings
from pdfnet_core.mapping.absence import missed
from pdfnet_core.mapping.atlas import FAR, LASTING_FRAMES, Atlas
from pdfnet_core.mapping.builder import Observation
from pdfnet_core.mapping.grid import Grid, Marks, Raster
from pdfnet_core.mapping.ground import ScannedGround, flat_ground
from pdfnet_core.mapping.landmark import Landmark
from pdfnet_core.mapping.landmarks import Landmarks
from pdfnet_core.mapping.level import Up, find_up
from pdfnet_core.mapping.localization.loops import LoopCloser
from pdfnet_core.mapping.map import Map
from pdfnet_core.mapping.sightings import Sighting
from pdfnet_core.mapping.triangulation import Triangulator
from pdfnet_core.settings import setting

_log = logging.getLogger(__name__)
_UNSETTLED_FRAMES = 2
_NEARBY_TILES = 3
# Frames may be missing for this far, away from the origin, without the odometry having restarted.
_PAUSE_METRES = 25.0


@dataclass(frozen=True)
class MapSettings:
    map_frame: str = setting("", "The map's frame; empty for the root of the camera's TF tree.")
    camera_only: bool = setting(False, "Ignore the lidar or the depth.")
    min_sightings: int = setting(4, "How many must agree to make a landmark.", 1, 12)
    drivable: tuple[str, ...] = setting(("road", "sidewalk"), "The classes that are free ground.")
    clearance: float = setting(2.0, "Metres above the road from which nothing is an obstacle.", 0)
    camera_height: float = setting(0.0, "Metres above the ground; 0 to take it from TF.", 0, 100)


class Mapper:
    is_localizing = False
    """Whether it takes odometry, and finds the place in the map by itself."""

    def __init__(
        self, settings: MapSettings, start: Map | None = None, keeps_trajectory: bool = False
    ) -> None:
        self.settings, self._keeps_trajectory = settings, keeps_trajectory
        self.no_grid = ""
        """Why the last frame could free no ground, and the fix."""
        self._said: set[str] = set()
        self._begin(start or Map(strip_slash(settings.map_frame)), 0)

    def _begin(self, start: Map, number: int) -> None:
        self._atlas = Atlas(start, number)
        self._jumps, self._triangulator, self._scanned = (
            JumpDetector(),
            Triangulator(),
            ScannedGround(),
        )
        self._unsettled, self._has_seen, self._has_start = 0, False, not start.is_empty
        self._held: list[Frame] = []
        self._last: Array | None = None
        self._has_new_odometry = False
        self._loops: LoopCloser | None = None
        self.trajectories: dict[int, dict[int, Array]] = defaultdict(dict)
        """By a map's number and then by stamp, the poses of the camera's optical frame in it."""
        self.place = start.path[-1] if start.path else (0.0, 0.0)
        """Where the camera has last been, in the level axes."""

    @property
    def frame(self) -> str:
        return self._atlas.builder.frame

    @property
    def up(self) -> Up:
        return self._atlas.builder.up

    @property
    def landmarks(self) -> Landmarks:
        return self._atlas.builder.landmarks

    @property
    def grid(self) -> Grid:
        return self._atlas.builder.grid

    def clear(self) -> None:
        """Forget every map. The next one gets a new number."""
        self._begin(Map(self.frame, up=self.up), self._atlas.next_number())

    def restart_lidar_odometry(self) -> None:
        """Say that the next frames come from a new pipeline, whose lidar odometry starts at 0."""
        self._has_new_odometry = True

    def add(self, frame: Frame) -> None:
        if frame.camera is None or frame.pose is None:
            return
        # A blind frame does not tell which way is up, nor whether a map fits.
        if not self._has_seen and frame.blind and self._has_start:
            return
        if not (self._has_seen or frame.blind):
            if self._last is not None:
                self._begin(Map(self.frame), self._atlas.builder.number)
            self._has_seen = True
        self._held.append(frame)
        # A pose that is far from the last counts only once others have followed it.
        if self._last is None or math.dist(self._last, _position(frame)) <= FAR:
            self._held = [frame]
        elif len(self._held) <= _UNSETTLED_FRAMES:
            return
        held, self._held = self._held, []
        for own in held:
            self._follow(own)
            self._observe(own)

    def flush(self) -> None:
        """Map the frames that are held back for confirmation, since the input has ended."""

    def believed(self) -> list[Landmark]:
        """Return the landmarks to publish, which are in the frame of the latest poses."""
        landmarks = self.landmarks.believed()
        if (drift := self._drift()) is None:
            return landmarks
        moved = move(drift, np.reshape([own.position for own in landmarks], (-1, 3)).T).T.tolist()
        return [replace(own, position=tuple(at)) for own, at in zip(landmarks, moved, strict=True)]

    def take_reviews(self, reviewed: list[Landmark], reviews: int) -> None:
        """Take the verdicts that were given to the saved map that the vehicle is in."""
        self._atlas.builder.take_reviews(reviewed, reviews)

    def map(self) -> Map:
        """Return the map that the vehicle is in."""
        return self._atlas.builder.map()

    def maps(self) -> dict[int, Map]:
        """Return by number each map since the last `clear`. The vehicle is in the last."""
        return self._atlas.maps()

    def surroundings(self) -> Raster | None:
        """Return the grid around the last place that the camera has been."""
        raster, level = self.grid.around(self.place, _NEARBY_TILES), self._atlas.builder.level
        drift = self._drift()
        return raster if drift is None or not raster else raster.moved(level @ drift @ level.T)

    def _drift(self) -> Array | None:
        """Return the matrix from the map's frame to the poses', if a loop has set them apart."""
        if not self._loops or self._loops.correction is None:
            return None
        level = self._atlas.builder.level
        return np.asarray(level.T @ inverse(self._loops.correction) @ level)

    def _end_loops(self) -> None:
        """Put the map back into the poses' frame, since the loop closer cannot follow a jump."""
        if (drift := self._drift()) is not None:
            self._atlas.move(drift)
            poses = self.trajectories[self._atlas.builder.number]
            poses |= {stamp: drift @ pose for stamp, pose in poses.items()}
        self._loops = None

    def _follow(self, frame: Frame) -> None:
        """Tell the atlas of the first pose, and of any jump, restart or change of frame."""
        assert frame.pose is not None
        last, self._last = self._last, _position(frame)
        jump = self._jumps.see(frame.header.stamp_ns, frame.pose)
        is_restart = self._has_new_odometry and frame.world == self.frame == LIDAR_WORLD
        self._has_new_odometry = False
        if last is not None and (jump or is_restart or frame.world != self.frame):
            is_near = math.dist(last, self._last) < _PAUSE_METRES < math.hypot(*self._last)
            if self._loops and jump and jump.correction is None and is_near and not is_restart:
                self._loops.interrupt()
            else:
                self._end_loops()
        builder = self._atlas.builder
        if last is None:
            self._atlas.enter(frame.world, find_up(frame, self.settings.drivable), self._last)
        elif is_restart:
            self._atlas.restart(last)
            self._triangulator = Triangulator()
        elif jump or frame.world != self.frame:
            up = find_up(frame, self.settings.drivable)
            self._atlas.jump(jump, frame.world, up, last, self._last)
            self._triangulator = Triangulator()
            self._unsettled = 0 if math.dist(last, self._last) > FAR else _UNSETTLED_FRAMES
        if self._atlas.builder is not builder and self._atlas.builder.number == builder.number:
            self.trajectories[builder.number].clear()

    def _observe(self, frame: Frame) -> None:
        builder = self._atlas.builder
        if self._atlas.is_checking or builder.frame in LASTING_FRAMES:
            self._loops = None
        elif not self._loops or self._loops.builder is not builder:
            self._loops = LoopCloser(builder, self.trajectories[builder.number])
        if self._loops:
            frame = self._loops.corrected(frame)
        assert frame.pose is not None
        self._note_pose(frame.header.stamp_ns, frame.pose)
        seen = self._observation(frame)
        if (outcome := self._atlas.add(seen, self.settings.min_sightings)) and self._loops:
            self._loops.note(seen, outcome.seen)
        if self.grid.has_new_level:
            self._warn_once(
                "the ground has several levels, or the poses' height has drifted; `drivable` shows "
                "the vehicle's level, and each is saved in a file of its own"
            )

    def _note_pose(self, stamp_ns: int, pose: Array) -> None:
        if self._keeps_trajectory:
            self.trajectories[self._atlas.builder.number][stamp_ns] = pose

    def _observation(self, frame: Frame) -> Observation:
        camera = frame.camera
        assert camera and frame.pose is not None
        if frame.blind:
            blank = np.full_like(frame.usable_labels, VOID)
            frame = replace(frame, usable_labels=blank, detections=())
        level = self._atlas.builder.level
        pose = level @ frame.pose
        viewpoint = (pose[:3, :3] @ camera.origin + pose[:3, 3]).tolist()
        self.place = round(viewpoint[0], 2), round(viewpoint[1], 2)
        ground, vehicle = self._ground(frame, pose), frame.vehicle
        found = self._sight(
            frame, camera, pose, viewpoint, None if vehicle is None else level @ vehicle
        )
        is_missed = partial(missed, frame, camera, pose, ground, self.settings.drivable)
        seen = Observation(viewpoint, found, is_missed, frame.rgb if frame.rgb.size else None)
        seen = seen._replace(stamp_ns=frame.header.stamp_ns)
        if frame.is_repeat:
            seen = seen._replace(missed=lambda candidates: [False] * len(candidates))
        # After a jump, wait for the pose to settle, since ground that is marked wrongly would stay.
        if self._unsettled:
            self._unsettled -= 1
        else:
            marks = self._mark(frame, camera, pose, ground)
            seen = seen._replace(marks=marks, place=self.place, fix=_fix(frame, level))
        return seen

    def _sight(
        self,
        frame: Frame,
        camera: CameraModel,
        pose: Array,
        viewpoint: list[float],
        vehicle: Array | None,
    ) -> list[Sighting]:
        bearings = sightings.bearings(frame, camera, pose)
        crossed = self._triangulator(bearings, viewpoint, vehicle)
        ranged = {own.detection: sightings.ranged(own, pose) for own in frame.measured}
        placed = (
            sightings.sighting(bearing, estimate, viewpoint)
            for bearing in bearings
            if (estimate := ranged.get(bearing.detection) or crossed.get(bearing))
        )
        return [own for own in placed if not sightings.is_on_a_roof(own, frame, pose)]

    def _ground(self, frame: Frame, pose: Array) -> Array | None:
        """Return the ground's upward normal in the optical frame, then the camera's height.

        Without the vehicle's frame in TF, the ground is taken to be level.
        """
        ground = (pose[2] * [1, 1, 1, 0]).round(2) if frame.ground is None else frame.ground.copy()
        ground[3] = self.settings.camera_height or ground[3]
        return ground if ground[3] > 0 else None

    def _mark(
        self, frame: Frame, camera: CameraModel, pose: Array, ground: Array | None
    ) -> Marks | None:
        drivable, marks = self.settings.drivable, None
        self.no_grid = _why_not_drivable(frame, drivable)
        if frame.points:
            marks = self._scanned(
                frame, frame.points, camera, pose, drivable, self.settings.clearance
            )
        elif ground is None:
            if not frame.unlocated:
                self.no_grid = "no drivable grid: set camera_height, or have base_footprint in TF"
        elif not frame.blind:
            marks = flat_ground(frame, camera, pose, ground, drivable)
        if self.no_grid:
            self._warn_once(self.no_grid)
        return marks

    def _warn_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            _log.warning("%s", message)


def _position(frame: Frame) -> Array:
    pose = frame.pose if frame.vehicle is None else frame.vehicle
    return np.asarray(pose)[:3, 3]


def _why_not_drivable(frame: Frame, drivable: tuple[str, ...]) -> str:
    if not drivable or class_table(tuple(frame.classes), drivable).any():
        return ""
    return (
        f"no drivable grid: the model has no class {' or '.join(map(repr, drivable))}; "
        f"set drivable to some of: {', '.join(filter(None, frame.classes))}"
    )


def _fix(frame: Frame, level: Array) -> tuple[float, float, float, float] | None:
    """Return x, y, latitude and longitude. Some drivers send 0, 0 while they have no fix."""
    if not frame.fix or not (frame.fix[0].latitude or frame.fix[0].longitude):
        return None
    fix, place = frame.fix
    x, y = (level[:2, :3] @ place).tolist()
    return round(x, 2), round(y, 2), fix.latitude, fix.longitude
