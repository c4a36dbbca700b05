"""Fit the score of detections that come from regions, on KITTI val, and print their F1.

A class that the model has boxes for is left as it is, since its score is in the model's file.
"""

import argparse
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pdfnet_core import Segmenter
from pdfnet_core.arrays import Pixels
from pdfnet_core.datasets import open_dataset
from pdfnet_core.detection.calibrated_score import (
    WEIGHTS,
    WEIGHTS_FILE,
    Evidence,
    calibrated_score,
    measure,
)
from pdfnet_core.detection.detection import DEFAULT_CLASSES, Detection
from pdfnet_core.detection.ego import without_ego
from pdfnet_core.detection.objects import category_of, find_objects, unit_length
from pdfnet_core.detection.regions import Region
from pdfnet_core.evaluation.box_calibration import fit_logistic
from pdfnet_core.evaluation.matching import Matches, Truth
from pdfnet_core.evaluation.true_objects import true_objects
from pdfnet_core.files import write_atomically
from pdfnet_core.segmenter import CPU_MAX_PIXELS

# More confidence may only help, and a small or odd shape only harm.
_BOUNDS = [(None, None), (0, None), (None, 0), (None, 0), (None, 0)]


@dataclass(frozen=True)
class Frame:
    truths: list[Truth]
    objects: list[tuple[Detection, Evidence]]

    def rescored(self) -> dict[Detection, Evidence]:
        return {
            replace(d, score=calibrated_score(category_of(d.name), e)): e for d, e in self.objects
        }


def look(segmenter: Segmenter, rgb: Pixels, truths: list[Truth]) -> Frame:
    found, objects = segmenter(rgb), []
    boxed = found.box_maps.head.classes if found.box_maps else ()
    wanted = [name for name in DEFAULT_CLASSES if name not in boxed]
    planes = without_ego(found), found.confidence
    for detection in find_objects(*planes, segmenter.classes, wanted, 0, box_maps=found.box_maps):
        region = Region(*detection.box[:2], np.asarray(detection.mask, np.uint8))
        sureness = region.mean_of(found.confidence) / 255
        evidence = measure(category_of(detection.name), region, sureness, unit_length(rgb.shape))
        objects.append((detection, evidence))
    return Frame([truth for truth in truths if truth.name in wanted], objects)


def match(frames: Sequence[Frame], excuse_tiny: bool) -> Matches:
    matches = Matches(excuse_tiny)
    for frame in frames:
        matches.add(frame.truths, list(frame.rescored()))
    return matches


def fit(frames: Sequence[Frame]) -> None:
    """Set `WEIGHTS`. An object is real if it matches any truth, however small."""
    prior = np.array([WEIGHTS["other"][name] for name in Evidence._fields])
    evidence = [frame.rescored() for frame in frames]
    for name, ranking in match(frames, excuse_tiny=False).rankings().items():
        inputs = np.array([evidence[v.frame][v.detection] for v in ranking.verdicts])
        real = np.array([verdict.is_hit for verdict in ranking.verdicts])
        weights = fit_logistic(inputs.reshape(-1, len(prior)), real, prior, _BOUNDS).round(2)
        WEIGHTS[category_of(name)] = dict(zip(Evidence._fields, weights.tolist(), strict=True))
        print(f"{name}: {real.sum()} real of {len(real)}, {WEIGHTS[category_of(name)]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="default")
    parser.add_argument("--data", type=Path, default="data", help="holds kitti_semantics")
    options = parser.parse_args()
    segmenter = Segmenter(options.model, max_pixels=CPU_MAX_PIXELS)
    dataset = open_dataset("kitti", options.data / "kitti_semantics", "val")
    frames = [
        look(segmenter, rgb, true_objects(mask, dataset.classes.names))
        for rgb, mask in map(dataset.read, range(len(dataset)))
    ]
    fit(frames)
    write_atomically(WEIGHTS_FILE, f"{json.dumps(WEIGHTS, indent=2)}\n".encode())
    for name, ranking in match(frames, excuse_tiny=True).rankings().items():
        print(f"{name}:", ", ".join(f"{key} {rate:.3f}" for key, rate in ranking.summary().items()))


if __name__ == "__main__":
    main()
