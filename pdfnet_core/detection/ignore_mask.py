"""A picture of where nothing is to be detected, such as on the bonnet."""

from pathlib import Path

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import VOID
from pdfnet_core.errors import PdfnetError

_ASPECT_TOLERANCE = 0.02


class IgnoreMask:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._mask = _read(path)
        self._scaled = np.zeros((0, 0), np.uint8)

    def __call__(self, labels: Pixels) -> Pixels:
        """Return the labels with the masked pixels void."""
        # Another thread may have a frame of another size.
        if (scaled := self._scaled).shape != labels.shape:
            scaled = self._scaled = self._scale(*labels.shape)
        return np.maximum(labels, scaled)

    def _scale(self, height: int, width: int) -> Pixels:
        rows, columns = self._mask.shape
        # A small mask's sides have been rounded to whole pixels.
        if abs(columns * height / width - rows) > max(_ASPECT_TOLERANCE * rows, 1):
            raise PdfnetError(
                f"the ignore mask {self._path} is {columns}x{rows}, and the frame "
                f"{width}x{height}; save the mask at that size, or at another of that aspect"
            )
        mask = self._mask.view(np.uint8) * np.uint8(VOID)
        return cv2.resize(mask, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


def _read(path: Path) -> Array:
    try:
        decoded = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    except (OSError, cv2.error):
        decoded = None
    if decoded is None:
        raise PdfnetError(f"the ignore mask {path} is missing or is no picture; give a PNG's path")
    pixels = np.atleast_3d(decoded)
    # On a transparent layer, paint of any colour counts.
    is_layer = pixels.shape[2] == 4 and not pixels[..., 3].all()
    return np.asarray(pixels[..., 3] > 0 if is_layer else pixels[..., :3].any(2))
