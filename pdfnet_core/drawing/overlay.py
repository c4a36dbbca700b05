"""Pictures of labels and detections."""

from collections.abc import Sequence

import cv2
import numpy as np

from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import LabelSet, color_for, spelling
from pdfnet_core.detection.detection import Detection
from pdfnet_core.frame import Frame

_LAMP_COLORS = {"red": (255, 40, 40), "yellow": (255, 230, 0), "green": (0, 255, 90)}


def colorize(labels: Pixels, classes: LabelSet) -> Pixels:
    """Return each pixel in its class's colour, and void in black."""
    table = np.zeros((256, 1, 3), np.uint8)
    table[: len(classes.palette), 0] = classes.palette
    return cv2.LUT(cv2.cvtColor(labels, cv2.COLOR_GRAY2RGB), table)


def overlay(rgb: Pixels, labels: Pixels, classes: LabelSet) -> Pixels:
    """Return the frame blended with its labels' colours."""
    return cv2.addWeighted(rgb, 0.5, colorize(labels, classes), 0.5, 0)


def draw_overlay(frame: Frame) -> Pixels:
    """Return the frame with its labels' colours and its detections."""
    picture = overlay(frame.rgb, frame.labels, frame.label_set)
    _add_boxes(picture, frame.detections)
    return picture


def _add_boxes(picture: Pixels, detections: Sequence[Detection]) -> None:
    """Draw each detection's box and id onto the picture, and a light's colour."""
    weight = max(1, round(picture.shape[1] / 1280))
    for detection in detections:
        left, top, width, height = detection.box
        # Poles are grey, which a box around one should not be.
        color = (0, 255, 255) if spelling(detection.name) == "pole" else color_for(detection.name)
        color = _LAMP_COLORS.get(detection.state or "", color)
        caption = f"{detection.id} {detection.state or ''}".strip()
        cv2.rectangle(picture, (left - 1, top - 1), (left + width, top + height), color, weight)
        corner, font = (left, max(top - 3, 10 * weight)), cv2.FONT_HERSHEY_SIMPLEX
        cv2.putText(picture, caption, corner, font, 0.4 * weight, color, weight, cv2.LINE_AA)


def contact_sheet(pictures: Sequence[Pixels], columns: int = 3, width: int = 512) -> Pixels:
    """Return the pictures in a grid, each `width` wide."""
    tiles = [
        cv2.resize(
            p, (width, max(1, p.shape[0] * width // p.shape[1])), interpolation=cv2.INTER_AREA
        )
        for p in pictures
    ]
    height = max(len(tile) for tile in tiles)
    sheet = np.zeros((-(-len(tiles) // columns) * height, columns * width, 3), np.uint8)
    for index, tile in enumerate(tiles):
        row, column = divmod(index, columns)
        sheet[row * height :, column * width :][: len(tile), :width] = tile
    return sheet
