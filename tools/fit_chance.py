"""Fit the detections' score to a model, and print plain regions' F1 beside the objects'.

It fits on KITTI val and BDD100K val. With --report it fits nothing, and scores that BDD100K split.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from tqdm import tqdm

from pdfnet_core import Segmenter
from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.datasets import open_dataset
from pdfnet_core.datasets.boxes import BOXES, boxed_frames, split_images
from pdfnet_core.evaluation.box_scoring import true_boxes
from pdfnet_core.evaluation.matching import Matches, Truth
from pdfnet_core.evaluation.true_objects import true_objects
from pdfnet_core.files import write_atomically
from pdfnet_core.perception.chance import WEIGHTS, WEIGHTS_FILE, Evidence, chance, measure
from pdfnet_core.perception.detect import (
    DEFAULT_CLASSES,
    DEFAULT_MIN_AREA,
    DEFAULT_MIN_SCORE,
    Detection,
    detect,
)
from pdfnet_core.perception.objects import DEFAULT_MIN_CHANCE, KINDS, find_objects, unit_length
from pdfnet_core.perception.regions import Region
from pdfnet_core.segmenter import CPU_MAX_PIXELS

# More confidence may only help, and a small or odd shape only harm.
_BOUNDS = [(None, None), (0, None), (None, 0), (None, 0), (None, 0)]
# How firmly the weights are held to those for unknown classes, where there are few objects.
_PRIOR = 1.0
_THRESHOLDS = np.arange(1, 20) / 20


@dataclass(frozen=True)
class Frame:
    truths: list[Truth]
    regions: list[Detection]
    objects: list[tuple[Detection, Evidence]]

    def rescored(self) -> list[tuple[Detection, Evidence]]:
        return [(replace(d, score=chance(KINDS[d.name], e)), e) for d, e in self.objects]


def kitti(root: Path) -> Iterator[tuple[Pixels, list[Truth], Sequence[str]]]:
    dataset = open_dataset("kitti", root, "val")
    for rgb, mask in map(dataset.read, range(len(dataset))):
        yield rgb, true_objects(mask, dataset.classes.names), DEFAULT_CLASSES


def bdd(root: Path, split: str, every: int) -> Iterator[tuple[Pixels, list[Truth], Sequence[str]]]:
    for frame in boxed_frames(root / BOXES, split_images(root, split))[::every]:
        yield frame.read(), true_boxes(frame), ("traffic sign", "traffic light")


def look(segmenter: Segmenter, rgb: Pixels, truths: list[Truth], wanted: Sequence[str]) -> Frame:
    found, names, objects = segmenter(rgb), segmenter.classes, []
    for detection in find_objects(found.labels, found.confidence, names, wanted, min_chance=0):
        region = Region(*detection.box[:2], np.asarray(detection.mask, np.uint8))
        sureness = region.mean_of(found.confidence) / 255
        evidence = measure(KINDS[detection.name], region, sureness, unit_length(rgb.shape))
        objects.append((detection, evidence))
    labels = {name: names.index(name) for name in wanted}
    regions = detect(found.labels, found.confidence, labels, DEFAULT_MIN_AREA, DEFAULT_MIN_SCORE)
    return Frame([truth for truth in truths if truth.name in wanted], regions, objects)


def fit(frames: Sequence[Frame]) -> None:
    """Set `WEIGHTS`. An object is real if it matches any truth, however small."""
    prior = np.array([WEIGHTS["other"][name] for name in Evidence._fields])
    WEIGHTS.update(dict.fromkeys(KINDS.values(), WEIGHTS["other"]))
    matches, evidence = Matches(excuse_tiny=False), []
    for frame in frames:
        evidence.append(dict(frame.rescored()))
        matches.add(frame.truths, list(evidence[-1]))
    for name, ranking in matches.rankings().items():
        inputs = np.array([evidence[v.frame][v.detection] for v in ranking.verdicts])
        real = np.array([verdict.is_hit for verdict in ranking.verdicts])
        weights = _logistic(inputs.reshape(-1, len(prior)), real, prior).round(2).tolist()
        WEIGHTS[KINDS[name]] = dict(zip(Evidence._fields, weights, strict=True))
        print(f"{name}: {real.sum()} real of {len(real)}, {WEIGHTS[KINDS[name]]}")


def _logistic(inputs: Array, real: Array, prior: Array) -> Array:
    def loss(weights: Array) -> tuple[float, Array]:
        odds, offset = inputs @ weights, weights - prior
        value = (np.logaddexp(0, odds) - real * odds).sum() + _PRIOR * offset @ offset / 2
        return value, inputs.T @ (expit(odds) - real) + _PRIOR * offset

    return np.asarray(minimize(loss, prior, jac=True, bounds=_BOUNDS).x)


def report(title: str, frames: Sequence[Frame]) -> None:
    old, new = Matches(), Matches()
    for frame in frames:
        old.add(frame.truths, frame.regions)
        new.add(frame.truths, [detection for detection, _ in frame.rescored()])
    regions = old.rankings()
    print(f"\n{f'{title}, {len(frames)} frames':26} true  regions F1  objects F1    AP  best F1")
    for name, objects in new.rankings().items():
        best, at = max((objects.rates(at)["f1"], at) for at in _THRESHOLDS)
        print(
            f"{name:25} {len(objects.truths):5} {regions[name].rates(0)['f1']:11.3f} "
            f"{objects.rates(DEFAULT_MIN_CHANCE)['f1']:11.3f} {objects.average_precision():5.3f}"
            f"  {best:.3f} at min_chance {at:.2f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="default")
    parser.add_argument("--data", type=Path, default="data", help="holds kitti_semantics and bdd")
    parser.add_argument("--every", type=int, default=1, help="take every Nth frame of BDD100K")
    parser.add_argument("--report", metavar="SPLIT")
    options = parser.parse_args()
    segmenter, split = Segmenter(options.model, max_pixels=CPU_MAX_PIXELS), options.report or "val"
    sources = {
        "KITTI val": kitti(options.data / "kitti_semantics"),
        f"BDD100K {split}": bdd(options.data / "bdd", split, options.every),
    }
    frames = {
        title: [look(segmenter, *item) for item in tqdm(source, title, leave=False, disable=None)]
        for title, source in sources.items()
    }
    if not options.report:
        fit([frame for own in frames.values() for frame in own])
        write_atomically(WEIGHTS_FILE, f"{json.dumps(WEIGHTS, indent=2)}\n".encode())
    for title, own in frames.items():
        report(title, own)


if __name__ == "__main__":
    main()
