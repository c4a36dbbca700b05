"""Semantic segmentation with PDFNet. Nothing in this package imports ROS."""
