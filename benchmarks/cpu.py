"""Frame to labels on a CPU: the `cpu` engine against ONNX Runtime and OpenVINO."""

import argparse
import importlib.util
import os
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import fmean, median
from unittest import mock

import numpy as np

from benchmarks.limits import limits
from benchmarks.peers import Labeller, peers
from benchmarks.timing import medians, take_turns, without_boxes
from pdfnet_core.arrays import Pixels
from pdfnet_core.datasets import open_dataset
from pdfnet_core.engines import cpu
from pdfnet_core.engines.fixed_point import pack_fixed
from pdfnet_core.evaluation.metrics import Confusion
from pdfnet_core.images import read_rgb
from pdfnet_core.model_file import Model, read_model
from pdfnet_core.native import _native
from tools.sim.street import Street

_CALIBRATING_FRAMES = 8


def _labeller(engine: cpu.CpuEngine) -> tuple[str, Labeller]:
    return engine.description, lambda rgb: engine(rgb)[0]


def _ours(model: Model, threads: int) -> Iterator[tuple[str, Labeller]]:
    """The fastest comes first."""
    for kernels in _native.instruction_sets():
        with mock.patch.dict(os.environ, PDFNET_CPU_KERNELS=kernels):
            engines = [cpu.CpuEngine(model, threads, own) for own in cpu.PRECISIONS[kernels]]
        yield from map(_labeller, engines)


def _earlier(library: Path, model: Model, threads: int) -> Labeller:
    """Return the int16 kernels of a build of release 2b9a344, which know no boxes."""
    spec = importlib.util.spec_from_file_location("earlier._native", library)
    assert spec
    native, shape = importlib.util.module_from_spec(spec), model.architecture
    kernels = os.environ.get("PDFNET_CPU_KERNELS") or native.instruction_sets()[0]
    how = kernels, shape.strided, shape.depth, len(model.classes.names), threads
    network = native.Network(*how, pack_fixed(without_boxes(model)), True)

    def run(rgb: Pixels) -> Pixels:
        labels, confidence = np.empty((2, *rgb.shape[:2]), np.uint8)
        network.run(labels.shape, rgb, labels, confidence)
        return np.asarray(labels)

    return run


def _best_peers(model: Model, frame: Pixels, threads: int) -> Iterator[tuple[str, Labeller]]:
    """Yield each runtime and precision in its fastest variant."""
    forms: dict[str, dict[str, Labeller]] = defaultdict(dict)
    for peer, variant, run in peers(model, [frame], threads):
        forms[peer][f"{peer} ({variant})"] = run
    for variants in forms.values():
        trial = medians({name: partial(run, frame) for name, run in variants.items()}, 1)
        best = min(trial, key=trial.__getitem__)
        yield best, variants[best]


def _report(rivals: dict[str, Labeller], frame: Pixels, turns: int) -> float:
    """Print each rival's time and its ratio to the first one's, and return the first one's."""
    times = take_turns({name: partial(run, frame) for name, run in rivals.items()}, turns)
    first = next(iter(rivals))
    for name, own in times.items():
        same = (rivals[name](frame) == rivals[first](frame)).mean()
        ratio = median(np.divide(own, times[first]))
        print(f"  {median(own):7.1f} ms  {ratio:5.2f}x  {name}, {same:.2%} the same", flush=True)
    return median(times[first])


def compare(name: str, frame: Pixels, options: argparse.Namespace) -> None:
    model, threads = read_model(name), options.threads
    print(f"\n{name} ({model.architecture.name}), {frame.shape[1]}x{frame.shape[0]}")
    if options.against:
        ours = _labeller(cpu.open_cpu_engine(without_boxes(model), threads, "auto"))
        earlier = "the earlier kernels", _earlier(options.against, model, threads)
        _report(dict([ours, earlier]), frame, options.turns)
        return
    engine = cpu.open_cpu_engine(model, threads, "auto")
    rivals = dict([_labeller(engine), _labeller(cpu.open_cpu_engine(model, 1, "auto"))])
    rivals |= [*_ours(model, threads), *_best_peers(model, frame, threads)]
    milliseconds = _report(rivals, frame, options.turns)
    for cause, least in limits(model, engine.precision, frame.shape, threads).items():
        print(f"  {least:7.1f} ms  {least / milliseconds:5.2f}x  the limit of {cause}")


def accuracy(model: Model, camvid: Path, threads: int) -> None:
    """Print what each precision keeps of a CamVid model's mIoU on val."""
    train, val = (open_dataset("camvid", camvid, split) for split in ("train", "val"))
    samples = [
        train.read(i * len(train) // _CALIBRATING_FRAMES)[0] for i in range(_CALIBRATING_FRAMES)
    ]
    rivals = {peer: run for peer, _, run in peers(model, samples, threads)}
    frames, merged = (
        [val.read(index) for index in range(len(val))],
        val.merging(model.classes.names),
    )
    exact = [cpu.CpuEngine(model, threads)(rgb)[0] for rgb, _ in frames]
    for name, run in (*_ours(model, threads), *rivals.items()):
        confusion, same = Confusion(val.classes.names), []
        for (rgb, truth), reference in zip(frames, exact, strict=True):
            confusion.add(truth, merged[labels := run(rgb)])
            same.append((labels == reference).mean())
        miou = fmean(confusion.iou({own: [own] for own in val.classes.names}).values())
        print(f"  {miou:6.2f} mIoU, {fmean(same):.2%} the same as fp32  {name}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["default", "fast"], help="names or files")
    parser.add_argument("--frame", type=Path, help="a picture; by default a rendered street")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=10)
    parser.add_argument("--against", type=Path, metavar="_native.so", help="time only that")
    parser.add_argument("--accuracy", type=Path, metavar="CAMVID", help="score instead")
    arguments = parser.parse_args()
    picture = read_rgb(arguments.frame) if arguments.frame else Street(0).view(0).rgb
    for own in arguments.models:
        if arguments.accuracy:
            accuracy(read_model(own), arguments.accuracy, arguments.threads)
        else:
            compare(own, np.ascontiguousarray(picture), arguments)
