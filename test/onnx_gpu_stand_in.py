"""A stand-in for onnxruntime-gpu, which records its calls and computes on the CPU.

Files in its folder steer it, since it also runs in TensorRT's builder and in a node.
"""

import json
import os
import time
from pathlib import Path

import numpy as np
import pytest

onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
CPU, CUDA, TENSORRT = (f"{name}ExecutionProvider" for name in ("CPU", "CUDA", "Tensorrt"))
_CpuSession = runtime.InferenceSession


def write_network(path, seed=0, **saving):
    """Write one convolution of any size, whose classes are road, pole and car."""
    helper, weights = onnx.helper, np.random.default_rng(seed).normal(size=(3, 3, 1, 1))
    x, y = (
        helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, (1, 3, "h", "w")) for n in "xy"
    )
    kernel = onnx.numpy_helper.from_array(np.float32(weights), "kernel")
    nodes = [helper.make_node("Conv", ["x", "kernel"], ["y"])]
    graph = helper.make_graph(nodes, "own", [x], [y], [kernel])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, path, **saving)
    card = "classes: [road, pole, car]\nmean: [0.5, 0.5, 0.5]\nstd: [0.2, 0.2, 0.2]\n"
    path.with_suffix(".yaml").write_text(card)
    return path


class StandIn:
    def __init__(self, folder):
        self.folder = Path(folder)

    def set(self, flag, on=True):
        (self.folder / flag).touch() if on else (self.folder / flag).unlink()

    def has(self, flag):
        return (self.folder / flag).exists()

    def wait_while(self, flag):
        while self.has(flag):
            time.sleep(0.02)

    def record(self, call, **details):
        with (self.folder / "calls").open("a") as file:
            print(json.dumps({"call": call, "pid": os.getpid(), **details}), file=file)

    def calls(self, *names):
        lines = (self.folder / "calls").read_text().splitlines() if self.has("calls") else []
        return [call for call in map(json.loads, lines) if call["call"] in names]

    def install(self, patch=setattr):
        patch(runtime, "get_available_providers", lambda: [TENSORRT, CUDA, CPU])
        patch(runtime, "preload_dlls", lambda: self.record("preload"))
        patch(runtime, "InferenceSession", lambda *given, **named: _Session(self, *given, **named))

    def install_in_children(self):
        """Take effect in each Python process that has the folder on its path."""
        (self.folder / "sitecustomize.py").write_text(
            f"import sys; sys.path.append({str(Path(__file__).parent)!r})\n"
            f"from onnx_gpu_stand_in import StandIn; StandIn({str(self.folder)!r}).install()\n"
        )


class _Session(_CpuSession):
    def __init__(self, gpu, path, options, providers, enable_fallback=True):
        super().__init__(path, options, [CPU])
        asked = dict(own if isinstance(own, tuple) else (own, {}) for own in providers)
        gpu.record("open", providers=asked, falls_back=enable_fallback)
        self._gpu, self._names = gpu, [CPU] if gpu.has("no libraries") else list(asked)
        if self._names[0] == TENSORRT:
            self._load(Path(asked[TENSORRT]["trt_engine_cache_path"], "network.engine"))

    def _load(self, engine):
        if not engine.exists():
            self._gpu.record("build")
            self._gpu.wait_while("slow build")
            if self._gpu.has("failing build"):
                raise RuntimeError("no implementation for a node")
            engine.write_text("whole")
        if engine.read_text() != "whole":
            raise RuntimeError("could not deserialize the engine")

    def get_providers(self):
        return self._names

    def run(self, *given):
        self._gpu.record("run", provider=self._names[0])
        self._gpu.wait_while("hang")
        results = super().run(*given)
        if self._names[0] == TENSORRT and self._gpu.has("failing run"):
            raise RuntimeError("enqueue failed")
        is_wrong = self._names[0] == TENSORRT and self._gpu.has("wrong result")
        return [-result for result in results] if is_wrong else results
