"""The ways of running a model, and the choice between them."""

import logging
import os
from pathlib import Path
from typing import Protocol

from pdfnet_core.arrays import Pixels
from pdfnet_core.engines.cpu import CpuEngine
from pdfnet_core.errors import PdfnetError, missing_package, one_line, suggest
from pdfnet_core.model_file import Model, Teacher

ENGINES = ("auto", "cpu", "cuda", "torch")
MAX_THREADS = 256

_log = logging.getLogger(__name__)
_DEFAULT_THREADS = 8
_NVIDIA_FILES = ("/dev/nvidiactl", "/etc/nv_tegra_release", "/usr/lib/wsl/lib/libcuda.so")
_PCI_DEVICES = Path("/sys/bus/pci/devices")


class Engine(Protocol):
    description: str
    on_gpu: bool

    def __call__(self, rgb: Pixels) -> tuple[Pixels, Pixels]:
        """Return the labels and confidence of a contiguous frame of at least 16x16."""


def open_engine(model: Model | Teacher, name: str, device: str, threads: int | None) -> Engine:
    """Return the named engine, ready to run the model."""
    if name not in ENGINES:
        raise PdfnetError(f"unknown engine '{name}'; {suggest(name, ENGINES)}")
    if threads is not None and not 1 <= threads <= MAX_THREADS:
        raise PdfnetError(f"threads is {threads}; make it 1 to {MAX_THREADS}")
    threads = threads or min(len(os.sched_getaffinity(0)), _DEFAULT_THREADS)
    if name == "auto":
        return _choose(model, device, threads)
    if name != "cpu" or isinstance(model, Teacher):
        return _torch_engine(model, name, device, threads)
    if device not in ("auto", "cpu"):
        raise PdfnetError(f"the cpu engine cannot use the device '{device}'; use the engine auto")
    return CpuEngine(model, threads)


def _choose(model: Model | Teacher, device: str, threads: int) -> Engine:
    if device not in ("auto", "cpu"):
        return _torch_engine(model, "auto", device, threads)
    # Importing torch takes seconds and hundreds of megabytes, so look for the hardware first.
    if device == "auto" and _has_nvidia_gpu():
        try:
            return _torch_engine(model, "auto", "cuda", threads)
        except (PdfnetError, RuntimeError, ImportError, OSError) as error:
            _log.warning("using the CPU, though there is an NVIDIA GPU: %s", one_line(error))
    if isinstance(model, Model) and model.architecture.separable:
        return CpuEngine(model, threads)
    return _torch_engine(model, "torch", "cpu", threads)


def _torch_engine(model: Model | Teacher, name: str, device: str, threads: int) -> Engine:
    try:
        from pdfnet_core.engines.with_torch import open_torch_engine

        return open_torch_engine(model, name, device, threads)
    except ModuleNotFoundError as error:
        raise missing_package(error) from error


def _has_nvidia_gpu() -> bool:
    """The PCI bus shows a card even when it has no driver."""
    return any(map(os.path.exists, _NVIDIA_FILES)) or any(
        vendor.read_text().strip() == "0x10de"
        and vendor.with_name("class").read_text().startswith("0x03")
        for vendor in _PCI_DEVICES.glob("*/vendor")
    )
