"""Mapping a drive into a saved map, at the places where the localiser puts its frames."""

from collections.abc import Iterable
from dataclasses import replace

from pdfnet_core.errors import PdfnetError
from pdfnet_core.frame import Frame
from pdfnet_core.mapping.landmark import Landmark
from pdfnet_core.mapping.localization.comparison import Comparison
from pdfnet_core.mapping.localization.localizer import Localizer, Visit
from pdfnet_core.mapping.map import Map
from pdfnet_core.mapping.mapper import Mapper, MapSettings
from pdfnet_core.mapping.sightings import sighting
from pdfnet_core.mapping.triangulation import Triangulator

_FEWEST_LANDMARKS = 5


class LocalizingMapper(Mapper):
    """Takes the frames' poses for odometry. A frame is mapped only once its place is confirmed."""

    is_localizing = True

    def __init__(
        self,
        settings: MapSettings,
        start: Map,
        keeps_trajectory: bool = False,
        is_read_only: bool = False,
    ) -> None:
        if len(start.landmarks) < _FEWEST_LANDMARKS:
            raise PdfnetError(
                f"the map has {len(start.landmarks)} landmarks, which are too few to find a "
                "place by; map a longer drive"
            )
        frame = _own_frame(settings.map_frame or start.frame, bool(settings.map_frame))
        super().__init__(settings, replace(start, frame=frame, changes=None), keeps_trajectory)
        self.localizer = Localizer(start, settings.drivable)
        self._is_read_only, self._comparison = is_read_only, Comparison(start.landmarks)
        self._map: Map | None = start
        self._places, self._track_number = start.landmark_places(), 0

    def add(self, frame: Frame) -> None:
        if frame.camera and frame.pose is not None:
            self._take(self.localizer.add(frame))

    def flush(self) -> None:
        self._take(self.localizer.flush())

    def take_reviews(self, reviewed: list[Landmark], reviews: int) -> None:
        if reviews > self.map().reviews:
            super().take_reviews(reviewed, reviews)
            self._map = None

    def believed(self) -> list[Landmark]:
        return self._comparison.sift(super().believed())

    def map(self) -> Map:
        """Return the map with this drive's changes, or the saved one itself if nothing is added."""
        if self._map is None:
            landmarks = self.believed()
            changes = self._comparison.changes(landmarks)
            self._map = replace(super().map(), landmarks=landmarks, changes=changes)
        return self._map

    def maps(self) -> dict[int, Map]:
        return {0: self.map()}

    def _take(self, visits: Iterable[Visit]) -> None:
        for visit in visits:
            assert visit.to_map is not None
            pose = visit.to_map @ visit.pose
            self._note_pose(visit.header.stamp_ns, pose)
            if visit.track_number != self._track_number:
                self._track_number, self._triangulator = visit.track_number, Triangulator()
            if self._is_read_only:
                x, y = (self._atlas.builder.level @ pose)[:2, 3].tolist()
                self.place = x, y
            elif visit.frame:
                self._add_visit(visit, visit.frame.moved(visit.to_map))

    def _add_visit(self, visit: Visit, frame: Frame) -> None:
        seen, ranged = self._observation(frame), {own.detection for own in frame.measured}
        sightings = list(seen.sightings)
        for row, own in enumerate(sightings):
            # A triangulation can be metres off along its ray, and would then make a twin.
            if (found := own.bearing.detection) in visit.matched and found not in ranged:
                x, y = self._places[visit.matched[found]].tolist()
                estimate = own.estimate._replace(x=x, y=y)
                sightings[row] = sighting(own.bearing, estimate, list(own.viewpoint))
        seen = seen._replace(sightings=sightings)
        if not visit.is_sure:
            # Its pose is confirmed only roughly, so it may look past a thin landmark.
            seen = seen._replace(missed=lambda candidates: [False] * len(candidates))
        outcome = self._atlas.builder.add(seen, self.settings.min_sightings)
        self._comparison.add(outcome, visit.matched.values(), self.landmarks)
        self._map = None


def _own_frame(name: str, is_chosen: bool) -> str:
    """Return the map's frame. One that odometry may be in, such as `odom`, becomes `map`."""
    name = name.lstrip("/")
    is_own = "odom" not in name and (is_chosen or name.endswith(("map", "utm", "earth")))
    return name if is_own else "map"
