"""Frame to labels on a CPU: the `cpu` engine against ONNX Runtime and OpenVINO."""

import argparse
import io
import os
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest import mock

import cv2
import numpy as np
import onnxruntime
import openvino
import torch

from benchmarks.timing import model_of, take_turns
from pdfnet_core import _native
from pdfnet_core.arrays import Pixels
from pdfnet_core.engines.cpu import CpuEngine
from pdfnet_core.model_file import Model
from pdfnet_core.models.pdfnet import normalise, restore
from tools.street import Street

Rivals = Iterator[tuple[str, Callable[[], Any]]]


class _Labels(torch.nn.Module):
    """The peers are spared the confidence, which our engine always computes."""

    def __init__(self, model: Model, classes_last: bool) -> None:
        super().__init__()
        self.network, self._scaling, self._last = restore(model), model.scaling, classes_last

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.network(
            normalise(rgb.permute(0, 3, 1, 2).float(), *self._scaling)
        )
        return logits.permute(0, 2, 3, 1).argmax(3) if self._last else logits.argmax(1)


def _graph(model: Model, frame: Pixels, classes_last: bool) -> bytes:
    """A fixed size, batch norms folded, and the last 1x1 before the resize."""
    content: Any = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        network, example = _Labels(model, classes_last).eval(), (torch.tensor(frame[None]),)
        torch.onnx.export(network, example, content, input_names=["image"], dynamo=False)
    return bytes(content.getvalue())


def _onnx_runtime(graphs: dict[str, bytes], frame: Pixels, threads: int) -> Rivals:
    for name, graph in graphs.items():
        for level in ("ALL", "EXTENDED"):
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = threads
            options.graph_optimization_level = getattr(
                onnxruntime.GraphOptimizationLevel, f"ORT_ENABLE_{level}"
            )
            session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
            yield (
                f"ONNX Runtime ({name}, {level})",
                partial(session.run, None, {"image": frame[None]}),
            )


def _openvino(graphs: dict[str, bytes], frame: Pixels, threads: int) -> Rivals:
    core = openvino.Core()
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
    }
    for name, graph in graphs.items():
        request = core.compile_model(core.read_model(graph), "CPU", settings).create_infer_request()
        yield (
            f"OpenVINO ({name})",
            partial(request.infer, [frame[None]], share_inputs=True, share_outputs=True),
        )


def _ours(model: Model, frame: Pixels, threads: int) -> Rivals:
    for kernels in _native.instruction_sets():
        with mock.patch.dict(os.environ, PDFNET_CPU_KERNELS=kernels):
            engine = CpuEngine(model, threads)
        yield engine.description, partial(engine, frame)
    engine = CpuEngine(model, 1)
    yield engine.description, partial(engine, frame)


def _sgemm_rate(threads: int) -> float:
    """Return the best rate of multiply-accumulates a millisecond."""
    torch.set_num_threads(threads)
    square, times = torch.rand(1024, 1024), []
    for _ in range(10):
        started = time.perf_counter()
        square @ square
        times.append(1000 * (time.perf_counter() - started))
    return 1024**3 / min(times)


def compare(architecture: str, frame: Pixels, threads: int, turns: int) -> None:
    model = model_of(architecture)
    graphs = {
        "classes first": _graph(model, frame, False),
        "classes last": _graph(model, frame, True),
    }
    rivals = dict(_ours(model, frame, threads))
    ours, labels = next(iter(rivals)), CpuEngine(model, threads)(frame)[0]
    for peer in (_onnx_runtime, _openvino):
        variants = dict(peer(graphs, frame, threads))
        trial = take_turns(variants, 1)
        best = min(trial, key=trial.__getitem__)
        agreement = (np.squeeze(variants[best]()[0]) == labels).mean()
        rivals[f"{best}, {agreement:.3%} the same"] = variants[best]
    large = cv2.resize(frame, None, fx=10**0.5, fy=10**0.5)
    times = take_turns(rivals, turns)
    scaling = take_turns(
        {"small": rivals[ours], "large": partial(CpuEngine(model, threads), large)}, 3
    )
    work = model.architecture.multiply_accumulates(len(model.classes.names), *frame.shape[1::-1])
    print(f"\n{architecture}, {frame.shape[1]}x{frame.shape[0]}")
    for name, milliseconds in times.items():
        print(f"  {milliseconds:7.1f} ms  {milliseconds / times[ours]:5.2f}x  {name}")
    print(f"  {work / _sgemm_rate(threads):7.1f} ms         {work / 1e9:.2f} GMAC at sgemm's rate")
    growth = scaling["large"] / large.size / (scaling["small"] / frame.size)
    print(f"  at ten times the pixels, {growth:.2f} times the time a pixel")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architectures", nargs="*", default=["pdfnet3-2s", "pdfnet3"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=10)
    arguments = parser.parse_args()
    for name in arguments.architectures:
        compare(name, Street(0).view(0).rgb, arguments.threads, arguments.turns)
