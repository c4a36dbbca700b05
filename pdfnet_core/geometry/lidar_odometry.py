"""Poses from a lidar alone, through kiss-icp (Vizzo et al., RA-L 2023)."""

from collections.abc import Sequence

import kiss_icp
import numpy as np
from kiss_icp.config import load_config
from kiss_icp.kiss_icp import KissICP

from pdfnet_core.arrays import Array
from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry.scan import Scan


class LidarOdometry:
    """Gives 4x4 poses of the lidar, in the frame that it had at the first scan."""

    def __init__(self) -> None:
        if [int(part) for part in kiss_icp.__version__.split(".")[:2]] < [1, 3]:
            raise PdfnetError(
                f"there are no poses, and kiss-icp {kiss_icp.__version__} is too old to give any; "
                "run `pip install 'kiss-icp>=1.3'`"
            )
        config = load_config(None)
        # Finer than its default, since a pole is to be found again within centimetres.
        config.data.max_range, config.mapping.voxel_size = 80.0, 0.6
        # Each pose must be that of the scan as it is, which is how the detections were placed.
        config.data.deskew, config.data.min_range = False, 2.0
        self._icp = KissICP(config)
        self._last: Scan | None = None

    def pose(self, scan: Scan, recent: Sequence[Scan]) -> Array:
        """Register the `recent` scans, given newest first, up to `scan`, and return its pose."""
        start = recent.index(self._last) if self._last in recent else len(recent)
        for own in reversed(recent[recent.index(scan) : start]):
            points = own.points[np.isfinite(own.points).all(1)]
            self._icp.register_frame(np.ascontiguousarray(points, float), np.empty(0))
            self._last = own
        return np.array(self._icp.last_pose)
