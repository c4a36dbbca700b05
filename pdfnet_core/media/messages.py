"""The earlier home of these names."""

from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.media.perceived import read_detections
from pdfnet_core.media.sensors import read_header
from pdfnet_core.outputs.messages import Messages

__all__ = ["SECOND", "Header", "Messages", "read_detections", "read_header"]
