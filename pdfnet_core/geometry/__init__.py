"""Headers, cameras, transforms and scans. Nothing here knows a message."""

from pdfnet_core.geometry.calibration import Calibration
from pdfnet_core.geometry.earth import Fix
from pdfnet_core.geometry.scan import Scan
from pdfnet_core.geometry.transforms import Odometry, Transform

Geometry = Scan | Calibration | Transform | Odometry | Fix
"""Whatever helps to place a pixel in space."""
