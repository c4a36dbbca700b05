"""`pdfnet evaluate`."""

import dataclasses
import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from pdfnet_core.commands import segmenter_from
from pdfnet_core.data_folder import MASKS
from pdfnet_core.datasets import Dataset, open_dataset
from pdfnet_core.datasets.boxes import BOXES, BoxedFrame, boxed_frames, split_images
from pdfnet_core.engines import is_onnx
from pdfnet_core.evaluation.box_scoring import box_scores, box_table, match_boxes
from pdfnet_core.evaluation.objects import ObjectCounts
from pdfnet_core.evaluation.scoring import score
from pdfnet_core.files import write_atomically
from pdfnet_core.model_file import Model, read_model_or_teacher
from pdfnet_core.segmenter import CPU_MAX_PIXELS, Segmenter


def evaluate(options: Namespace) -> None:
    dataset, boxed = _open_truth(options)
    # Scores must not depend on the device.
    options.max_pixels = options.max_pixels or CPU_MAX_PIXELS
    segmenter = segmenter_from(options)
    print(f"max_pixels {segmenter.max_pixels}")
    report: dict[str, Any] = {"max_pixels": segmenter.max_pixels}
    if dataset:
        report |= _against_masks(segmenter, dataset, options.pictures, draw_objects=not boxed)
        report |= _cost(options.model, dataset)
    if boxed:
        report |= _against_boxes(segmenter, boxed, options.pictures)
    if options.json:
        write_atomically(options.json, json.dumps(report).encode())


def _open_truth(options: Namespace) -> tuple[Dataset | None, list[BoxedFrame]]:
    """Return the data set of masks and the frames with boxes. Either may be absent."""
    root, dataset = options.root.expanduser(), None
    boxes = options.boxes or (root / BOXES if (root / BOXES).is_file() else None)
    if not boxes or options.dataset not in ("bdd", "folder") or (root / MASKS).exists():
        dataset = open_dataset(
            options.dataset, root, options.split, options.size, options.unpainted, options.covers
        )
    if not boxes:
        return dataset, []
    return dataset, boxed_frames(boxes, split_images(root, options.split, dataset), options.size)


def _against_masks(
    segmenter: Segmenter, dataset: Dataset, pictures: Path | None, draw_objects: bool
) -> dict[str, Any]:
    objects = ObjectCounts(dataset.classes.names)
    scores = score(segmenter, segmenter.classes, dataset, objects)
    print(scores.table())
    if pictures:
        from pdfnet_core.evaluation.pictures import write_label_pictures, write_object_pictures

        write_label_pictures(pictures, scores, segmenter, segmenter.classes, dataset)
        if draw_objects and len((matches := objects.matches).frames) == len(dataset):
            write_object_pictures(pictures, matches, lambda index: dataset.read(index)[0])
    return dataclasses.asdict(scores)


def _against_boxes(
    segmenter: Segmenter, frames: list[BoxedFrame], pictures: Path | None
) -> dict[str, Any]:
    matches = match_boxes(segmenter, segmenter.classes, frames)
    scores = box_scores(matches)
    print(f"detections against the boxes of {len(frames)} frames:\n{box_table(scores)}")
    if pictures:
        from pdfnet_core.evaluation.pictures import write_object_pictures

        write_object_pictures(pictures, matches, lambda index: frames[index].read())
    return {"boxed_frames": len(frames), "boxes": scores}


def _cost(name: str, dataset: Dataset) -> dict[str, int]:
    if is_onnx(name) or not isinstance(model := read_model_or_teacher(name), Model):
        return {}
    height, width = dataset.read(0)[1].shape
    shape, classes = model.architecture, len(model.classes.names)
    count = shape.parameters(classes, model.box_planes)
    work = shape.multiply_accumulates(classes, width, height, model.box_planes)
    print(f"{count:,} parameters, {work / 1e9:.2f} G multiply-accumulates at {width}x{height}")
    return {"parameters": count, "multiply_accumulates": work}
