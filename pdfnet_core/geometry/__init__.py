"""Headers, camera models, transforms and scans, independent of ROS messages."""

from pdfnet_core.geometry.calibration import Calibration
from pdfnet_core.geometry.earth import Fix
from pdfnet_core.geometry.scan import Scan
from pdfnet_core.geometry.transforms import Odometry, Transform

Geometry = Scan | Calibration | Transform | Odometry | Fix
"""Any input, other than an image, that is needed to locate objects."""
