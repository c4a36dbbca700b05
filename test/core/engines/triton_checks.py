"""Run the Triton kernels in the interpreter, or compile them for GPUs; neither needs one."""

import sys

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from helpers import random_model, street
from pdfnet_core.engines.blocks import FoldedNetwork
from pdfnet_core.engines.reference import TorchEngine
from pdfnet_core.engines.triton_kernels import TritonOperations
from pdfnet_core.model_file import read_model

CPU = torch.device("cpu")
POINTERS = {torch.float16: "*fp16", torch.uint8: "*u8"}


def run(model, frame, dtype, operations):
    out = torch.empty(2, *frame.shape[:2], dtype=torch.uint8)
    maps = FoldedNetwork(model, CPU, dtype, operations)(torch.tensor(frame), out)
    return *out.numpy(), maps


def interpret():
    for model, frame, dtype, least in (
        (random_model("pdfnet3", channel_order="bgr"), street(37, 19), torch.float32, 0.999),
        (read_model("fast"), street(83, 33), torch.float32, 0.999),
        (read_model("default"), street(163, 49), torch.float16, 0.995),
    ):
        labels, confidence, maps = run(
            model, frame, dtype, TritonOperations(len(model.classes.names), 1024)
        )
        reference = TorchEngine(model, CPU)(frame)
        assert (labels == reference[0]).mean() >= least, (labels == reference[0]).mean()
        assert np.abs(confidence.astype(int) - reference[1]).mean() < 0.5
        assert not model.boxes or np.abs(maps.numpy() - reference.box_maps.planes).mean() < 0.02


class Recorder(TritonOperations):
    """Notes each kernel's last call, the one with the most channels, instead of making it."""

    def __init__(self):
        super().__init__(19)
        self.calls = {}

    def _launch(self, kernel, size, *arguments):
        self.calls[kernel] = dict(zip(kernel.arg_names, (*arguments, self._pixels), strict=True))


def compile_all():
    recorder = Recorder()
    run(read_model("default"), street(), torch.float16, recorder)
    assert len(recorder.calls) == 6
    for kernel, arguments in recorder.calls.items():
        sizes = [own for own in kernel.params if own.name.endswith(("height", "width"))]
        assert sizes and all(own.do_not_specialize for own in sizes)
        constants = {name: value for name, value in arguments.items() if name.isupper()}
        signature = {
            name: POINTERS[value.dtype] if torch.is_tensor(value) else "i32"
            for name, value in arguments.items()
        } | dict.fromkeys(constants, "constexpr")
        for capability in (75, 87, 90):
            target = GPUTarget("cuda", capability, 32)
            assert triton.compile(ASTSource(kernel, signature, constants), target).asm["cubin"]


if __name__ == "__main__":
    {"interpret": interpret, "compile": compile_all}[sys.argv[1]]()
