"""The node that maps what segment_node detects, and the ground that can be driven on."""

import sys
from typing import Any

import rclpy.task
from nav_msgs.msg import OccupancyGrid
from rclpy.callback_groups import ReentrantCallbackGroup
from std_srvs.srv import Trigger
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from pdfnet_core.errors import PdfnetError, explain
from pdfnet_core.frame import Frame
from pdfnet_core.messages.map_updates import MapUpdates
from pdfnet_core.outputs.live_map import LiveMap
from pdfnet_core.pipeline import SpatialPipeline
from pdfnet_ros.locating_node import LocatingNode
from pdfnet_ros.messages import LATCHED, build
from pdfnet_ros.place_topics import PlaceTopics
from pdfnet_ros.publishers import Publishers
from pdfnet_ros.runtime import log_through
from pdfnet_ros.settings import MapNodeSettings

_TOPICS = {
    "landmarks": Detection3DArray,
    "landmark_markers": MarkerArray,
    "drivable": OccupancyGrid,
}
# With Python's 5 ms, each NumPy call of a frame would wait that long for the thread that saves.
_SWITCH_SECONDS = 0.0002
_FIXED = ("map_frame", "camera_only", "pose_frame", "localize", "read_only")
_NOT_CONFIGURED = "the node is not configured"


class MapNode(LocatingNode[MapNodeSettings]):
    # The frames that came just before a signal still wait in their queues, and belong in the map.
    drain_seconds = 0.3

    def __init__(self) -> None:
        super().__init__("map_node", MapNodeSettings, "camera_info", _FIXED)
        log_through(self, "pdfnet_core.mapping", "pdfnet_core.outputs")
        sys.setswitchinterval(_SWITCH_SECONDS)
        self._outputs: Publishers | None = None
        # The services outlive the publishers, since an answer may still be owed at cleanup. In a
        # callback group of its own, a request that waits for the disk holds up no frame.
        self.create_service(
            Trigger, "save_map", self._save, callback_group=ReentrantCallbackGroup()
        )
        self.create_service(Trigger, "clear_map", self._clear)

    def load(self) -> None:
        self._map = LiveMap(self.settings)
        self._outputs = Publishers(self, _TOPICS, tuple(_TOPICS), LATCHED)
        self._updates = MapUpdates(self._map.mapper, build, self._outputs.publish)
        localizer = self._map.localizer
        self._place = localizer and PlaceTopics(self, localizer, self._map.mapper.frame)

    def make_pipeline(self) -> SpatialPipeline:
        return SpatialPipeline(self.settings, not self.settings.camera_only, self._map.mapper)

    def start(self) -> None:
        super().start()
        self._fixes = self.feed.subscribe_to_fixes(self)

    def change(self, settings: MapNodeSettings) -> None:
        if self._outputs:
            self._map.change(settings)

    def use(self, frame: Frame) -> str:
        if frame.unlocalized:
            return f"no pose in the map; {frame.unlocalized}"
        if frame.unmapped:
            return f"not mapped: {frame.unmapped}"
        if self._place:
            self._place.publish(frame, self.settings.transform_tolerance)
        self._updates.note_change(frame.header.stamp_ns)
        is_alone = frame.unlocated and frame.points is None
        return f"mapped from the camera alone: {frame.unlocated}" if is_alone else ""

    def tick(self) -> None:
        self._map.save_when_due()
        if self._map.unsaved:
            self.throttle.warn("unsaved", self._map.unsaved)
        super().tick()
        self._updates.publish_changes()

    def warning(self) -> str:
        return self._map.unsaved or super().warning() or self._map.mapper.no_grid

    def diagnostic_values(self) -> dict[str, Any]:
        place = {"place": self._map.localizer.state} if self._map.localizer else {}
        return {"landmarks": self._updates.landmark_count, **place}

    def stop(self) -> None:
        try:
            self.flush()
        finally:
            self._map.save_and_wait()
            self.destroy_subscription(self._fixes)
            super().stop()
        self._updates.publish_changes()

    def unload(self) -> None:
        if self._outputs:
            self._map.close()
            self._outputs.close()
            if self._place:
                self._place.close()
        self._outputs = None

    async def _save(self, _: Any, response: Any) -> Any:
        try:
            if not self._outputs:
                raise PdfnetError(_NOT_CONFIGURED)
            saving = self._map.save_on_request()
            done = rclpy.task.Future(executor=self.executor)
            saving.add_done_callback(lambda _: self._wake(done))
            await done
            response.success, response.message = True, str(saving.result())
        except (PdfnetError, OSError) as error:
            response.message = explain(error)
            self.log.warning("the map is not saved: %s", response.message)
        return response

    def _wake(self, done: Any) -> None:
        done.set_result(None)
        if executor := self.executor:
            executor.wake()

    def _clear(self, _: Any, response: Any) -> Any:
        if not self._outputs:
            response.message = _NOT_CONFIGURED
            return response
        if self._place:
            response.message = "the map is in use for localising; start the node without localize"
            return response
        self._map.mapper.clear()
        self._updates.publish_all()
        response.success = True
        return response
