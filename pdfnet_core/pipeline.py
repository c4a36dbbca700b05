"""A frame's whole way, one step to a line. The nodes, `pdfnet segment` and `Detector` all take it.

`ImagePipeline` has the steps that need only the picture. `SpatialPipeline` has those that wait
for a calibration, a scan and a pose.
"""

import time
from pathlib import Path

from pdfnet_core.classes import LabelSet
from pdfnet_core.detection.blindness import find_blindness
from pdfnet_core.detection.ego import without_ego
from pdfnet_core.detection.ignore_mask import IgnoreMask
from pdfnet_core.detection.objects import find_objects
from pdfnet_core.detection.settings import DetectionSettings
from pdfnet_core.detection.signals import SignalReader
from pdfnet_core.errors import PdfnetError
from pdfnet_core.frame import Frame
from pdfnet_core.geometry import Geometry
from pdfnet_core.locating.freezing import FreezeDetector
from pdfnet_core.locating.outlier_gate import OutlierGate
from pdfnet_core.locating.placing import place_detections
from pdfnet_core.locating.poses import Poses
from pdfnet_core.locating.scene import Scene
from pdfnet_core.locating.settings import LocateSettings
from pdfnet_core.locating.synchronizer import Synchronizer
from pdfnet_core.mapping.mapper import Mapper
from pdfnet_core.segmenter import Segmenter
from pdfnet_core.stopwatch import timed
from pdfnet_core.tracking.streams import MultiCameraTracker


class ImagePipeline:
    """To change settings in mid-drive and keep the ids, hand the tracker on to a new pipeline."""

    def __init__(
        self,
        segmenter: Segmenter,
        settings: DetectionSettings,
        tracker: MultiCameraTracker | None = None,
    ) -> None:
        self.segmenter, self._settings, self.tracker = (
            segmenter,
            settings,
            tracker or MultiCameraTracker(),
        )
        self.classes = LabelSet(segmenter.classes, segmenter.palette)
        mask = settings.ignore_mask
        self._ignore_mask = IgnoreMask(Path(mask).expanduser()) if mask else None
        self._reader = SignalReader(settings.reader, segmenter.checksum, settings.min_chance)
        settings.warn_of_lacking(segmenter.detectable)

    def __call__(self, frame: Frame) -> Frame:
        """Fill in the frame's labels and detections, and return it."""
        self.label(frame)
        self.track(frame)
        return frame

    def label(self, frame: Frame) -> None:
        """Take the steps that need no earlier frame. Several threads may do so at once."""
        self._segment(frame)
        self._ignore(frame)
        self._detect(frame)
        self._read(frame)
        self._void_blindness(frame)

    @timed("tracking")
    def track(self, frame: Frame) -> None:
        """Give the detections their ids. The frames must come in order."""
        if self._settings.track:
            frame.detections = self.tracker.update(frame.detections, frame.header, frame.rgb)

    @timed("the network")
    def _segment(self, frame: Frame) -> None:
        started = time.monotonic()
        found = self.segmenter(frame.rgb)
        frame.engine_seconds = time.monotonic() - started
        frame.classes, frame.palette = self.classes.names, self.classes.palette
        frame.labels, frame.confidence = found.labels, found.confidence
        frame.box_maps, frame.usable_labels = found.box_maps, without_ego(found)

    def _ignore(self, frame: Frame) -> None:
        if self._ignore_mask:
            frame.usable_labels = self._ignore_mask(frame.usable_labels)

    @timed("detecting")
    def _detect(self, frame: Frame) -> None:
        settings = self._settings
        frame.detections = find_objects(
            frame.usable_labels,
            frame.confidence,
            frame.classes,
            settings.classes,
            settings.min_chance,
            settings.min_area,
            settings.min_score,
            frame.box_maps,
            self._reader.min_detector_score,
        )

    @timed("reading signs and lights")
    def _read(self, frame: Frame) -> None:
        frame.detections = self._reader(frame.detections, frame.rgb)

    @timed("checking the view")
    def _void_blindness(self, frame: Frame) -> None:
        blindness = find_blindness(frame.rgb)
        frame.blind = blindness.cause
        frame.usable_labels = blindness.voided(frame.usable_labels, frame.classes)


class SpatialPipeline:
    """Takes labelled frames and geometry in any order. Each frame comes out once, and in order."""

    def __init__(
        self, settings: LocateSettings, uses_scans: bool = True, mapper: Mapper | None = None
    ) -> None:
        self.settings, self.uses_scans, self.scene = settings, uses_scans, Scene()
        self._synchronizer = Synchronizer(self.scene, uses_scans)
        self._outlier_gate, self._freeze_detector = OutlierGate(self.scene), FreezeDetector()
        self.mapper = mapper
        # Once there is a map, its frame holds, whichever of TF's links come first this time.
        self._poses = Poses(self.scene, mapper.frame, mapper.is_localizing) if mapper else None
        if mapper:
            mapper.restart_lidar_odometry()

    def add(self, item: Frame | Geometry) -> list[Frame]:
        """Return the frames that this item completes, or that have waited too long."""
        self._synchronizer.add(item)
        ready = self._synchronizer.ready(self.settings, self._poses)
        return [self._finish(frame) for frame in ready]

    def flush(self) -> list[Frame]:
        """Return all frames that still wait, since the input has ended or paused."""
        frames = [self._finish(frame) for frame in self._synchronizer.flush()]
        if self.mapper:
            self.mapper.flush()
        return frames

    def _finish(self, frame: Frame) -> Frame:
        self._locate(frame)
        self._map(frame)
        return frame

    @timed("locating")
    def _locate(self, frame: Frame) -> None:
        scene, settings, header = self.scene, self.settings, frame.header
        frame.unlocated = ""
        try:
            # Another node's pipeline, with the same settings, may have measured it already.
            if frame.points is None:
                self._measure(frame)
            if self.uses_scans:
                frame.placements = self._outlier_gate(frame.measured, header)
            frame.target_frame = settings.target_frame or header.frame_id
            frame.to_target = scene.to_frame(frame.target_frame, header)
        except PdfnetError as error:
            frame.unlocated = str(error)

    def _measure(self, frame: Frame) -> None:
        scene, settings, header = self.scene, self.settings, frame.header
        frame.camera = scene.camera_model(header, frame.labels.shape, settings.is_rectified)
        if self.uses_scans:
            frame.scan = scene.nearest_scan(header.stamp_ns, settings.max_offset)
            frame.points = scene.view(header, frame.camera, frame.scan)
            frame.measured = place_detections(frame, frame.points, settings)

    @timed("mapping")
    def _map(self, frame: Frame) -> None:
        if self._poses:
            self._poses.add_to(frame)
        self._freeze_detector.check(frame)
        if self.mapper:
            self.mapper.add(frame)
