"""Time a GPU from host memory to host memory: our paths against the peers, and the whole frame."""

import argparse
import importlib.util
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from benchmarks.timing import medians, model_of
from pdfnet_core import Detector, Segmenter
from pdfnet_core.arrays import Pixels
from pdfnet_core.detection.objects import category_of, is_signal
from pdfnet_core.detection.reader import Reader
from pdfnet_core.engines.reference import FrameToLabels
from pdfnet_core.engines.with_torch import gpu_paths
from pdfnet_core.errors import one_line
from pdfnet_core.model_file import Model
from pdfnet_core.models.devices import torch_device
from tools.sim.street import Street

_ARCHITECTURES = ("pdfnet6-2s", "pdfnet3-2s", "pdfnet3")


def _compiled(model: Model, frame: Pixels, device: torch.device) -> Callable[[], Any]:
    network = FrameToLabels(model).to(device, torch.float16, memory_format=torch.channels_last)  # type: ignore[call-overload]
    run = torch.compile(network, mode="reduce-overhead")
    pinned = torch.tensor(frame).pin_memory()
    return lambda: torch.stack(run(pinned.to(device, non_blocking=True))).cpu()


def _tensorrt(model: Model, frame: Pixels, device: torch.device) -> Callable[[], Any]:
    from pdfnet_core.engines.export import to_onnx
    from pdfnet_core.engines.onnx_session import TENSORRT, gpu_session

    providers = {TENSORRT: {"device_id": device.index or 0, "trt_fp16_enable": True}}
    lengths = {"height": frame.shape[0], "width": frame.shape[1]}
    session = gpu_session(to_onnx(model, half=True), 1, providers, lengths)
    return partial(session.run, None, {"image": frame})


def compare_paths(architecture: str, frame: Pixels, device: torch.device, turns: int) -> None:
    """Time the network without boxes. On a CPU, only eager torch can run."""
    model = model_of(architecture)
    paths = gpu_paths(model, device)
    engines = [paths[name]() for name in (paths if device.type == "cuda" else ["torch"])]
    rivals: dict[str, Callable[[], Any]] = {e.description: partial(e, frame) for e in engines}
    peers = {"torch.compile": _compiled} | (
        {"TensorRT": _tensorrt} if importlib.util.find_spec("onnxruntime") else {}
    )
    for name, prepare in peers.items():
        try:
            run = prepare(model, frame, device)
            run()
            rivals[name] = run
        except Exception as error:
            print(f"{name} is left out: {one_line(error)[:200]}")
    times = medians(rivals, turns)
    print(f"\n{architecture}, {frame.shape[1]}x{frame.shape[0]}")
    for name, milliseconds in times.items():
        gain = times[engines[0].description] / milliseconds
        print(f"  {milliseconds:7.3f} ms  {gain:5.2f}x eager  {name}")


def time_whole_frame(engine: str, frame: Pixels, device: torch.device, turns: int) -> None:
    """Time `Detector` with the default model, beside its two networks alone."""
    segmenter = Segmenter(engine=engine, device=str(device))
    detector = Detector(engine=engine, device=str(device))
    signals = [found for found in detector(frame).detections if is_signal(found.name)]
    boxes = [found.box for found in signals]
    is_light = [category_of(found.name) == "light" for found in signals]
    parts: dict[str, Callable[[], Any]] = {
        "the network, with box maps": partial(segmenter, frame),
        f"the reader, on the CPU, for {len(boxes)} crops": partial(
            Reader(), frame, boxes, is_light
        ),
        "the whole frame": partial(detector, frame),
    }
    print(f"\ndefault, {frame.shape[1]}x{frame.shape[0]}, {detector.engine}")
    for name, milliseconds in medians(parts, turns).items():
        print(f"  {milliseconds:7.3f} ms  {name}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N, or cpu to try this script")
    parser.add_argument("--turns", type=int, default=25, help="how often each rival is timed")
    options = parser.parse_args()
    device, frame = torch_device(options.device), Street(0).view(0).rgb
    for engine in ("torch", "cuda") if device.type == "cuda" else ("torch",):
        time_whole_frame(engine, frame, device, options.turns)
    with torch.no_grad():
        for architecture in _ARCHITECTURES:
            compare_paths(architecture, frame, device, options.turns)


if __name__ == "__main__":
    main()
