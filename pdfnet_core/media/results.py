"""The earlier home of these names."""

from pdfnet_core.outputs.folder import claim_folder
from pdfnet_core.outputs.results import ResultWriter

__all__ = ["ResultWriter", "claim_folder"]
