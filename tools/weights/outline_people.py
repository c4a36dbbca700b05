"""Add to BDD100K's model-labelled masks the people and two-wheelers that the teacher has missed.

Most of those under 24 pixels are lost in the teacher's patches, and would be learnt as background.
SAM 2 (Ravi et al., arXiv 2408.00714; Apache-2.0) outlines them from the data set's boxes.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from tqdm import tqdm

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import CITYSCAPES, CITYSCAPES_CATEGORIES, VOID, class_table
from pdfnet_core.data_folder import MASKS
from pdfnet_core.datasets.boxes import Box, boxed_frames, split_images
from pdfnet_core.files import read_lines
from pdfnet_core.images import read_rgb, write_image
from pdfnet_core.model_file import IMAGENET_MEAN, IMAGENET_STD
from pdfnet_core.models.devices import cpu_has_bf16
from pdfnet_core.models.pdfnet import normalise

_SAM = "facebook/sam2.1-hiera-tiny"
# The photographs have no more detail than this, and it is four times as fast as SAM's own 1024.
_SIDE = 640
# Riders come before their bicycles, since the first to claim a pixel keeps it.
_OUTLINED = ("person", "rider", "motorcycle", "bicycle")
_LEAST_PIXELS, _FILLED_SHARE = 8, 0.3
_IS_KEPT = class_table(CITYSCAPES.names, (*_OUTLINED, "pole", "traffic sign", "traffic light"))
_IS_VEHICLE = class_table(CITYSCAPES.names, CITYSCAPES_CATEGORIES["vehicle"])


class Sam:
    def __init__(self) -> None:
        from transformers import Sam2Config, Sam2Model

        config: Any = Sam2Config.from_pretrained(_SAM)
        config.vision_config.backbone_config.image_size = [_SIDE, _SIDE]
        config.vision_config.backbone_feature_sizes = [[_SIDE // step] * 2 for step in (4, 8, 16)]
        config.prompt_encoder_config.image_size = _SIDE
        self._dtype = torch.bfloat16 if cpu_has_bf16() else torch.float32
        self._network: Any = Sam2Model.from_pretrained(_SAM, config=config, dtype=self._dtype)

    @torch.no_grad()
    def __call__(self, rgb: Pixels, boxes: Sequence[Box]) -> Array:
        """Return a small map of logits for each box, which spans the whole frame."""
        image = torch.from_numpy(cv2.resize(rgb, (_SIDE, _SIDE))).permute(2, 0, 1)[None]
        image = normalise(image.float(), IMAGENET_MEAN, IMAGENET_STD, "rgb").to(self._dtype)
        corners = _SIDE * torch.tensor([[box[1:5] for box in boxes]])
        found = self._network(image, input_boxes=corners, multimask_output=False)
        return np.asarray(found.pred_masks[0, :, 0].float())


def _window(box: Box, labels: Pixels) -> tuple[slice, slice]:
    left, top, width, height = map(round, box.in_pixels((labels.shape[1], labels.shape[0])))
    return np.s_[max(top, 0) : top + height, max(left, 0) : left + width]


def _is_missed(box: Box, labels: Pixels) -> bool:
    if box.name not in _OUTLINED or box.is_crowd:
        return False
    inside = labels[_window(box, labels)]
    is_visible = inside.size and max(inside.shape) >= _LEAST_PIXELS
    return bool(is_visible and np.mean(inside == CITYSCAPES.names.index(box.name)) < _FILLED_SHARE)


def _paint(labels: Pixels, box: Box, logits: Array) -> None:
    """SAM may outline a vehicle that hides the object, so pixels of vehicles only become void."""
    inside = labels[window := _window(box, labels)]
    is_own = (cv2.resize(logits, labels.shape[::-1])[window] > 0) & ~_IS_KEPT[inside]
    inside[is_own] = np.where(_IS_VEHICLE[inside], VOID, CITYSCAPES.names.index(box.name))[is_own]


def outline_people(folder: Path, boxes: Path) -> None:
    """After a stop, it skips the frames that are done."""
    sam, record = Sam(), folder / "outlined.txt"
    done = set(read_lines(record)) if record.exists() else set()
    frames = boxed_frames(boxes, split_images(folder, "labelled"))
    with record.open("a", 1) as names:
        for frame in tqdm([own for own in frames if own.path.stem not in done], disable=None):
            path = folder / MASKS / f"{frame.path.stem}.png"
            labels = read_rgb(path)[..., 0].copy()
            if missed := [box for box in frame.boxes if _is_missed(box, labels)]:
                missed.sort(key=lambda box: _OUTLINED.index(box.name))
                for box, logits in zip(missed, sam(read_rgb(frame.path), missed), strict=True):
                    _paint(labels, box, logits)
                write_image(path, labels)
            names.write(f"{frame.path.stem}\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the model-labelled-bdd that teach wrote")
    parser.add_argument("boxes", type=Path, help="BDD100K's boxes.json")
    options = parser.parse_args()
    outline_people(options.folder, options.boxes)
