"""Frame to labels on a CPU: the `cpu` engine against ONNX Runtime and OpenVINO."""

import argparse
import importlib.util
import os
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean
from unittest import mock

import cv2
import numpy as np
import torch

from benchmarks.peers import Labeller, peers
from benchmarks.timing import model_of, take_turns
from pdfnet_core.arrays import Pixels
from pdfnet_core.datasets import open_dataset
from pdfnet_core.engines import cpu
from pdfnet_core.engines.packing import pack
from pdfnet_core.evaluation.metrics import Confusion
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
    """Return the fp32 kernels of another build."""
    spec = importlib.util.spec_from_file_location("earlier._native", library)
    assert spec
    native, shape = importlib.util.module_from_spec(spec), model.architecture
    how = (
        native.instruction_sets()[0],
        shape.strided,
        shape.depth,
        len(model.classes.names),
        threads,
    )
    network = native.Network(*how, pack(model))

    def run(rgb: Pixels) -> Pixels:
        labels, confidence = np.empty((2, *rgb.shape[:2]), np.uint8)
        network.run(labels.shape, rgb, labels, confidence)
        return np.asarray(labels)

    return run


def _side_by_side(engines: Sequence[cpu.CpuEngine], rgb: Pixels) -> Pixels:
    with ThreadPoolExecutor(len(engines)) as pool:
        return np.asarray(list(pool.map(lambda engine: engine(rgb)[0], engines))[-1])


def _sgemm_rate(threads: int) -> float:
    """Return the best rate of multiply-accumulates a millisecond."""
    torch.set_num_threads(threads)
    square, times = torch.rand(1024, 1024), []
    for _ in range(10):
        started = time.perf_counter()
        square @ square
        times.append(1000 * (time.perf_counter() - started))
    return 1024**3 / min(times)


def compare(architecture: str, frame: Pixels, options: argparse.Namespace) -> None:
    model, threads = model_of(architecture), options.threads
    rivals, fastest = dict(_ours(model, threads)), cpu.PRECISIONS[_native.instruction_sets()[0]][0]
    ours = next(iter(rivals))
    rivals |= [_labeller(cpu.CpuEngine(model, 1, fastest))]
    # They share nothing, so no way of dividing a frame could scale better on this machine.
    engines = [cpu.CpuEngine(model, 1, fastest) for _ in range(threads)]
    rivals[f"{threads} frames side by side, a thread each"] = partial(_side_by_side, engines)
    if options.against:
        rivals["the earlier kernels"] = _earlier(options.against, model, threads)
    forms: dict[str, dict[str, Labeller]] = defaultdict(dict)
    for peer, variant, run in peers(model, [frame], threads):
        forms[peer][f"{peer} ({variant})"] = run
    for variants in forms.values():
        trial = take_turns({name: partial(run, frame) for name, run in variants.items()}, 1)
        best = min(trial, key=trial.__getitem__)
        rivals[best] = variants[best]
    times = take_turns({name: partial(run, frame) for name, run in rivals.items()}, options.turns)
    labels, large = (
        cpu.CpuEngine(model, threads)(frame)[0],
        cv2.resize(frame, None, fx=10**0.5, fy=10**0.5),
    )
    scaling = take_turns(
        {
            "small": partial(rivals[ours], frame),
            "large": partial(cpu.CpuEngine(model, threads, fastest), large),
        },
        2,
    )
    work = model.architecture.multiply_accumulates(len(model.classes.names), *frame.shape[1::-1])
    print(f"\n{architecture}, {frame.shape[1]}x{frame.shape[0]}")
    for name, milliseconds in times.items():
        same, ratio = (rivals[name](frame) == labels).mean(), milliseconds / times[ours]
        print(f"  {milliseconds:7.1f} ms  {ratio:5.2f}x  {name}, {same:.2%} the same")
    print(f"  {work / _sgemm_rate(threads):7.1f} ms         {work / 1e9:.2f} GMAC at sgemm's rate")
    growth = scaling["large"] / large.size / (scaling["small"] / frame.size)
    print(f"  at ten times the pixels, {growth:.2f} times the time a pixel")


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
    parser.add_argument("architectures", nargs="*", default=["pdfnet6-2s", "pdfnet3-2s", "pdfnet3"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=10)
    parser.add_argument("--against", type=Path, metavar="_native.so", help="time that build too")
    parser.add_argument("--accuracy", nargs=2, metavar=("MODEL", "CAMVID"), help="score instead")
    arguments = parser.parse_args()
    if arguments.accuracy:
        accuracy(read_model(arguments.accuracy[0]), Path(arguments.accuracy[1]), arguments.threads)
    else:
        for name in arguments.architectures:
            compare(name, Street(0).view(0).rgb, arguments)
