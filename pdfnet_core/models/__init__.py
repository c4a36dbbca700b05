"""The networks, as torch modules."""

from pdfnet_core.models.pdfnet import build

__all__ = ["build"]
