"""The node that maps what segment_node detects, and the ground that can be driven on."""

import logging
import math
import sys
import time
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import numpy as np
import rclpy.task
from nav_msgs.msg import OccupancyGrid
from rclpy.callback_groups import ReentrantCallbackGroup
from std_srvs.srv import Trigger
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from pdfnet_core.errors import PdfnetError, explain
from pdfnet_core.frame import Frame
from pdfnet_core.geometry.header import Header
from pdfnet_core.geometry.transforms import strip_slash
from pdfnet_core.mapping.map import Map
from pdfnet_core.mapping.mapper import Mapper
from pdfnet_core.messages.topics import map_topics
from pdfnet_core.outputs.map_folder import MAP
from pdfnet_core.outputs.map_keeper import MapKeeper
from pdfnet_core.pipeline import SpatialPipeline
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
# A large map's landmarks are published less often, so that this takes no more of the time.
_PUBLISHING_SHARE = 0.05
_MOST_PUBLISHED = 10_000
# A save is begun early: the timer ticks once a second, and writing takes its time.
_TICK_SECONDS, _WRITING_SHARE = 1.0, 0.15
# With Python's 5 ms, each NumPy call of a frame would wait that long for the thread that saves.
_SWITCH_SECONDS = 0.0002
_LINGER_SECONDS = 0.3
_NOT_CONFIGURED = "the node is not configured"


class MapNode(LocatingNode[MapNodeSettings]):
    reads_fixes = True

    def __init__(self) -> None:
        super().__init__(
            "map_node", MapNodeSettings, "camera_info", ("map_frame", "camera_only", "pose_frame")
        )
        self._outputs: Publishers | None = None
        self._stamp_ns = self._count = 0
        # Not with the publishers, since an answer may still be owed when those are destroyed. In a
        # group of its own, a request that waits for the disk holds up no frame.
        self.create_service(
            Trigger, "save_map", self._save, callback_group=ReentrantCallbackGroup()
        )
        self.create_service(Trigger, "clear_map", self._clear)
        self.begin()

    def load(self) -> None:
        settings, folder, start = self.settings, self._folder(), None
        self._keeper = MapKeeper()
        if folder and (folder / MAP).exists():
            start = self._keeper.load(folder)
            if strip_slash(settings.map_frame) not in ("", start.frame):
                raise PdfnetError(
                    f"{folder / MAP} is in the frame '{start.frame}', not '{settings.map_frame}'; "
                    "set map_frame to that, or choose another map_folder"
                )
        try:
            self._mapper = Mapper(settings, start)
        except MemoryError:
            raise PdfnetError(f"the map in {folder} does not fit into memory; free some") from None
        self._saving: Future[None] | None = None
        self._unsaved, self._saved_at = "", time.monotonic()
        self._outputs = Publishers(self, _TOPICS, tuple(_TOPICS), LATCHED)
        self._publish_all()

    def make_pipeline(self) -> SpatialPipeline:
        return SpatialPipeline(self.settings, not self.settings.camera_only, self._mapper)

    def change(self, settings: MapNodeSettings) -> None:
        if self._outputs:
            self._mapper.settings = settings

    def use(self, frame: Frame) -> str:
        if frame.unmapped:
            return f"not mapped: {frame.unmapped}"
        self._stamp_ns = frame.header.stamp_ns
        self._stale.update(_TOPICS)
        is_alone = frame.unlocated and frame.points is None
        return f"mapped from the camera alone: {frame.unlocated}" if is_alone else ""

    def watch(self) -> None:
        self._save_when_due()
        super().watch()
        self._publish()

    def caution(self) -> str:
        return self._unsaved or super().caution() or self._mapper.no_grid

    def figures(self) -> dict[str, Any]:
        return {"landmarks": self._count}

    def stop(self) -> None:
        try:
            self.flush()
        finally:
            self._save_for_good()
            super().stop()
        self._publish()

    def unload(self) -> None:
        if self._outputs:
            self._save_for_good()
            self._keeper.close()
            self._outputs.close()
        self._outputs = None

    def _folder(self) -> Path | None:
        chosen = self.settings.map_folder
        return Path(chosen).expanduser().resolve() if chosen else None

    def _publish_all(self) -> None:
        self._stale, self._landmarks_due = set(_TOPICS), 0.0
        self._publish()

    def _publish(self) -> None:
        assert self._outputs
        started, mapper, landmarks = time.thread_time(), self._mapper, []
        due = self._stale & set(
            _TOPICS if time.monotonic() >= self._landmarks_due else ["drivable"]
        )
        if not (due and mapper.frame):
            return
        if "landmarks" in due:
            landmarks = mapper.landmarks.believed()
            self._count = len(landmarks)
        if len(landmarks) > _MOST_PUBLISHED:
            places = Map(mapper.frame, landmarks, up=mapper.up).landmark_places()
            nearest = np.linalg.norm(places - mapper.place, axis=1).argsort()[:_MOST_PUBLISHED]
            landmarks = [landmarks[index] for index in np.sort(nearest)]
        header = build.header(Header(self._stamp_ns, mapper.frame))
        topics = map_topics(build, header, landmarks, mapper.surroundings(), mapper.up)
        self._outputs.publish({name: make for name, make in topics.items() if name in due})
        self._stale -= due
        if "landmarks" in due:
            seconds = time.thread_time() - started
            self._landmarks_due = time.monotonic() + seconds / _PUBLISHING_SHARE

    def _save_when_due(self) -> None:
        if self._saving and not self._saving.done():
            return
        if self._saving:
            self._unsaved, self._saving = _failure(self._saving), None
            if self._unsaved:
                self.throttle.warn("unsaved", self._unsaved)
        period = self.settings.save_period * (1 - _WRITING_SHARE) - _TICK_SECONDS
        if time.monotonic() >= self._saved_at + period:
            self._saved_at = time.monotonic()
            self._saving = self._keeper.save_changes(self._mapper.maps(), self._folder())

    def _save_for_good(self) -> None:
        if failure := _failure(self._keeper.save_changes(self._mapper.maps(), self._folder())):
            _log.error("%s", failure)

    async def _save(self, _: Any, response: Any) -> Any:
        try:
            if not self._outputs:
                raise PdfnetError(_NOT_CONFIGURED)
            if not self._mapper.frame:
                raise PdfnetError("nothing is mapped yet; the node's diagnosis says why")
            saving = self._keeper.save(self._mapper.maps(), self._folder())
            done = rclpy.task.Future(executor=self.executor)
            saving.add_done_callback(lambda _: self._wake(done))
            await done
            response.success, response.message = True, str(saving.result())
        except (PdfnetError, OSError) as error:
            response.message = explain(error)
            _log.warning("the map is not saved: %s", response.message)
        return response

    def _wake(self, done: Any) -> None:
        done.set_result(None)
        if executor := self.executor:
            executor.wake()

    def _clear(self, _: Any, response: Any) -> Any:
        if not self._outputs:
            response.message = _NOT_CONFIGURED
            return response
        self._mapper.clear()
        self._publish_all()
        response.success = True
        return response


def _failure(saving: "Future[None]") -> str:
    try:
        saving.result()
    except (PdfnetError, OSError) as error:
        return f"the map is not saved: {explain(error)}"
    return ""


def main(stopping: Stopping) -> None:
    sys.setswitchinterval(_SWITCH_SECONDS)
    deadline = math.inf

    def has_lingered() -> bool:
        """The frames that came just before the signal still wait in their queues."""
        nonlocal deadline
        if stopping():
            deadline = min(deadline, time.monotonic() + _LINGER_SECONDS)
        return time.monotonic() > deadline

    run_node(MapNode, has_lingered)
