"""Cuts patches from real frames: boxes that people drew, the detector's finds, and backgrounds."""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from pdfnet_core import Segmenter
from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.detection.boxes import FoundBox, find_boxes
from pdfnet_core.detection.crops import Box
from pdfnet_core.files import read_lines
from pdfnet_core.images import list_images, read_rgb
from pdfnet_core.training.reader.patches import (
    UNKNOWN,
    Patch,
    Patches,
    cut_patch,
    write_patches,
)

LIGHT, SIGN = "traffic light", "traffic sign"
_UNLABELLED = ("kitti_town", "nuimages", "nuscenes", "driveai", "camvid/train")
FROM_DRIVE_0005 = "000002_10", "000003_10"
_DETECTED_BDD_FRAMES = 1600
_LOW_CHANCE, USUAL_CHANCE, _SURE_CHANCE = 0.1, 0.3, 0.55
_LEAST_SIDE = 6
# Cityscapes' labelIds. The backs of signs are "static", which is among the first seven.
KITTI_LIGHT, _KITTI_SIGN, KITTI_DOUBTFUL = 19, 20, (0, 1, 2, 3, 4, 5, 6, 19, 20)

Found = Iterator[tuple[str, Patch]]
"""Patches, each with the name of the file that it belongs in."""


def detect(segmenter: Segmenter, rgb: Pixels, min_chance: float) -> list[FoundBox]:
    maps = segmenter(rgb).box_maps
    assert maps
    boxes = find_boxes(maps, rgb.shape, (LIGHT, SIGN), min_chance)
    return [found for found in boxes if found.name in (LIGHT, SIGN)]


def bdd_frame(data: Path, name: str) -> Pixels:
    return cv2.resize(read_rgb(data / "bdd/images" / f"{name}.jpg"), (1280, 720))


def _patch(rgb: Pixels, box: Box, is_light: bool, real: int) -> Patch:
    answer = "nothing" if real == 0 else ""
    return Patch(cut_patch(rgb, box), is_light, real, answer, (box[2], box[3]))


def overlaps(box: Box, others: list[Box]) -> Array:
    """Return the box's IoU with each of the others."""
    one, many = np.array(box, float), np.array(others, float).reshape(-1, 4)
    highs = np.minimum(one[:2] + one[2:], many[:, :2] + many[:, 2:])
    shared = (highs - np.maximum(one[:2], many[:, :2])).clip(0).prod(1)
    return np.asarray(shared / (one[2:].prod() + many[:, 2:].prod(1) - shared))


def _backgrounds(rgb: Pixels, taken: list[Box], count: int, rng: np.random.Generator) -> Found:
    height, width = rgb.shape[:2]
    for _ in range(count):
        side = rng.uniform(20, 70)
        box = rng.uniform(0, width - side), rng.uniform(0, 0.6 * height), side, side
        around = box[0] - side / 3, box[1] - side / 3, side * 5 / 3, side * 5 / 3
        if not overlaps(around, taken).any():
            yield "backgrounds", _patch(rgb, box, rng.random() < 0.5, 0)


def _tail_light(rgb: Pixels, cars: list[Box], lights: list[Box], rng: np.random.Generator) -> Found:
    """Box the reddest spot of the largest car as if it were a traffic light."""
    left, top, width, height = (int(n) for n in max(cars, key=lambda box: box[2] * box[3]))
    car = rgb[top : top + height : 2, left : left + width : 2].astype(np.int16)
    redness = car[..., 0] - car[..., 1]
    if width < 50 or redness.max(initial=0) < 70:
        return
    row, column = divmod(int(redness.argmax()), redness.shape[1])
    across = width * rng.uniform(0.12, 0.25)
    down = across * rng.uniform(1, 2.4)
    box = left + 2 * column - across / 2, top + 2 * row - down * rng.uniform(0.2, 0.5), across, down
    if not overlaps(box, lights).any():
        yield "unreal", _patch(rgb, box, True, 0)


def bdd_boxes(data: Path) -> dict[str, dict[str, list[Box]]]:
    coco = json.loads((data / "bdd/boxes.json").read_text())
    classes = {own["id"]: own["name"] for own in coco["categories"]}
    frames = {own["id"]: Path(own["file_name"]).stem for own in coco["images"]}
    boxes: dict[str, dict[str, list[Box]]] = defaultdict(lambda: defaultdict(list))
    for own in coco["annotations"]:
        boxes[frames[own["image_id"]]][classes[own["category_id"]]].append(own["bbox"])
    return boxes


def _judged(found: FoundBox, drawn: dict[str, list[Box]]) -> int:
    if overlaps(found.box, drawn[found.name]).max(initial=0) >= 0.3:
        return 1
    return UNKNOWN if overlaps(found.box, drawn[LIGHT] + drawn[SIGN]).any() else 0


def from_bdd(data: Path, segmenter: Segmenter, rng: np.random.Generator) -> Found:
    boxes = bdd_boxes(data)
    for index, name in enumerate(rng.permutation(read_lines(data / "bdd/train.txt"))):
        rgb, drawn = bdd_frame(data, name), boxes[name]
        yield from _backgrounds(rgb, drawn[LIGHT] + drawn[SIGN], 1, rng)
        if drawn["car"] and index % 3 == 0:
            yield from _tail_light(rgb, drawn["car"], drawn[LIGHT], rng)
        if index >= _DETECTED_BDD_FRAMES:
            for own in (LIGHT, SIGN):
                large = (box for box in drawn[own] if min(box[2:]) >= _LEAST_SIDE)
                yield from (("real", _patch(rgb, box, own == LIGHT, 1)) for box in large)
            continue
        for found in detect(segmenter, rgb, _LOW_CHANCE):
            real = _judged(found, drawn)
            # A sure find without a box is often one that the people missed, or a sign's back.
            if real == 1 or (real == 0 and found.score < _SURE_CHANCE):
                patch = _patch(rgb, found.box, found.name == LIGHT, real)
                yield "real" if real else "unreal", patch
    for name in read_lines(data / "bdd/val.txt"):
        rgb = bdd_frame(data, name)
        for found in detect(segmenter, rgb, USUAL_CHANCE):
            if (real := _judged(found, boxes[name])) != UNKNOWN:
                yield "val_finds", _patch(rgb, found.box, found.name == LIGHT, real)


def kitti_frames(data: Path, split: str) -> Iterator[tuple[Pixels, Array]]:
    """Yield the frames of KITTI semantics, each with its mask."""
    root = data / "kitti_semantics"
    for name in read_lines(root / f"{split}.txt"):
        if name in FROM_DRIVE_0005:
            continue
        mask = cv2.imread(str(root / "training/semantic" / f"{name}.png"), cv2.IMREAD_GRAYSCALE)
        assert mask is not None
        yield read_rgb(root / "training/image_2" / f"{name}.jpg"), mask


def from_kitti(data: Path, segmenter: Segmenter, rng: np.random.Generator) -> Found:
    for rgb, mask in kitti_frames(data, "train"):
        finds = detect(segmenter, rgb, _LOW_CHANCE)
        yield from _backgrounds(rgb, [found.box for found in finds], 12, rng)
        for found in finds:
            left, top, width, height = found.box
            inside, is_light = mask[top : top + height, left : left + width], found.name == LIGHT
            if (inside == (KITTI_LIGHT if is_light else _KITTI_SIGN)).mean() > 0.35:
                yield "sharp", _patch(rgb, found.box, is_light, 1)
            elif np.isin(inside, KITTI_DOUBTFUL).mean() < 0.1:
                yield "unreal", _patch(rgb, found.box, is_light, 0)


def from_unlabelled(data: Path, segmenter: Segmenter, rng: np.random.Generator) -> Found:
    for path in (path for folder in _UNLABELLED for path in list_images(data / folder)):
        rgb = read_rgb(path)
        finds = detect(segmenter, rgb, _LOW_CHANCE)
        yield from _backgrounds(rgb, [found.box for found in finds], 5, rng)
        for found in finds:
            if found.score >= USUAL_CHANCE:
                yield "sharp", _patch(rgb, found.box, found.name == LIGHT, UNKNOWN)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    segmenter, rng = Segmenter(threads=1), np.random.default_rng(0)
    files = defaultdict(list)
    for source in (from_kitti, from_unlabelled, from_bdd):
        for name, patch in source(options.data, segmenter, rng):
            files[name].append(patch)
    for name, patches in files.items():
        write_patches(options.out / f"{name}.npz", Patches.of(patches))
        print(f"{name}: {len(patches)} patches")


if __name__ == "__main__":
    main()
