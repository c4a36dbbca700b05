"""Real lights that people outlined, with states that a model gave them by looking at each."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import yaml

from pdfnet_core.arrays import Pixels
from pdfnet_core.detection.crops import Box
from pdfnet_core.files import read_lines
from pdfnet_core.training.reader.patches import Patch, cut_patch
from tools.weights.reader.mine import KITTI_LIGHT, LIGHT, bdd_boxes, bdd_frame, kitti_frames

_STATES = {"r": "red", "y": "yellow", "g": "green", "-": "nothing"}
Outlined = Iterator[tuple[Pixels, Box]]


def kitti_lights(data: Path, split: str) -> Outlined:
    for rgb, mask in kitti_frames(data, split):
        stats = cv2.connectedComponentsWithStats((mask == KITTI_LIGHT).view("u1"))[2]
        yield from ((rgb, box) for box in stats[1:, :4].tolist() if box[2] >= 5 and box[3] >= 12)


def bdd_val_lights(data: Path) -> Outlined:
    """Smaller lights than these cannot be labelled by looking."""
    boxes = bdd_boxes(data)
    for name in read_lines(data / "bdd/val.txt"):
        if large := [box for box in boxes[name][LIGHT] if box[2] >= 11 and box[3] >= 22]:
            rgb = bdd_frame(data, name)
            yield from ((rgb, box) for box in large)


def with_states(lights: Outlined, name: str) -> Iterator[Patch]:
    """Yield the lights whose state is clear, by the list of that name in sighted.yaml."""
    letters = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())[name]
    for (rgb, box), letter in zip(lights, "".join(letters.split()), strict=True):
        if letter != "?":
            yield Patch(cut_patch(rgb, box), True, 1, _STATES[letter], (box[2], box[3]))
