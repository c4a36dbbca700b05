"""Semantic segmentation and detection with PDFNet. Nothing in this package imports ROS."""

from pdfnet_core.detection.detection import Detection
from pdfnet_core.detector import Detector
from pdfnet_core.engines.segmentation import Segmentation
from pdfnet_core.errors import PdfnetError
from pdfnet_core.segmenter import Segmenter

__version__ = "0.2.0"
__all__ = ["Detection", "Detector", "PdfnetError", "Segmentation", "Segmenter"]
