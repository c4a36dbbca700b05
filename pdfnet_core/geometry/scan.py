"""What a lidar or a depth camera measures."""

from dataclasses import dataclass

from pdfnet_core.arrays import Array
from pdfnet_core.geometry.header import Header


@dataclass(frozen=True, eq=False)
class Scan:
    header: Header
    points: Array
    """float32 (N, 3) in metres, or for a depth image in the camera's pixels, depths of (H, W)."""
    is_depth_image: bool = False
