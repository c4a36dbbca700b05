"""Frame to labels on a GPU, from host memory to host memory: our paths against the peers."""

import importlib.util
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from benchmarks.timing import model_of, take_turns
from pdfnet_core.arrays import Pixels
from pdfnet_core.engines.reference import FrameToLabels
from pdfnet_core.engines.with_torch import gpu_paths
from pdfnet_core.model_file import Model
from pdfnet_core.models.devices import torch_device
from tools.sim.street import Street


def _compiled(model: Model, frame: Pixels) -> Callable[[], Any]:
    network = FrameToLabels(model).to("cuda", torch.float16, memory_format=torch.channels_last)  # type: ignore[call-overload]
    run = torch.compile(network, mode="reduce-overhead")
    pinned = torch.tensor(frame).pin_memory()
    return lambda: torch.stack(run(pinned.cuda(non_blocking=True))).cpu()


def _tensorrt(model: Model, frame: Pixels) -> Callable[[], Any]:
    import onnxruntime

    from pdfnet_core.engines.export import to_onnx

    options = onnxruntime.SessionOptions()
    options.add_free_dimension_override_by_name("height", frame.shape[0])
    options.add_free_dimension_override_by_name("width", frame.shape[1])
    provider = ("TensorrtExecutionProvider", {"device_id": 0})
    session = onnxruntime.InferenceSession(to_onnx(model, half=True), options, [provider])
    if provider[0] not in session.get_providers():
        raise RuntimeError("this ONNX Runtime has no TensorRT")
    return partial(session.run, None, {"image": frame})


def compare(architecture: str, frame: Pixels) -> None:
    model, device = model_of(architecture), torch_device("cuda")
    engines = [open_path() for open_path in gpu_paths(model, device).values()]
    rivals: dict[str, Callable[[], Any]] = {e.description: partial(e, frame) for e in engines}
    peers = {"torch.compile": _compiled} | (
        {"TensorRT": _tensorrt} if importlib.util.find_spec("onnxruntime") else {}
    )
    for name, prepare in peers.items():
        try:
            run = prepare(model, frame)
            run()
            rivals[name] = run
        except Exception as error:
            print(f"{name} is left out: {str(error)[:200]}")
    times = take_turns(rivals, 25)
    print(f"\n{architecture}, {frame.shape[1]}x{frame.shape[0]}")
    for name, milliseconds in times.items():
        gain = times[engines[0].description] / milliseconds
        print(f"  {milliseconds:7.3f} ms  {gain:5.2f}x eager  {name}")


if __name__ == "__main__":
    with torch.no_grad():
        for architecture in ("pdfnet6-2s", "pdfnet3-2s", "pdfnet3"):
            compare(architecture, Street(0).view(0).rgb)
