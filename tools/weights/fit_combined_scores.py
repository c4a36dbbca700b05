"""Fit how the reader's `real` joins the scores of signs and lights, on BDD100K val.

Run it whenever a shipped model or the shipped reader changes. It prints F1 and AP without and with
the reader, for each shipped model that has boxes.
"""

import argparse
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pdfnet_core import Segmenter
from pdfnet_core.arrays import Pixels
from pdfnet_core.datasets import open_dataset
from pdfnet_core.datasets.boxes import BOXES, boxed_frames, split_images
from pdfnet_core.detection.combined_score import (
    FITS_FILE,
    MIN_DETECTOR_SCORE,
    Fit,
    combined_score,
    realness_checksum,
    score_inputs,
)
from pdfnet_core.detection.detection import Detection
from pdfnet_core.detection.ego import without_ego
from pdfnet_core.detection.objects import category_of, find_objects
from pdfnet_core.detection.reader import Reader
from pdfnet_core.detection.reader_file import read_reader
from pdfnet_core.evaluation.box_calibration import fit_logistic
from pdfnet_core.evaluation.box_scoring import true_boxes
from pdfnet_core.evaluation.matching import Matches, Truth
from pdfnet_core.evaluation.true_objects import true_objects
from pdfnet_core.files import write_atomically
from pdfnet_core.model_file import Model, read_model_or_teacher, shipped_models
from pdfnet_core.segmenter import CPU_MAX_PIXELS

_SIGNALS = ("traffic sign", "traffic light")
_DETECTOR_ALONE = np.array([0.0, 1.0, 0.0])
# A higher chance, from either network, may only help.
_BOUNDS = [(None, None), (0, None), (0, None)]


@dataclass(frozen=True)
class Frame:
    truths: list[Truth]
    real: dict[Detection, float]
    """The reader's chance for each detection that it has read."""

    def rescored(self, weights: Fit) -> list[Detection]:
        return [
            replace(
                found, score=combined_score(weights[category_of(found.name)], found.score, real)
            )
            for found, real in self.real.items()
            if found.score >= MIN_DETECTOR_SCORE
        ]


def models_with_boxes() -> list[str]:
    models = {name: read_model_or_teacher(name) for name in shipped_models()}
    return [name for name, model in models.items() if isinstance(model, Model) and model.boxes]


def look(segmenter: Segmenter, reader: Reader, rgb: Pixels, truths: Iterable[Truth]) -> Frame:
    found = segmenter(rgb)
    planes = without_ego(found), found.confidence
    objects = find_objects(*planes, segmenter.classes, _SIGNALS, 0, box_maps=found.box_maps)
    is_light = [category_of(own.name) == "light" for own in objects]
    readings = reader(rgb, [own.box for own in objects], is_light)
    return Frame(
        [truth for truth in truths if truth.name in _SIGNALS],
        {replace(d, mask=None): own.real for d, own in zip(objects, readings, strict=True) if own},
    )


def fit(frames: Sequence[Frame]) -> Fit:
    """An object is real if it matches any truth, however small."""
    matches, weights = Matches(excuse_tiny=False), {}
    for frame in frames:
        matches.add(frame.truths, list(frame.real))
    for name, ranking in matches.rankings().items():
        inputs = [score_inputs(d.score, frames[at].real[d]) for at, d, _ in ranking.verdicts]
        real = np.array([verdict.is_hit for verdict in ranking.verdicts])
        fitted = fit_logistic(np.array(inputs), real, _DETECTOR_ALONE, _BOUNDS)
        weights[str(category_of(name))] = fitted.round(2).tolist()
    return weights


def report(title: str, frames: Sequence[Frame], weights: Fit) -> None:
    alone = dict.fromkeys(weights, _DETECTOR_ALONE.tolist())
    for how, own in (("alone", alone), ("with the reader", weights)):
        matches = Matches()
        for frame in frames:
            matches.add(frame.truths, frame.rescored(own))
        for name, ranking in matches.rankings().items():
            rates = ", ".join(f"{key} {rate:.3f}" for key, rate in ranking.summary().items())
            print(f"{title}, {name}, {how}: {rates}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default="data", help="holds bdd and kitti_semantics")
    data, fits = parser.parse_args().data, {}
    boxed = boxed_frames(data / "bdd" / BOXES, split_images(data / "bdd", "val"))
    kitti = open_dataset("kitti", data / "kitti_semantics", "val")
    reader = Reader(max_crops=256)
    for name in models_with_boxes():
        segmenter = Segmenter(name, threads=1, max_pixels=CPU_MAX_PIXELS)
        frames = [look(segmenter, reader, own.read(), true_boxes(own, _SIGNALS)) for own in boxed]
        others = [
            look(segmenter, reader, rgb, true_objects(mask, kitti.classes.names))
            for rgb, mask in map(kitti.read, range(len(kitti)))
        ]
        report(f"{name}, BDD100K val's odd frames, fit on the even", frames[1::2], fit(frames[::2]))
        report(f"{name}, BDD100K val", frames, weights := fit(frames))
        report(f"{name}, KITTI val", others, weights)
        fits[name] = {
            "model": segmenter.checksum,
            "reader": realness_checksum(read_reader("reader")),
            "weights": weights,
        }
    write_atomically(FITS_FILE, f"{json.dumps(fits, indent=2)}\n".encode())


if __name__ == "__main__":
    main()
