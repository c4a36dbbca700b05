"""Colourful spots of real frames where people marked no sign and no light."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from pdfnet_core.arrays import Pixels
from pdfnet_core.detection.crops import Box
from pdfnet_core.detection.reader import Reader
from pdfnet_core.detection.reader_file import NOTHING
from pdfnet_core.files import read_lines
from pdfnet_core.training.reader.patches import Patch, Patches, cut_patch
from tools.weights.reader import camera, mine
from tools.weights.reader.camera import Rng

_BDD_FRAMES = 1500


def _spots(rgb: Pixels, count: int, is_light: bool, rng: Rng) -> Iterator[Box]:
    """Yield boxes round red and green pixels in the upper two thirds of the frame."""
    small = rgb[: len(rgb) * 2 // 3 : 3, ::3].astype(np.int16)
    odds = np.cumsum((np.abs(small[..., 0] - small[..., 1]) - 15).clip(0, 60) + 0.05)
    for index in odds.searchsorted(rng.random(count) * odds[-1]).tolist():
        row, column = divmod(index, small.shape[1])
        width = camera.log_uniform(rng, 6, 24) if is_light else camera.log_uniform(rng, 12, 50)
        height = width * (rng.uniform(1.3, 2.8) if is_light else rng.uniform(0.9, 1.3))
        left, top = 3 * column - width * rng.uniform(0.2, 0.8), 3 * row - height * rng.random()
        yield max(left, 0), max(top, 0), width, height


def _decoy(rgb: Pixels, box: Box, is_light: bool) -> Patch:
    return Patch(cut_patch(rgb, box), is_light, 0, NOTHING, (box[2], box[3]))


def kitti_decoys(data: Path, split: str, rng: Rng) -> Iterator[Patch]:
    for rgb, mask in mine.kitti_frames(data, split):
        is_doubtful = np.isin(mask, mine.KITTI_DOUBTFUL).view("u1")
        is_doubtful = cv2.dilate(is_doubtful, np.ones((5, 5), np.uint8))
        for is_light, count in ((True, 160), (False, 80)):
            for box in _spots(rgb, count, is_light, rng):
                left, top, width, height = map(int, box)
                if not is_doubtful[top : top + height, left : left + width].any():
                    yield _decoy(rgb, box, is_light)


def bdd_decoys(data: Path, rng: Rng) -> Iterator[Patch]:
    """These are all offered as signs, since the people missed many distant lamps."""
    boxes = mine.bdd_boxes(data)
    for name in read_lines(data / "bdd/train.txt")[:_BDD_FRAMES]:
        rgb, taken = mine.bdd_frame(data, name), boxes[name][mine.SIGN] + boxes[name][mine.LIGHT]
        for box in _spots(rgb, 12, False, rng):
            if not mine.overlaps(box, taken).any():
                yield _decoy(rgb, box, False)


def fooling(reader: Reader, decoys: Patches) -> Patches:
    """Keep those to which the reader gives some chance of a kind or a colour."""
    _, kinds, states = reader.chances(decoys.crops(), decoys.is_light)
    return decoys[np.where(decoys.is_light, states.sum(1), kinds.sum(1)) > 0.08]
