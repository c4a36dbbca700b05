"""A drive's located frames, one by one, into its map."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from pdfnet_core.arrays import Array
from pdfnet_core.geometry.earth import Fix
from pdfnet_core.geometry.jumps import Jumps
from pdfnet_core.geometry.lens import Lens
from pdfnet_core.geometry.transforms import plain
from pdfnet_core.mapping import sightings
from pdfnet_core.mapping.absence import missed
from pdfnet_core.mapping.grid import Grid, Raster
from pdfnet_core.mapping.ground import ScannedGround, flat_ground
from pdfnet_core.mapping.landmark import Landmark
from pdfnet_core.mapping.landmarks import Landmarks
from pdfnet_core.mapping.triangulation import Triangulator
from pdfnet_core.perception.locator import Located
from pdfnet_core.settings import setting

_log = logging.getLogger(__name__)
_PATH_STEP, _FIX_STEP = 0.5, 2.0
_UNSETTLED_FRAMES = 2
_NEARBY_CELLS = 896


@dataclass(frozen=True)
class MapSettings:
    map_frame: str = setting("", "The map's frame; empty for the root of the camera's TF tree.")
    camera_only: bool = setting(False, "Ignore the lidar or the depth.")
    min_sightings: int = setting(4, "How many must agree to make a landmark.", 1, 12)
    drivable: tuple[str, ...] = setting(("road", "sidewalk"), "The classes that are free ground.")
    clearance: float = setting(2.0, "Metres above the road from which nothing is an obstacle.", 0)
    camera_height: float = setting(0.0, "Metres above the ground; 0 to take it from TF.", 0, 100)


@dataclass(frozen=True)
class Map:
    frame: str
    landmarks: Sequence[Landmark] = ()
    path: Sequence[tuple[float, float]] = ()
    """Places that the camera has been, each only once."""
    fixes: Sequence[tuple[float, float, float, float]] = ()
    """Places whose x, y, latitude and longitude are all known."""
    grid: Grid = field(default_factory=Grid, compare=False)


class Mapper:
    def __init__(self, settings: MapSettings, start: Map | None = None) -> None:
        self.settings = settings
        self._lacks_height = False
        self.begin(start or Map(plain(settings.map_frame)))

    def begin(self, start: Map) -> None:
        """Forget all else."""
        self.frame, self.landmarks, self.grid = start.frame, Landmarks(start.landmarks), start.grid
        self._path = {_square(place, _PATH_STEP): place for place in start.path}
        self._fixes = {_square(fix, _FIX_STEP): fix for fix in start.fixes}
        self._jumps, self._triangulator, self._scanned = Jumps(), Triangulator(), ScannedGround()
        self._unsettled = 0
        self._place = start.path[-1] if start.path else (0.0, 0.0)

    def add(self, located: Located) -> None:
        lens, pose = located.lens, located.pose
        if lens is None or pose is None:
            return
        if located.world != self.frame:
            self.begin(Map(located.world))
        if jump := self._jumps.see(located.frame.header.stamp_ns, pose):
            self.landmarks.jump(jump.correction)
            self._triangulator, self._unsettled = Triangulator(), _UNSETTLED_FRAMES
        eye = (pose[:3, :3] @ lens.origin + pose[:3, 3]).tolist()
        self._add_objects(located, lens, pose, eye)
        self._place = round(eye[0], 2), round(eye[1], 2)
        # One stray pose would leave its piece of road behind for good.
        if self._unsettled:
            self._unsettled -= 1
            return
        self._add_ground(located, lens, pose)
        self._path.setdefault(_square(self._place, _PATH_STEP), self._place)
        if located.fix:
            self._add_fix(*located.fix)

    def map(self) -> Map:
        path, fixes = list(self._path.values()), list(self._fixes.values())
        return Map(self.frame, self.landmarks.believed(), path, fixes, self.grid)

    def surroundings(self) -> Raster | None:
        """Return the grid around the last place that the camera has been."""
        return self.grid.raster(_NEARBY_CELLS, self._place)

    def _add_objects(self, located: Located, lens: Lens, pose: Array, eye: list[float]) -> None:
        bearings = sightings.bearings(located.frame, lens, pose)
        crossed = self._triangulator(bearings, eye, located.vehicle)
        ranged = {own.detection: sightings.ranged(own, pose) for own in located.measured}
        seen = [
            sightings.sighting(bearing, spot, eye)
            for bearing in bearings
            if (spot := ranged.get(bearing.detection) or crossed.get(bearing))
        ]
        is_missed = partial(missed, located, lens, pose)
        self.landmarks.add(seen, eye, is_missed, self.settings.min_sightings, located.frame.rgb)

    def _add_ground(self, located: Located, lens: Lens, pose: Array) -> None:
        frame, settings = located.frame, self.settings
        if located.points:
            self.grid.add(
                self._scanned(frame, located.points, pose, settings.drivable, settings.clearance)
            )
            return
        # Without the vehicle's own frame, the ground is taken to be level.
        ground = (
            (pose[2] * [1, 1, 1, 0]).round(2) if located.ground is None else located.ground.copy()
        )
        ground[3] = settings.camera_height or ground[3]
        if ground[3] > 0:
            self.grid.add(flat_ground(frame, lens, pose, ground, settings.drivable))
        elif not (self._lacks_height or located.problem):
            self._lacks_height = True
            _log.warning("no drivable grid: set camera_height, or have base_footprint in TF")

    def _add_fix(self, fix: Fix, place: Array) -> None:
        entry = round(float(place[0]), 2), round(float(place[1]), 2), fix.latitude, fix.longitude
        self._fixes[_square(entry, _FIX_STEP)] = entry


def _square(place: Sequence[float], side: float) -> tuple[int, int]:
    return int(place[0] // side), int(place[1] // side)
