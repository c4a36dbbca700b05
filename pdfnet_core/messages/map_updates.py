"""Which parts of a growing map are published, and how often."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from pdfnet_core.geometry.header import Header
from pdfnet_core.mapping.landmark import Landmark
from pdfnet_core.mapping.map import Map
from pdfnet_core.mapping.mapper import Mapper
from pdfnet_core.messages.builder import Messages
from pdfnet_core.messages.topics import Topics, map_topics

_MOST_LANDMARKS = 10_000
# A large map's landmarks are published less often, so that they take no more than this of a core.
_LANDMARKS_SHARE = 0.05


class MapUpdates:
    def __init__(self, mapper: Mapper, build: Messages, publish: Callable[[Topics], None]) -> None:
        self._mapper, self._build, self._publish = mapper, build, publish
        self.landmark_count = self._stamp_ns = 0
        self.publish_all()

    def note_change(self, stamp_ns: int) -> None:
        """Note that a frame with this stamp has been mapped."""
        self._stamp_ns = stamp_ns
        self._has_new_grid = self._has_new_landmarks = True

    def publish_all(self) -> None:
        self.note_change(self._stamp_ns)
        self._landmarks_due = 0.0
        self.publish_changes()

    def publish_changes(self) -> None:
        """Publish what has changed since it was last published, if it is due."""
        mapper, started = self._mapper, time.thread_time()
        are_landmarks_due = self._has_new_landmarks and time.monotonic() >= self._landmarks_due
        if not (mapper.frame and (self._has_new_grid or are_landmarks_due)):
            return
        landmarks = mapper.believed() if are_landmarks_due else []
        header = self._build.header(Header(self._stamp_ns, mapper.frame))
        topics = map_topics(
            self._build, header, self._nearest(landmarks), mapper.surroundings(), mapper.up
        )
        grid = {"drivable": topics.pop("drivable")}
        if self._has_new_grid:
            self._publish(grid)
            self._has_new_grid = False
        if are_landmarks_due:
            self._publish(topics)
            self._has_new_landmarks, self.landmark_count = False, len(landmarks)
            seconds = time.thread_time() - started
            self._landmarks_due = time.monotonic() + seconds / _LANDMARKS_SHARE

    def _nearest(self, landmarks: Sequence[Landmark]) -> Sequence[Landmark]:
        """Return at most `_MOST_LANDMARKS`, those nearest to the camera, in their own order."""
        if len(landmarks) <= _MOST_LANDMARKS:
            return landmarks
        mapper = self._mapper
        places = Map(mapper.frame, landmarks, up=mapper.up).landmark_places()
        nearest = np.linalg.norm(places - mapper.place, axis=1).argsort()[:_MOST_LANDMARKS]
        return [landmarks[index] for index in np.sort(nearest)]
