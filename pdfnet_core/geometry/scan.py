"""What a lidar or a depth camera measures."""

from dataclasses import dataclass
from functools import cached_property

from pdfnet_core.arrays import Array
from pdfnet_core.geometry.header import SECOND, Header


@dataclass(frozen=True, eq=False)
class Scan:
    header: Header
    points: Array
    """float32 (N, 3) in metres, or for a depth image in the camera's pixels, depths of (H, W)."""
    is_depth_image: bool = False
    times: Array | None = None
    """float32 (N,): the seconds from the header's stamp to each point, if the lidar tells."""

    @cached_property
    def span_ns(self) -> tuple[int, int]:
        """The times of the first and the last point."""
        first, last = (0, 0) if self.times is None else (self.times.min(), self.times.max())
        stamp_ns = self.header.stamp_ns
        return stamp_ns + round(float(first) * SECOND), stamp_ns + round(float(last) * SECOND)
