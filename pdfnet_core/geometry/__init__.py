"""Headers, cameras, transforms and scans. Nothing here knows a message."""

from pdfnet_core.geometry.camera import Camera
from pdfnet_core.geometry.earth import Fix
from pdfnet_core.geometry.scan import Scan
from pdfnet_core.geometry.transforms import Odometry, Transform

__all__ = ["Camera", "Fix", "Geometry", "Odometry", "Scan", "Transform"]

Geometry = Scan | Camera | Transform | Odometry | Fix
"""Whatever helps to place a pixel in space."""
