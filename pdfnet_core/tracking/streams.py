"""Tracking when the frames of several cameras come mixed, as from two publishers on one topic."""

import itertools
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass

from pdfnet_core.arrays import Pixels
from pdfnet_core.detection.detection import Detection
from pdfnet_core.geometry.header import Header
from pdfnet_core.tracking.tracker import Tracker

_log = logging.getLogger(__name__)
_FORGOTTEN_AFTER_FRAMES = 8
_MIXED_AFTER_RETURNS = 5


@dataclass
class _Stream:
    tracker: Tracker
    camera: tuple[str, tuple[int, ...]]
    stamp_ns: int
    last_frame: int


class MultiCameraTracker:
    """Keeps a tracker for each camera. A frame's id, size and stamp say which one it is from."""

    def __init__(self) -> None:
        self._ids = itertools.count(1)
        self._streams: list[_Stream] = []
        self._frames = self._returns = 0

    def update(
        self, detections: Sequence[Detection], header: Header, rgb: Pixels
    ) -> list[Detection]:
        shape = rgb.shape[:2]
        stream = self._stream_of(header, shape)
        self._returns += stream.last_frame < self._frames
        if stream.last_frame < self._frames and self._returns == _MIXED_AFTER_RETURNS:
            _log.warning(
                "several cameras' frames are mixed, and are tracked apart; give each a topic"
            )
        self._frames += 1
        stream.stamp_ns, stream.last_frame = header.stamp_ns, self._frames
        stream.tracker.see(rgb)
        return stream.tracker.update(detections, header.stamp_ns, shape)

    def _stream_of(self, header: Header, shape: tuple[int, ...]) -> _Stream:
        (stamp_ns, frame_id), oldest = header, self._frames - _FORGOTTEN_AFTER_FRAMES
        self._streams = [stream for stream in self._streams if stream.last_frame > oldest]
        camera = frame_id, shape
        earlier = [s for s in self._streams if s.camera == camera and s.stamp_ns <= stamp_ns]
        if earlier:
            # A stream with an equal stamp comes last, since it may be a looping bag's last round.
            return min(earlier, key=lambda stream: stamp_ns - stream.stamp_ns or math.inf)
        self._streams.append(_Stream(Tracker(self._ids), camera, stamp_ns, self._frames))
        return self._streams[-1]
