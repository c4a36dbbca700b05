"""ONNX Runtime and OpenVINO on one model and frame size, in every form that they offer."""

import io
import logging
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import nncf
import numpy as np
import onnx
import onnxruntime
import openvino
import torch
from onnxruntime import quantization

from pdfnet_core.arrays import Pixels
from pdfnet_core.model_file import Model
from pdfnet_core.models.pdfnet import normalise, restore

Labeller = Callable[[Pixels], Pixels]
Forms = Iterator[tuple[str, str, Labeller]]
"""A runtime with its precision; one of its variants; and that, ready to run."""


class _Labels(torch.nn.Module):
    """The peers are spared the confidence, which our engine always computes."""

    def __init__(self, model: Model, classes_last: bool) -> None:
        super().__init__()
        self.network, self._scaling, self._last = restore(model), model.scaling, classes_last

    def forward(self, rgb: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Return the labels, and then any box maps."""
        images = normalise(rgb.permute(0, 3, 1, 2).float(), *self._scaling)
        outputs = self.network.stage_logits(images)
        logits = self.network.logits(outputs, images.shape[2:])
        labels = logits.permute(0, 2, 3, 1).argmax(3) if self._last else logits.argmax(1)
        return labels, *outputs[len(self.network.stages) :]


def peers(model: Model, frames: Sequence[Pixels], threads: int) -> Forms:
    """`frames` have the size to run at, and calibrate int8."""
    nncf.set_log_level(logging.ERROR)
    logging.getLogger().setLevel(logging.ERROR)
    for layout in ("classes first", "classes last"):
        graph = _graph(model, frames[0], layout == "classes last")
        for runtime in (_onnx_runtime, _openvino):
            for peer, variant, run in runtime(graph, frames, threads):
                yield peer, f"{layout}{variant}", run


def _graph(model: Model, frame: Pixels, classes_last: bool) -> bytes:
    """A fixed size, batch norms folded, and the last 1x1 before the resize."""
    content: Any = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        network, example = _Labels(model, classes_last).eval(), (torch.tensor(frame[None]),)
        torch.onnx.export(network, example, content, input_names=["image"], dynamo=False)
    return bytes(content.getvalue())


def _onnx_runtime(graph: bytes, frames: Sequence[Pixels], threads: int) -> Forms:
    for precision, own in (("fp32", graph), ("int8", _quantised(graph, frames))):
        for level in ("ALL", "EXTENDED"):
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = threads
            options.graph_optimization_level = getattr(
                onnxruntime.GraphOptimizationLevel, f"ORT_ENABLE_{level}"
            )
            session = onnxruntime.InferenceSession(own, options, ["CPUExecutionProvider"])

            def run(rgb: Pixels, session: Any = session) -> Pixels:
                return np.asarray(session.run(None, {"image": rgb[None]})[0][0])

            yield f"ONNX Runtime, {precision}", f", {level}", run


def _quantised(graph: bytes, frames: Sequence[Pixels]) -> bytes:
    inputs = ({"image": frame[None]} for frame in frames)
    with tempfile.TemporaryDirectory() as folder:
        quantization.quantize_static(
            onnx.load_from_string(graph),
            path := Path(folder, "int8.onnx"),
            SimpleNamespace(get_next=lambda: next(inputs, None)),
            per_channel=True,
            # Without VNNI, eight-bit weights overflow.
            reduce_range="vnni" not in Path("/proc/cpuinfo").read_text(),
            activation_type=quantization.QuantType.QUInt8,
        )
        return path.read_bytes()


def _openvino(graph: bytes, frames: Sequence[Pixels], threads: int) -> Forms:
    core = openvino.Core()
    samples = nncf.Dataset([frame[None] for frame in frames])
    forms = {
        "fp32": (core.read_model(graph), "f32"),
        "int8": (nncf.quantize(core.read_model(graph), samples, subset_size=len(frames)), "f32"),
    }
    if "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        forms["bf16"] = core.read_model(graph), "bf16"
    for precision, (network, hint) in forms.items():
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": hint,
        }
        request = core.compile_model(network, "CPU", settings).create_infer_request()

        def run(rgb: Pixels, request: Any = request) -> Pixels:
            return np.asarray(
                request.infer([rgb[None]], share_inputs=True, share_outputs=True)[0][0]
            )

        yield f"OpenVINO, {precision}", "", run
