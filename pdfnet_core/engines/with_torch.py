"""Opening the engines that need torch. On a GPU, each must first agree with the CPU."""

import importlib.util
import logging
from collections.abc import Callable

import cv2
import numpy as np
import torch

from pdfnet_core.arrays import Pixels
from pdfnet_core.engines.blocks import TorchOperations
from pdfnet_core.engines.cpu import MOST_BOX_DRIFT
from pdfnet_core.engines.cuda import CudaEngine
from pdfnet_core.engines.reference import TorchEngine
from pdfnet_core.engines.segmentation import Engine
from pdfnet_core.engines.teacher import TeacherEngine
from pdfnet_core.errors import PdfnetError, one_line
from pdfnet_core.model_file import Model, Teacher
from pdfnet_core.models.devices import torch_device

PROVEN_PATHS = ("torch",)
"""What `auto` may use, best first. A path joins once `make gpu-check` has passed on a real GPU."""

_log = logging.getLogger(__name__)
_LEAST_AGREEMENT = 0.97
_MOST_CONFIDENCE_ERROR = 3


def open_torch_engine(
    model: Model | Teacher, name: str, device: str, threads: int, exact: bool = False
) -> Engine:
    """Return the named engine. `exact` asks for fp32 where fp16 or int8 is usual.

    A teacher has only one engine, so for it `cpu` and `cuda` just choose the device.
    """
    torch.set_num_threads(threads)
    if isinstance(model, Teacher):
        named = device == "auto" and name in ("cpu", "cuda")
        return TeacherEngine(model, torch_device(name if named else device), exact)
    chosen = torch_device("cuda" if (name, device) == ("cuda", "auto") else device)
    if chosen.type == "cpu":
        return TorchEngine(model, chosen)
    if exact:
        if name == "cuda":
            raise PdfnetError("the cuda engine has no fp32; use the engine torch")
        return first_that_agrees(model, {"torch": lambda: TorchEngine(model, chosen, exact)})
    paths = gpu_paths(model, chosen)
    order = {"auto": PROVEN_PATHS, "cuda": ("triton", "graph", "torch"), "torch": ("torch",)}[name]
    return first_that_agrees(model, {path: paths[path] for path in order if path in paths})


def gpu_paths(model: Model, device: torch.device) -> dict[str, Callable[[], Engine]]:
    def fused() -> Engine:
        from pdfnet_core.engines.triton_kernels import TritonOperations

        return CudaEngine(model, device, TritonOperations(len(model.classes.names)), "Triton")

    paths: dict[str, Callable[[], Engine]] = {
        "torch": lambda: TorchEngine(model, device),
        "graph": lambda: CudaEngine(model, device, TorchOperations(), "cuDNN"),
    }
    if model.architecture.separable and importlib.util.find_spec("triton"):
        paths["triton"] = fused
    return paths


def first_that_agrees(model: Model, paths: dict[str, Callable[[], Engine]]) -> Engine:
    frame = _test_frame()
    labels, confidence, maps = TorchEngine(model, torch.device("cpu"))(frame)
    for name, open_path in paths.items():
        try:
            engine = open_path()
            gpu_labels, gpu_confidence, gpu_maps = engine(frame)
            agreement = (gpu_labels == labels).mean()
            error = cv2.absdiff(gpu_confidence, confidence).mean()
            drift = abs(gpu_maps.planes - maps.planes).mean() if maps and gpu_maps else 0
            if (
                agreement >= _LEAST_AGREEMENT
                and error <= _MOST_CONFIDENCE_ERROR
                and drift <= MOST_BOX_DRIFT
            ):
                return engine
            cause = (
                f"{agreement:.1%} of labels agree, confidence is {error:.1f} off, "
                f"and the box maps {drift:.2f}"
            )
        except Exception as fault:  # Compilers and drivers raise errors of their own.
            cause = one_line(fault)[:300]
        _log.warning("the GPU path '%s' failed its check, and is not used: %s", name, cause)
    raise PdfnetError(
        "no GPU path gave the CPU's result; check the driver and torch (docs/how-to/gpu.md), "
        "or use the engine cpu"
    )


def _test_frame() -> Pixels:
    patches = np.random.default_rng(0).integers(0, 256, (5, 8, 3), np.uint8)
    return cv2.resize(patches, (131, 67), interpolation=cv2.INTER_CUBIC)
