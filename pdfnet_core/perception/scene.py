"""The scans, calibration and transforms seen lately, and which of them go with a frame."""

from collections import deque
from itertools import pairwise

from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry import Geometry
from pdfnet_core.geometry.camera import Camera
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.geometry.scan import Scan
from pdfnet_core.geometry.transforms import TransformTree
from pdfnet_core.perception.locate import PointsInView, fit_projection, sight_cloud, sight_depths

DEFAULT_MAX_OFFSET = 0.06
MAX_WAITING_FRAMES = 8
_SCANS_KEPT = 32


class Scene:
    def __init__(self) -> None:
        self._scans: deque[Scan] = deque(maxlen=_SCANS_KEPT)
        self._camera: Camera | None = None
        self._transforms = TransformTree()

    def add(self, item: Geometry) -> None:
        if isinstance(item, Scan):
            # Kept when time jumps back, since frames from before the jump are still to come.
            self._scans.appendleft(item)
        elif isinstance(item, Camera):
            self._camera = item
        else:
            self._transforms.add(item)

    def is_settled(self, stamp_ns: int, max_offset: float = DEFAULT_MAX_OFFSET) -> bool:
        """Say whether no scan still to come could be nearer to a frame of this time."""
        if not self._scans or self._camera is None:
            return False
        stamps = [scan.header.stamp_ns for scan in self._scans]
        half_periods = [abs(newer - older) / 2 for newer, older in pairwise(stamps)]
        near = min([max_offset * SECOND, *half_periods[:1]])
        return any(abs(stamp - stamp_ns) <= near for stamp in stamps) or any(
            older <= stamp_ns <= newer for newer, older in pairwise(stamps)
        )

    def sight(
        self, header: Header, shape: tuple[int, ...], max_offset: float = DEFAULT_MAX_OFFSET
    ) -> PointsInView:
        """Return what the camera saw of the scan nearest in time, or say what is missing."""
        if self._camera is None:
            raise PdfnetError("no camera_info has arrived; check its topic")
        if not self._scans:
            raise PdfnetError("no cloud or depth image has arrived; check its topic")
        scan = min(self._scans, key=lambda scan: abs(scan.header.stamp_ns - header.stamp_ns))
        offset = abs(scan.header.stamp_ns - header.stamp_ns) / SECOND
        if offset > max_offset:
            raise PdfnetError(
                f"the nearest scan is {offset:.3f} s from the image, over max_offset "
                f"({max_offset} s); put both sensors on one clock"
            )
        projection = fit_projection(self._camera, shape)
        if scan.is_depth_image:
            return sight_depths(scan.points, projection, shape)
        to_camera = self._transforms.lookup(header.frame_id, scan.header.frame_id, header.stamp_ns)
        return sight_cloud(scan.points, to_camera, projection, shape)
