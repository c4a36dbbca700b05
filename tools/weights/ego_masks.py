"""Masks of the camera's own vehicle, from the teacher's "no label" class."""

from pathlib import Path

import cv2
import numpy as np
from torch import Tensor

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.images import write_image

EGO_MASKS = "ego"
# Shares of the frame's width and height.
_LEAST_WIDTH, _MOST_HEIGHT, _MOST_BULGE = 0.4, 0.5, 0.08


def write_ego_mask(folder: Path, name: str, _rgb: Pixels, probabilities: Tensor) -> None:
    """Write a frame's mask into the data folder's `ego/`, if the frame shows a bonnet."""
    if (mask := ego_mask(probabilities[-1].cpu().numpy())) is not None:
        write_image(folder / EGO_MASKS / f"{name}.png", mask)


def ego_mask(unlabelled: Array) -> Pixels | None:
    """Return 255 on what rises from the frame's lower edge, or None if that is unlike a bonnet.

    The teacher gives heaps of snow no label either, but they are narrow or tall.
    """
    is_likely = (cv2.blur(unlabelled, (9, 3)) > 0.5).view(np.uint8)
    heights = np.minimum.accumulate(is_likely[::-1]).sum(0)
    rows = len(unlabelled)
    if np.mean(heights > 0) < _LEAST_WIDTH:
        return None
    usual = np.median(heights[heights > 0])
    if usual > _MOST_HEIGHT * rows:
        return None
    heights = np.minimum(heights, usual + _MOST_BULGE * rows)
    return np.where(np.arange(rows)[::-1, None] < heights, np.uint8(255), np.uint8(0))
