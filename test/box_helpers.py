"""A data set with boxes: red cars that touch each other above a blue bonnet."""

import json

import cv2
import numpy as np
import yaml

SIZE, BONNET = (96, 64), 52


def scene(seed):
    rng, rgb = np.random.default_rng(seed), np.full((*SIZE[::-1], 3), 110, np.uint8)
    labels, boxes, left = np.zeros(SIZE[::-1], np.uint8), [], int(rng.integers(2, 40))
    for _ in range(2):
        (width, height), top = rng.integers(16, 26, 2).tolist(), int(rng.integers(8, 18))
        window = np.s_[top : top + height, left : left + width]
        rgb[window], labels[window] = (40, 0, 0), 1
        rgb[window][2:-2, 2:-2] = 230, 40, 40
        boxes.append([left, top, width, height])
        left += width
    rgb[BONNET:] = 20, 40, 200
    return rgb, labels, boxes


def write_cars(folder):
    images, annotations = [], []
    for part in ("images", "masks", "ego"):
        (folder / part).mkdir(parents=True)
    for index in range(30):
        rgb, labels, boxes = scene(index)
        cv2.imwrite(str(folder / f"images/{index}.png"), rgb[..., ::-1])
        cv2.imwrite(str(folder / f"masks/{index}.png"), labels)
        cv2.imwrite(str(folder / f"ego/{index}.png"), np.uint8(rgb[..., 2] == 200))
        images.append({"id": index, "file_name": f"{index}.png", "width": 96, "height": 64})
        annotations += [{"image_id": index, "category_id": 7, "bbox": box} for box in boxes]
    categories = [{"id": 7, "name": "Car"}, {"id": 8, "name": "kite"}]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "coco.json").write_text(json.dumps(coco))
    (folder / "classes.txt").write_text("road\ncar\n")
    site = {"dataset": "folder", "root": str(folder), "boxes": str(folder / "coco.json")}
    keys = {
        "output": str(folder / "run"),
        "architecture": "pdfnet3-2s",
        "train": [site | {"split": "train", "ego_masks": str(folder / "ego")}],
        "validate": [site | {"split": "val"}],
        "steps": 250,
        "calibrate": True,
        "augment": {"crop": [80, 64], "scale": [0.9, 1.1], "color": 0.1, "grey": 0, "camera": 0},
        "schedule": {"warmup": 10},
        "threads": 1,
        "device": "cpu",
    }
    (folder / "recipe.yaml").write_text(yaml.safe_dump(keys))
    return folder / "recipe.yaml"
