"""The scores in docs/reference/models.md: three data sets, day and night, and cameras' faults."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np

from pdfnet_core import Segmenter
from pdfnet_core.arrays import Pixels
from pdfnet_core.datasets import Dataset, open_dataset
from pdfnet_core.datasets.boxes import BOXES, BoxedFrame, boxed_frames, split_images
from pdfnet_core.detection.objects import CATEGORIES
from pdfnet_core.detection.settings import DetectionSettings
from pdfnet_core.drawing.overlay import contact_sheet, draw_overlay
from pdfnet_core.evaluation.box_scoring import match_boxes
from pdfnet_core.evaluation.scoring import score
from pdfnet_core.frame import Frame
from pdfnet_core.geometry.header import Header
from pdfnet_core.images import write_image
from pdfnet_core.pipeline import ImagePipeline
from pdfnet_core.segmenter import CPU_MAX_PIXELS
from pdfnet_core.training.augment import through_422, through_bayer, through_jpeg
from pdfnet_core.training.weather import is_night

_FAULTS: dict[str, Callable[[Pixels], Pixels]] = {
    "JPEG at quality 50": partial(through_jpeg, quality=50),
    "4:2:2 chroma": through_422,
    "Bayer": through_bayer,
    "grey": lambda rgb: cv2.cvtColor(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB),
}
_SHEET_FRAMES = 20


def report_masks(segmenter: Segmenter, dataset: Dataset, title: str) -> None:
    scores = score(segmenter, segmenter.classes, dataset)
    small = fmean(iou for name, iou in scores.class_iou.items() if name in CATEGORIES)
    print(f"{title}, {scores.frames} frames: mIoU {scores.miou:.1f}, small classes {small:.1f}")
    print("  " + ", ".join(f"{name} {iou:.0f}" for name, iou in scores.class_iou.items()))
    print(f"  calibration error {scores.calibration_error:.1f}%")
    for name, rates in scores.detections.items():
        print(f"  {name}: " + ", ".join(f"{key} {rate:.2f}" for key, rate in rates.items()))


def report_faults(segmenter: Segmenter, dataset: Dataset) -> None:
    for name, fault in _FAULTS.items():
        scores = score(lambda rgb, f=fault: segmenter(f(rgb)), segmenter.classes, dataset)  # type: ignore[misc]
        print(f"{dataset.name} through {name}: mIoU {scores.miou:.1f}")


def report_boxes(segmenter: Segmenter, frames: Sequence[BoxedFrame], title: str) -> None:
    rankings = match_boxes(segmenter, segmenter.classes, frames).rankings()
    f1 = {name: rankings[name].summary()["f1"] for name in ("traffic light", "traffic sign")}
    print(f"{title}, {len(frames)} frames: F1", *(f"{name} {own:.2f}" for name, own in f1.items()))


def write_sheet(segmenter: Segmenter, frames: Sequence[BoxedFrame], path: Path) -> None:
    pipeline = ImagePipeline(segmenter, DetectionSettings(track=False))
    chosen = np.random.default_rng(0).permutation(len(frames))[:_SHEET_FRAMES]
    write_image(
        path,
        contact_sheet(
            [draw_overlay(pipeline(Frame(Header(0, ""), frames[i].read()))) for i in chosen], 4, 480
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="default")
    parser.add_argument("--data", type=Path, default="data")
    parser.add_argument("--split", default="val", help="of CamVid and BDD100K; choose only by val")
    parser.add_argument("--night-sheet", type=Path, help="draw 20 seeded night frames here")
    parser.add_argument("--precision", default="auto")
    options = parser.parse_args()
    segmenter = Segmenter(options.model, max_pixels=CPU_MAX_PIXELS, precision=options.precision)
    root = options.data / "bdd"
    kitti = open_dataset("kitti", options.data / "kitti_semantics", "val")
    bdd = open_dataset("bdd", root, options.split)
    for dataset in (kitti, open_dataset("camvid", options.data / "camvid", options.split), bdd):
        report_masks(segmenter, dataset, dataset.name)
    report_faults(segmenter, kitti)
    boxed = boxed_frames(root / BOXES, split_images(root, options.split))
    is_dark = [is_night(frame.read()) for frame in boxed]
    for hour, night in (("day", False), ("night", True)):
        pairs = [pair for pair in bdd.pairs if is_night(bdd.photograph(pair[0])) == night]
        report_masks(segmenter, replace(bdd, pairs=pairs), f"{bdd.name} by {hour}")
        frames = [frame for frame, dark in zip(boxed, is_dark, strict=True) if dark == night]
        report_boxes(segmenter, frames, f"{bdd.name} by {hour}")
        if night and options.night_sheet:
            write_sheet(segmenter, frames, options.night_sheet)


if __name__ == "__main__":
    main()
