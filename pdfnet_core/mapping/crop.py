"""A landmark's picture, for a person who has to recognise it and judge whether it is real."""

import math

import cv2

from pdfnet_core.arrays import Pixels
from pdfnet_core.detection.detection import Detection

CROP_SIDE = 192
# A map keeps every crop in memory, so each must stay at a few kilobytes.
_JPEG = cv2.IMWRITE_JPEG_QUALITY, 50, cv2.IMWRITE_JPEG_OPTIMIZE, 1
# The square is this many times the box's shorter side and its longer one, and so many pixels.
_AROUND_SHORTER, _AROUND_LONGER, _MIN_SIDE = 4.0, 1.3, 96
_MARK, _OUTLINE, _MARGIN = (255, 228, 60), (22, 24, 30), 4


def crop_quality(detection: Detection, shape: tuple[int, ...]) -> float:
    """Rate a view: larger and surer is better, and one at the frame's edge lacks its context."""
    left, top, width, height = detection.box
    clearance = min(left, top, shape[1] - left - width, shape[0] - top - height)
    context = 1 if clearance > min(width, height) / 2 else 0.3
    return detection.score * math.sqrt(width * height) * context


def crop_in_context(rgb: Pixels, box: tuple[int, int, int, int]) -> bytes:
    """Return a JPEG of a box and its surroundings, with the box marked.

    `box` is left, top, width and height in the frame's pixels. The picture is `CROP_SIDE` pixels
    square, or less along one side where the frame is too small for the square.
    """
    left, top, width, height = box
    shorter, longer = sorted((width, height))
    side = round(max(_AROUND_SHORTER * shorter, _AROUND_LONGER * longer, _MIN_SIDE))
    side = min(side, max(min(rgb.shape[:2]), longer))
    x, y = _start(left, width, side, rgb.shape[1]), _start(top, height, side, rgb.shape[0])
    part, scale = rgb[y : y + side, x : x + side], CROP_SIDE / side
    size = [max(round(length * scale), 1) for length in part.shape[1::-1]]
    crop = cv2.resize(part, size, interpolation=cv2.INTER_AREA if scale < 0.5 else cv2.INTER_LINEAR)
    first = [max(round(at * scale) - _MARGIN, 1) for at in (left - x, top - y)]
    ends = zip((left + width - x, top + height - y), size, strict=True)
    last = [min(round(at * scale) + _MARGIN, length - 2) for at, length in ends]
    cv2.rectangle(crop, first, last, _OUTLINE, 3)
    cv2.rectangle(crop, first, last, _MARK, 2)
    return cv2.imencode(".jpg", cv2.cvtColor(crop, cv2.COLOR_RGB2BGR), _JPEG)[1].tobytes()


def _start(start: int, length: int, side: int, limit: int) -> int:
    """Return where the square begins along one axis: centred on the box, but within the frame."""
    return max(min(start + (length - side) // 2, limit - side), 0)
