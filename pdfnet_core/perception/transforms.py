"""The earlier home of this name."""

from pdfnet_core.geometry.transforms import TransformTree

__all__ = ["TransformTree"]
