"""The earlier home of this name."""

from pdfnet_core.outputs.bag import BagWriter

__all__ = ["BagWriter"]
