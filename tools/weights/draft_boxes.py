"""Write model-labelled COCO boxes for a data set that has only masks.

Signs and lights get the boxes of their regions. A row of cars is one region, so people and vehicles
get theirs from DETR (Carion et al., arXiv 2005.12872; Apache-2.0), where the mask agrees.
Whatever is in doubt becomes a crowd, which training takes neither for an object nor for none.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from tqdm import tqdm

from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import CITYSCAPES, VOID
from pdfnet_core.datasets import Dataset, open_dataset
from pdfnet_core.detection.regions import connected_regions
from pdfnet_core.files import write_atomically
from pdfnet_core.model_file import IMAGENET_MEAN, IMAGENET_STD
from pdfnet_core.models.devices import cpu_has_bf16
from pdfnet_core.models.pdfnet import normalise

SIGNALS = ("traffic light", "traffic sign")
_GROUPS = (("person", "rider"), ("car", "truck", "bus", "train"), ("motorcycle", "bicycle"))
_SHORT_SIDE = 480
_SURE, _POSSIBLE = 0.85, 0.4
# Shares of a box that its class must fill.
_OBJECT_FILLS, _SIGNAL_FILLS = 0.2, 0.4
_LEAST_SIGNAL_SIDE = 6


class Draft(NamedTuple):
    name: str
    box: tuple[int, int, int, int]
    """Left, top, width and height, in pixels."""
    is_sure: bool


class Detr:
    def __init__(self) -> None:
        from transformers import DetrForObjectDetection

        self._network: Any = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50")
        self._names = self._network.eval().config.id2label

    @torch.no_grad()
    def __call__(self, rgb: Pixels) -> Iterator[tuple[Sequence[str], Draft]]:
        """Yield each possible person or vehicle, with its group of classes."""
        scale = _SHORT_SIDE / min(rgb.shape[:2])
        image = torch.from_numpy(cv2.resize(rgb, None, fx=scale, fy=scale)).permute(2, 0, 1)
        with torch.autocast("cpu", torch.bfloat16, enabled=cpu_has_bf16()):
            found = self._network(
                normalise(image[None].float(), IMAGENET_MEAN, IMAGENET_STD, "rgb")
            )
        chances = found.logits[0].float().softmax(1).numpy()
        size = np.array(rgb.shape[1::-1])
        centers, sides = found.pred_boxes[0].float().numpy().reshape(-1, 2, 2).swapaxes(0, 1) * size
        lows, highs = ((centers + k * sides / 2).clip(0, size).round().astype(int) for k in (-1, 1))
        boxes = np.hstack([lows, highs - lows]).tolist()
        for group in _GROUPS:
            members = [index for index, name in self._names.items() if name in group]
            scores = chances[:, members].sum(1)
            for index in np.ravel(cv2.dnn.NMSBoxes(boxes, scores.tolist(), _POSSIBLE, 0.6)):
                name = self._names[members[chances[index, members].argmax()]]
                yield group, Draft(name, tuple(boxes[index]), scores[index] >= _SURE)


def object_boxes(found: Sequence[tuple[Sequence[str], Draft]], labels: Pixels) -> Iterator[Draft]:
    """Check DETR's boxes against a mask of the Cityscapes classes, which also names each."""
    for group in _GROUPS:
        members = [CITYSCAPES.names.index(name) for name in group]
        unboxed = np.isin(labels, members)
        for draft in (draft for own, draft in found if own == group):
            left, top, width, height = draft.box
            window = np.s_[top : top + height, left : left + width]
            counts = np.bincount(labels[window].ravel(), minlength=VOID + 1)[members]
            is_sure = draft.is_sure and counts.sum() > _OBJECT_FILLS * width * height
            yield Draft(group[counts.argmax()] if is_sure else draft.name, draft.box, is_sure)
            unboxed[window] = False
        # Opening removes the strips that lie just outside a box.
        missed = cv2.morphologyEx(unboxed.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5)))
        yield from (Draft(group[0], region.box, False) for region in connected_regions(missed > 0))


def signal_boxes(labels: Pixels, name: str) -> Iterator[Draft]:
    """A small or hollow region is a scrap of an object, or several of them."""
    for region in connected_regions(labels == CITYSCAPES.names.index(name)):
        is_sure = min(region.width, region.height) >= _LEAST_SIGNAL_SIDE
        is_sure &= region.area >= _SIGNAL_FILLS * region.width * region.height
        yield Draft(name, region.box, is_sure)


def draft_boxes(dataset: Dataset, signals: Sequence[str], detr: Detr | None) -> dict[str, Any]:
    names = [*signals, *(name for group in _GROUPS for name in group if detr)]
    images, annotations = [], []
    for index, (path, _) in enumerate(tqdm(dataset.pairs, disable=None)):
        rgb, labels = dataset.read(index)
        height, width = labels.shape
        images.append({"id": index, "file_name": path.name, "width": width, "height": height})
        drafts = [draft for name in signals for draft in signal_boxes(labels, name)]
        if detr:
            drafts += object_boxes(list(detr(rgb)), labels)
        for name, box, is_sure in drafts:
            ids = {"image_id": index, "category_id": names.index(name)}
            annotations.append({**ids, "bbox": box, "iscrowd": int(not is_sure)})
    categories = [{"id": category, "name": name} for category, name in enumerate(names)]
    return {"images": images, "annotations": annotations, "categories": categories}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("root", type=Path)
    parser.add_argument("split")
    parser.add_argument("output", type=Path)
    parser.add_argument("--signals", nargs="*", default=SIGNALS, choices=SIGNALS)
    parser.add_argument("--only-signals", action="store_true", help="do not run DETR")
    options = parser.parse_args()
    dataset = open_dataset(options.dataset, options.root, options.split)
    coco = draft_boxes(dataset, options.signals, None if options.only_signals else Detr())
    write_atomically(options.output, json.dumps(coco).encode())


if __name__ == "__main__":
    main()
