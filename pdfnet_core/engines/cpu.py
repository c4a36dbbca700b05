"""The `cpu` engine: the fused C kernels of pdfnet_core/native. It needs no torch."""

import logging
import os
from pathlib import Path

import numpy as np

from pdfnet_core.architecture import LATERALS
from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.box_maps import BoxMaps
from pdfnet_core.engines.fixed_point import pack_fixed
from pdfnet_core.engines.packing import pack
from pdfnet_core.engines.segmentation import Segmentation
from pdfnet_core.errors import PdfnetError
from pdfnet_core.images import read_rgb
from pdfnet_core.model_file import Model
from pdfnet_core.native import _native

PRECISIONS = {
    "avx512": ("int8", "int16", "fp32") if _native.HAS_VNNI else ("fp32", "int8", "int16"),
    "avx2": ("int8", "int16", "fp32"),
    "neon": ("fp32",),
    "portable": ("fp32",),
}
"""What each instruction set has, the fastest first."""

BITS = {"fp32": 32, "int16": 16, "int8": 8}
MOST_BOX_DRIFT = 0.05
"""The mean error in the box maps that a narrower precision may have."""

_log = logging.getLogger(__name__)
_LEAST_AGREEMENT = 0.995
CHECK_FRAME = Path(__file__).with_name("street.jpg")


class CpuEngine:
    on_gpu = False

    def __init__(self, model: Model, threads: int, precision: str = "fp32") -> None:
        shape, kernels = model.architecture, _instruction_set()
        if not shape.separable:
            raise PdfnetError(
                f"the cpu engine runs PDFNets, not {shape.name}; use the engine torch"
            )
        if precision not in PRECISIONS[kernels]:
            raise PdfnetError(f"the {kernels} kernels have no {precision}; use the precision auto")
        bits, classes = BITS[precision], len(model.classes.names)
        weights = packed(model, precision)
        self._network = _native.Network(
            kernels, shape.strided, shape.depth, classes, threads, weights, bits, model.box_planes
        )
        self._model, self.box_head = model, model.boxes
        self.precision, self.threads = precision, threads
        self.description = f"cpu ({kernels}, {precision}, {threads} thread{'s' * (threads > 1)})"

    def on_one_thread(self) -> "CpuEngine":
        """Return another engine that gives the same results."""
        return CpuEngine(self._model, 1, self.precision)

    def __call__(self, rgb: Pixels) -> Segmentation:
        labels, confidence = np.empty((2, *rgb.shape[:2]), np.uint8)
        rows, columns = self._model.architecture.stage_sizes(*labels.shape)[-LATERALS]
        planes = np.empty((rows, self._model.box_planes, columns), np.float32)
        self._network.run(labels.shape, rgb, labels, confidence, planes)
        maps = BoxMaps(self.box_head, planes.swapaxes(0, 1)) if self.box_head else None
        return Segmentation(labels, confidence, maps)


def packed(model: Model, precision: str) -> Array:
    """Return the weights as the kernels take them."""
    if precision == "fp32":
        return pack(model)
    if precision == "int16":
        return pack_fixed(model)
    # Without VNNI, products are added in 16 bits, which needs smaller weights.
    return pack_fixed(model, 127 if _instruction_set() == "avx512" and _native.HAS_VNNI else 63)


def open_cpu_engine(model: Model, threads: int, precision: str) -> CpuEngine:
    """Return the engine. `auto` is the fastest precision that agrees with fp32 on a test frame."""
    if precision != "auto":
        return CpuEngine(model, threads, precision)
    exact, precisions = CpuEngine(model, threads), PRECISIONS[_instruction_set()]
    if not (faster := precisions[: precisions.index("fp32")]):
        return exact
    frame = np.ascontiguousarray(read_rgb(CHECK_FRAME))
    labels, _, maps = exact(frame)
    for precision in faster:
        fast_labels, _, fast_maps = (fast := CpuEngine(model, threads, precision))(frame)
        agreement = np.mean(fast_labels == labels)
        drift = abs(fast_maps.planes - maps.planes).mean() if maps and fast_maps else 0
        if agreement >= _LEAST_AGREEMENT and drift <= MOST_BOX_DRIFT:
            return fast
    _log.info(
        "using fp32: in %s this model keeps %.1f%% of its labels, and its box maps are %.2f off",
        *(precision, 100 * agreement, drift),
    )
    return exact


def _instruction_set() -> str:
    usable = _native.instruction_sets()
    kernels = os.environ.get("PDFNET_CPU_KERNELS") or usable[0]
    if kernels not in usable:
        raise PdfnetError(
            f"PDFNET_CPU_KERNELS is '{kernels}', and this processor runs {', '.join(usable)}; "
            "choose one of those, or unset it"
        )
    return kernels
