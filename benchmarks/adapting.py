"""What `pdfnet adapt` makes of a few of CamVid's training frames, scored on its test split."""

import argparse
import resource
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np

from pdfnet_core import Segmenter
from pdfnet_core.classes import VOID, LabelSet
from pdfnet_core.datasets import Dataset, open_dataset
from pdfnet_core.evaluation.metrics import Confusion
from pdfnet_core.media.data_folder import write_classes, write_frame
from pdfnet_core.training.frames import choose_subset
from pdfnet_core.training.recipe import TrainingSource

_MODEL, _ADDED = "model.safetensors", "car"


def pdfnet(*arguments: object) -> None:
    started = time.monotonic()
    subprocess.run([Path(sys.executable).with_name("pdfnet"), *map(str, arguments)], check=True)
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
    print(f"{(time.monotonic() - started) / 60:.1f} minutes; {peak:.2f} GB at most", flush=True)


def write_folder(folder: Path, dataset: Dataset, classes: LabelSet) -> Path:
    """Write the frames with only these classes painted."""
    table = np.full(VOID + 1, VOID, np.uint8)
    for label, name in enumerate(dataset.classes.names):
        table[label] = classes.names.index(name) if name in classes.names else VOID
    for index, (image, _) in enumerate(dataset.pairs):
        rgb, labels = dataset.read(index)
        write_frame(folder, image.stem, rgb, table[labels], classes)
    write_classes(folder, classes)
    return folder


def report(model: Path, test: Dataset, left_out: Sequence[str] = ()) -> None:
    """The true pixels of the classes `left_out` do not count."""
    segmenter, names = Segmenter(model), test.classes.names
    confusion, merged = Confusion(names), test.merging(segmenter.classes)
    for rgb, truth in map(test.read, range(len(test))):
        truth = np.where(np.isin(truth, [names.index(name) for name in left_out]), VOID, truth)
        confusion.add(truth, merged[segmenter(rgb).labels])
    iou = confusion.iou({name: [name] for name in names})
    print(f"{model}: mIoU {fmean(iou.values()):.1f}", *(f"{k} {v:.1f}" for k, v in iou.items()))


def model_without_car(out: Path, train: Dataset) -> Path:
    if not (out / "run/results.json").exists():
        known = [
            own
            for own in zip(train.classes.names, train.classes.palette, strict=True)
            if own[0] != _ADDED
        ]
        folder = write_folder(out / "frames", train, LabelSet(*zip(*known, strict=True)))
        pdfnet(
            *("train", "quick-camvid", f"output={out / 'run'}", "test=[]", "steps=6000"),
            *("train.0.dataset=folder", f"train.0.root={folder}", "train.0.split=all"),
            *("optimizer.name=muon", "optimizer.rate=0.01", "augment.final_crop=[384,288]"),
        )
    return out / "run" / _MODEL


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new folder; the same one goes on after a stop")
    parser.add_argument("--camvid", type=Path, default="data/camvid")
    parser.add_argument("--frames", type=int, default=10)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--plain", action="store_true", help="give no unlabelled frames")
    parser.add_argument("--add-car", action="store_true", help="to a model that lacks the class")
    options = parser.parse_args()
    out, source = (
        options.out,
        TrainingSource("camvid", str(options.camvid), "train", subset=options.frames),
    )
    train, test = source.open(), open_dataset("camvid", options.camvid, "test")
    chosen = [train.pairs[index] for index in choose_subset(len(train), source)]
    (others := out / "unlabelled").mkdir(parents=True, exist_ok=True)
    for image, _ in set(train.pairs) - set(chosen):
        shutil.copyfile(image, others / image.name)
    classes, how = train.classes, ["--from-scratch"]
    if options.add_car:
        old = model_without_car(out / "before", train)
        classes = LabelSet(("background", _ADDED), ((0, 0, 0), (0, 0, 142)))
        how = ["--model", str(old), "--unpainted", "unlabelled"]
    labelled = write_folder(out / "labelled", replace(train, pairs=chosen), classes)
    how += [] if options.plain else ["--unlabelled", str(others)]
    pdfnet("adapt", labelled, "--out", out / "adapted", "--minutes", options.minutes, *how)
    report(new := out / "adapted" / _MODEL, test)
    if options.add_car:
        for model in (old, new):
            report(model, test, left_out=[_ADDED])


if __name__ == "__main__":
    main()
