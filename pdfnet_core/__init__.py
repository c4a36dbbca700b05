"""Semantic segmentation with PDFNet. Nothing in this package imports ROS."""

from pdfnet_core.errors import PdfnetError
from pdfnet_core.segmenter import Segmentation, Segmenter

__all__ = ["PdfnetError", "Segmentation", "Segmenter"]
