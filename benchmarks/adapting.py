"""What `pdfnet adapt` makes of a few of a data set's training frames, scored on other frames."""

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

import cv2
import numpy as np

from pdfnet_core import Segmenter
from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import CAMVID, MOVABLE, VOID, LabelSet, color_for
from pdfnet_core.data_folder import write_classes, write_frame
from pdfnet_core.datasets import Dataset, open_dataset
from pdfnet_core.evaluation.metrics import Confusion
from pdfnet_core.images import write_image
from pdfnet_core.training.frames import choose_subset
from pdfnet_core.training.recipe import TrainingSource

_MODEL, _ADDED = "model.safetensors", "car"
_RARE, _MOST_RARE_SHARE = "hazard", 0.003
_HUE_DEGREES, _ROLL_DEGREES = 60, 10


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


def report(
    model: Path | str, test: Dataset, threads: int | None, left_out: Sequence[str] = ()
) -> dict[str, float]:
    """The true pixels of the classes `left_out` do not count."""
    segmenter, names = Segmenter(model, threads=threads), test.classes.names
    confusion, merged = Confusion(names), test.merging(segmenter.classes)
    for rgb, truth in map(test.read, range(len(test))):
        truth = np.where(np.isin(truth, [names.index(name) for name in left_out]), VOID, truth)
        confusion.add(truth, merged[segmenter(rgb).labels])
    iou = confusion.iou({name: [name] for name in names})
    print(f"{model}: mIoU {fmean(iou.values()):.1f}", *(f"{k} {v:.1f}" for k, v in iou.items()))
    return iou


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


def at_another_site(rgb: Pixels, labels: Pixels) -> tuple[Pixels, Pixels]:
    """Turn the hue and roll the camera. The corners are filled by mirroring, and are void."""
    hsv = cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV)
    hsv[..., 0] = (hsv[..., 0].astype(int) + _HUE_DEGREES // 2) % 180
    size = labels.shape[::-1]
    turn = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), _ROLL_DEGREES, 1)
    rgb = cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)
    return (
        cv2.warpAffine(rgb, turn, size, borderMode=cv2.BORDER_REFLECT),
        cv2.warpAffine(labels, turn, size, flags=cv2.INTER_NEAREST, borderValue=(VOID,)),
    )


def write_rare_site(folder: Path, dataset: Dataset) -> Dataset:
    """Write the frames as another site's, whose people and vehicles are one class."""
    names = (*(name for name in CAMVID.names if name not in MOVABLE), _RARE)
    classes, table = LabelSet(names, tuple(map(color_for, names))), np.full(256, VOID, np.uint8)
    table[: len(CAMVID.names)] = [names.index(_RARE if n in MOVABLE else n) for n in CAMVID.names]
    for index, (image, _) in enumerate(dataset.pairs):
        rgb, labels = at_another_site(*dataset.read(index))
        write_frame(folder, image.stem, rgb, table[labels], classes)
    write_classes(folder, classes)
    return replace(open_dataset("folder", folder, "all"), broader=dict.fromkeys(MOVABLE, _RARE))


def share_of(dataset: Dataset, index: int, names: Sequence[str]) -> float:
    labels = dataset.read(index)[1]
    chosen = [label for label, name in enumerate(dataset.classes.names) if name in names]
    return float(np.isin(labels[labels != VOID], chosen).mean())


def rare_class(options: argparse.Namespace, train: Dataset, test: Dataset) -> None:
    """Adapt `default` to frames with hardly any people or vehicles. Fail if it forgets them."""
    out, fewest = options.out, sorted(range(len(train)), key=lambda i: share_of(train, i, MOVABLE))
    chosen = fewest[: 2 * options.frames : 2]
    site = write_rare_site(out / "labelled", replace(train, pairs=[train.pairs[i] for i in chosen]))
    share = fmean(share_of(site, index, [_RARE]) for index in range(len(site)))
    print(f"'{_RARE}' has {share:.2%} of the labelled pixels", flush=True)
    if share >= _MOST_RARE_SHARE:
        sys.exit("that is not rare; give fewer --frames")
    for index in () if options.plain else set(range(len(train))) - set(chosen):
        rgb, _ = at_another_site(*train.read(index))
        write_image(out / "unlabelled" / f"{train.pairs[index][0].stem}.jpg", rgb)
    new, test = adapt(options), write_rare_site(out / options.split, test)
    before, after = (report(model, test, options.threads)[_RARE] for model in ("default", new))
    if after < before:
        sys.exit(f"'{_RARE}' fell from {before:.1f} to {after:.1f}")


def boxes_at_the_site(options: argparse.Namespace) -> None:
    """Adapt `default` to BDD100K's masks alone. `benchmarks.objects` can then score its boxes."""
    train = open_dataset("bdd", options.bdd, "train")
    chosen = train.pairs[:: len(train) // options.frames][: options.frames]
    write_folder(options.out / "labelled", replace(train, pairs=chosen), train.classes)
    for image, _ in set(train.pairs) - set(chosen):
        write_image(options.out / "unlabelled" / image.name, train.photograph(image))
    print(f"next: python -m benchmarks.objects --only boxes --model {adapt(options)}")


def few_frames(options: argparse.Namespace, train: Dataset, test: Dataset) -> None:
    out = options.out
    source = TrainingSource("camvid", str(options.camvid), "train", subset=options.frames)
    chosen = [train.pairs[index] for index in choose_subset(len(train), source)]
    (others := out / "unlabelled").mkdir(parents=True, exist_ok=True)
    for image, _ in set(train.pairs) - set(chosen):
        shutil.copyfile(image, others / image.name)
    classes, how = train.classes, ["--from-scratch"]
    if options.add_car:
        old = model_without_car(out / "before", train)
        classes = LabelSet(("background", _ADDED), ((0, 0, 0), (0, 0, 142)))
        how = ["--model", str(old), "--unpainted", "unlabelled"]
    write_folder(out / "labelled", replace(train, pairs=chosen), classes)
    report(new := adapt(options, *how), test, options.threads)
    if options.add_car:
        for model in (old, new):
            report(model, test, options.threads, left_out=[_ADDED])


def adapt(options: argparse.Namespace, *how: object) -> Path:
    out: Path = options.out
    how += () if options.plain else ("--unlabelled", out / "unlabelled")
    how += ("--threads", options.threads) if options.threads else ()
    pdfnet("adapt", out / "labelled", "--out", out / "adapted", "--minutes", options.minutes, *how)
    return out / "adapted" / _MODEL


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="a new folder; the same one goes on after a stop")
    parser.add_argument("--camvid", type=Path, default="data/camvid")
    parser.add_argument("--bdd", type=Path, default="data/bdd")
    parser.add_argument("--split", choices=["test", "val"], default="test", help="to score on")
    parser.add_argument("--frames", type=int, default=10)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--plain", action="store_true", help="give no unlabelled frames")
    trial = parser.add_mutually_exclusive_group().add_argument
    trial("--add-car", action="store_true", help="to a model that lacks the class")
    trial("--rare-class", action="store_true", help="of people and vehicles, from default")
    trial("--keep-boxes", action="store_true", help="at a site from BDD100K, given no boxes")
    options = parser.parse_args()
    if options.keep_boxes:
        boxes_at_the_site(options)
        return
    train, test = (open_dataset("camvid", options.camvid, own) for own in ("train", options.split))
    (rare_class if options.rare_class else few_frames)(options, train, test)


if __name__ == "__main__":
    main()
