"""The scans, calibration and transforms seen lately, and which of them go with a frame."""

import logging
from collections import deque
from itertools import pairwise

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry import Geometry
from pdfnet_core.geometry.calibration import Calibration
from pdfnet_core.geometry.camera_model import CameraModel
from pdfnet_core.geometry.earth import Fix
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.geometry.rigid import inverse, move
from pdfnet_core.geometry.scan import Scan
from pdfnet_core.geometry.transforms import TransformTree
from pdfnet_core.geometry.view import PointsInView, view_cloud, view_depths, view_points
from pdfnet_core.locating import frame_checks

_SCANS_KEPT, _FIXES_KEPT = 32, 256

_log = logging.getLogger(__name__)


class Scene:
    def __init__(self) -> None:
        self.calibration: Calibration | None = None
        self.transforms = TransformTree()
        # Kept when time jumps back, since frames from before the jump are still to come.
        self.scans: deque[Scan] = deque(maxlen=_SCANS_KEPT)
        self.fixes: deque[Fix] = deque(maxlen=_FIXES_KEPT)
        self._said: set[str] = set()

    def add(self, item: Geometry) -> None:
        if isinstance(item, Scan):
            self.scans.appendleft(item)
        elif isinstance(item, Calibration):
            self.calibration = item
        elif isinstance(item, Fix):
            self.fixes.appendleft(item)
        else:
            self.transforms.add(item)

    def is_settled(self, stamp_ns: int, max_offset: float) -> bool:
        """Say whether no scan still to come could be nearer to a frame of this time."""
        if not self.scans or self.calibration is None:
            return False
        stamps = [scan.header.stamp_ns for scan in self.scans]
        half_periods = [abs(newer - older) / 2 for newer, older in pairwise(stamps)]
        near = min([max_offset * SECOND, *half_periods[:1]])
        return any(abs(stamp - stamp_ns) <= near for stamp in stamps) or any(
            older <= stamp_ns <= newer for newer, older in pairwise(stamps)
        )

    def has_transforms(self, header: Header) -> bool:
        """Say whether TF has all that takes the nearest scan to this frame."""
        scan, tree = self.nearest_scan(header.stamp_ns, np.inf), self.transforms
        source = header.frame_id if scan.is_depth_image else scan.header.frame_id
        target = self.fixed_frame(header.frame_id) or header.frame_id
        needed = [(header.frame_id, header.stamp_ns), *((source, ns) for ns in scan.span_ns)]
        return all(tree.has_reached(target, frame, stamp_ns) for frame, stamp_ns in needed)

    def fixed_frame(self, frame: str) -> str | None:
        """Return the fixed frame to measure motion in. `odom` comes first, as `map` may jump."""
        worlds = self.transforms.worlds(frame)
        steady = [own for own in worlds if own.endswith("odom")][:1]
        steady = steady or [own for own in worlds if not own.endswith("map")] or worlds
        return "odom" if "odom" in worlds else next(reversed(steady), None)

    def camera_model(
        self, header: Header, shape: tuple[int, ...], rectified: bool | None = None
    ) -> CameraModel:
        """Return the camera model for images of that height and width.

        `rectified` overrides what the calibration and the images' topic suggest.
        """
        calibration = self.calibration
        if calibration is None:
            raise PdfnetError("no camera_info has arrived; check its topic")
        if rectified is None:
            rectified, reason = calibration.guess_rectified()
            kind = "rectified" if rectified else "raw"
            self._say_once(f"the images are taken as {kind}, since {reason}; see image_kind")
        frame_checks.check_optical(self.transforms, header)
        is_in_tf = calibration.is_kittis or frame_checks.has_own_frame(
            self.transforms, header, calibration.baseline
        )
        if is_in_tf and not calibration.is_kittis and calibration.baseline.any():
            self._say_once(
                f"P's baseline is left out, since '{header.frame_id}' is that eye's frame"
            )
        return calibration.camera_model(shape, rectified, is_in_tf)

    def nearest_scan(self, stamp_ns: int, max_offset: float) -> Scan:
        """Return the scan nearest to that time. It must be within `max_offset` seconds."""
        if not self.scans:
            raise PdfnetError("no cloud or depth image has arrived; check its topic")
        scan = min(self.scans, key=lambda scan: abs(scan.header.stamp_ns - stamp_ns))
        offset = abs(scan.header.stamp_ns - stamp_ns) / SECOND
        if offset > max_offset:
            raise PdfnetError(
                f"the nearest scan is {offset:.3f} s from the image, over max_offset "
                f"({max_offset} s); put both sensors on one clock"
            )
        return scan

    def to_frame(self, target: str, header: Header) -> Array:
        """Return the matrix from the header's frame to `target`, at the header's time."""
        return self.transforms.lookup(target, header.frame_id, header.stamp_ns)

    def view(self, header: Header, camera: CameraModel, scan: Scan) -> PointsInView:
        """Return the scan's points in the optical frame as it was at the header's time."""
        if scan.is_depth_image:
            frame_checks.check_registered(self.transforms, header, scan.header)
            seen = view_depths(scan.points, camera)
            motion, _ = self._to_camera(header, header.frame_id, scan.span_ns)
            is_still = np.allclose(motion, np.eye(4))
            return seen if is_still else view_points(move(motion, seen.points), camera)
        first, last = self._to_camera(header, scan.header.frame_id, scan.span_ns)
        with np.errstate(all="ignore"):
            seen = view_cloud(scan, first, last, camera)
            frame_checks.check_cloud(header.frame_id, scan.points.T, first, len(seen.rows))
        return seen

    def _to_camera(self, header: Header, source: str, span_ns: tuple[int, int]) -> list[Array]:
        """Return the matrices from `source` at two times to the camera at the header's time."""
        lookup, camera = self.transforms.lookup, header.frame_id
        mounting = lookup(camera, source, header.stamp_ns)
        if world := self.fixed_frame(camera):
            try:
                from_world = inverse(lookup(world, camera, header.stamp_ns))
                return [from_world @ lookup(world, source, stamp_ns) for stamp_ns in span_ns]
            except PdfnetError as error:
                self._say_once(f"the motion between scan and image is not corrected: {error}")
        return [mounting, mounting]

    def _say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            _log.info("%s", message)
