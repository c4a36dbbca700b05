"""A camera's calibration."""

from dataclasses import dataclass

from pdfnet_core.arrays import Array


@dataclass(frozen=True, eq=False)
class Camera:
    projection: Array
    """3x4, for the rectified image."""
    size: tuple[int, int]
