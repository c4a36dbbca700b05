"""Pictures of labels and detections."""

from collections.abc import Sequence

import cv2
import numpy as np

from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import LabelSet


def colorize(labels: Pixels, classes: LabelSet) -> Pixels:
    """Return each pixel in its class's colour, and void in black."""
    table = np.zeros((256, 1, 3), np.uint8)
    table[: len(classes.palette), 0] = classes.palette
    return cv2.LUT(cv2.cvtColor(labels, cv2.COLOR_GRAY2RGB), table)


def overlay(rgb: Pixels, labels: Pixels, classes: LabelSet) -> Pixels:
    """Return the frame blended with its labels' colours."""
    return cv2.addWeighted(rgb, 0.5, colorize(labels, classes), 0.5, 0)


def contact_sheet(pictures: Sequence[Pixels], columns: int = 3, width: int = 512) -> Pixels:
    """Return the pictures in a grid, each `width` wide."""
    tiles = [
        cv2.resize(p, (width, max(1, p.shape[0] * width // p.shape[1])), interpolation=cv2.INTER_AREA)
        for p in pictures
    ]
    height = max(len(tile) for tile in tiles)
    sheet = np.zeros((-(-len(tiles) // columns) * height, columns * width, 3), np.uint8)
    for index, tile in enumerate(tiles):
        row, column = divmod(index, columns)
        sheet[row * height :, column * width :][: len(tile), :width] = tile
    return sheet
