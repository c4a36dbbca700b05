"""The node that maps what segment_node detects, and the ground that can be driven on."""

import logging
import time
from pathlib import Path
from typing import Any

from nav_msgs.msg import OccupancyGrid
from std_srvs.srv import Trigger
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from pdfnet_core.errors import PdfnetError, explain
from pdfnet_core.geometry.header import Header
from pdfnet_core.geometry.transforms import plain
from pdfnet_core.mapping.mapper import Map, Mapper
from pdfnet_core.outputs.map_folder import MAP, load_map, save_map
from pdfnet_core.outputs.topics import map_topics
from pdfnet_core.perception.locator import Located, Locator
from pdfnet_core.pipeline import Survey
from pdfnet_ros.locating_node import LocatingNode
from pdfnet_ros.managed_node import run_node
from pdfnet_ros.messages import LATCHED, build
from pdfnet_ros.outputs import Publishers
from pdfnet_ros.runtime import Stopping
from pdfnet_ros.settings import MapNodeSettings

_log = logging.getLogger(__name__)
_TOPICS = {
    "landmarks": Detection3DArray,
    "landmark_markers": MarkerArray,
    "drivable": OccupancyGrid,
}
# A large map is published less often, so that this takes no more of the time.
_PUBLISHING_SHARE = 0.05


class MapNode(LocatingNode[MapNodeSettings]):
    reads_fixes = True

    def __init__(self) -> None:
        super().__init__("map_node", MapNodeSettings, "camera_info", ("map_frame", "camera_only"))
        self._outputs: Publishers | None = None
        self._offered: list[Any] = []
        self._stamp_ns, self._due, self._count = 0, 0.0, 0
        self.begin()

    def load(self) -> None:
        settings, start = self.settings, None
        folder = Path(settings.map_folder).expanduser().resolve()
        # The one folder whose map may be replaced: the one that this map came from or went to.
        self._own_folder = folder if settings.map_folder and (folder / MAP).exists() else None
        if self._own_folder:
            start = load_map(folder)
            if plain(settings.map_frame) not in ("", start.frame):
                raise PdfnetError(
                    f"{folder / MAP} is in the frame '{start.frame}', not '{settings.map_frame}'; "
                    "set map_frame to that, or choose another map_folder"
                )
        self._frame = start.frame if start else plain(settings.map_frame)
        self._mapper = Mapper(settings, start)
        self._outputs = Publishers(self, _TOPICS, tuple(_TOPICS), LATCHED)
        self._offered = [
            self.create_service(Trigger, "save_map", self._save),
            self.create_service(Trigger, "clear_map", self._clear),
        ]
        self._publish()

    def make_survey(self) -> Survey:
        locator = Locator(self.settings, not self.settings.camera_only, self._frame)
        return Survey(locator, self._mapper)

    def change(self, settings: MapNodeSettings) -> None:
        if self._outputs:
            self._mapper.settings = settings

    def use(self, located: Located) -> str:
        if located.lens is None or located.pose is None:
            return f"not mapped: {located.unposed if located.lens else located.problem}"
        self._stamp_ns, self._has_changed = located.frame.header.stamp_ns, True
        return located.problem and f"mapped from the camera alone: {located.problem}"

    def watch(self) -> None:
        super().watch()
        if self._has_changed and time.monotonic() >= self._due:
            self._publish()

    def figures(self) -> dict[str, Any]:
        return {"landmarks": self._count}

    def unload(self) -> None:
        if self._outputs:
            self._outputs.close()
        while self._offered:
            self.destroy_service(self._offered.pop())
        self._outputs = None

    def _publish(self) -> None:
        assert self._outputs
        started, mapper = time.thread_time(), self._mapper
        landmarks = mapper.landmarks.believed()
        if mapper.frame:
            header = build.header(Header(self._stamp_ns, mapper.frame))
            self._outputs.publish(map_topics(build, header, landmarks, mapper.surroundings()))
        self._count, self._has_changed = len(landmarks), False
        self._due = time.monotonic() + (time.thread_time() - started) / _PUBLISHING_SHARE

    def _save(self, _: Any, response: Any) -> Any:
        dated = time.strftime("pdfnet_map_%Y-%m-%d_%H-%M-%S")
        folder = Path(self.settings.map_folder or dated).expanduser().resolve()
        try:
            if not self._mapper.frame:
                raise PdfnetError("nothing is mapped yet; the node's diagnosis says why")
            if folder != self._own_folder and (folder / MAP).exists():
                raise PdfnetError(
                    f"{folder / MAP} is another map, and is kept; set another map_folder"
                )
            save_map(folder, self._mapper.map())
            self._own_folder, response.success, response.message = folder, True, str(folder / MAP)
        except (PdfnetError, OSError) as error:
            response.message = explain(error)
            _log.warning("the map is not saved: %s", response.message)
        return response

    def _clear(self, _: Any, response: Any) -> Any:
        self._mapper.begin(Map(self._mapper.frame))
        self._publish()
        response.success = True
        return response


def main(stopping: Stopping) -> None:
    run_node(MapNode, stopping)
