"""The ways of running a model, and the choice between them."""

import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path

from pdfnet_core.classes import LabelSet
from pdfnet_core.engines.cpu import open_cpu_engine
from pdfnet_core.engines.segmentation import Engine
from pdfnet_core.errors import PdfnetError, missing_package, one_line, suggest
from pdfnet_core.model_file import Model, Teacher, read_model_or_teacher
from pdfnet_core.tensor_file import checksum

ENGINES = ("auto", "cpu", "cuda", "torch")
PRECISIONS = ("auto", "fp32", "int16", "int8")
MAX_THREADS = 256

_log = logging.getLogger(__name__)
_DEFAULT_THREADS = 8
_NVIDIA_FILES = ("/dev/nvidiactl", "/etc/nv_tegra_release", "/usr/lib/wsl/lib/libcuda.so")
_PCI_DEVICES = Path("/sys/bus/pci/devices")


@dataclass(frozen=True)
class Choice:
    """How to run a model."""

    engine: str = "auto"
    device: str = "auto"
    threads: int | None = None
    precision: str = "auto"

    def __post_init__(self) -> None:
        if self.engine not in ENGINES:
            raise PdfnetError(f"unknown engine '{self.engine}'; {suggest(self.engine, ENGINES)}")
        if self.precision not in PRECISIONS:
            fix = suggest(self.precision, PRECISIONS)
            raise PdfnetError(f"unknown precision '{self.precision}'; {fix}")
        if (self.engine, self.device) == ("cuda", "cpu"):
            raise PdfnetError("the cuda engine cannot use the device 'cpu'; use the engine cpu")
        if self.threads is not None and not 1 <= self.threads <= MAX_THREADS:
            raise PdfnetError(f"threads is {self.threads}; make it 1 to {MAX_THREADS}")

    @property
    def is_integer(self) -> bool:
        return self.precision.startswith("int")

    @property
    def thread_count(self) -> int:
        return self.threads or min(len(os.sched_getaffinity(0)), _DEFAULT_THREADS)


def is_onnx(name_or_path: str | Path) -> bool:
    path = Path(name_or_path).expanduser()
    return path.suffix.lower() == ".onnx" and path.is_file()


def open_model(model: str | Path | Model, choice: Choice) -> tuple[Engine, LabelSet, str, str]:
    """Return an engine for any kind of model, its classes, and its network's name and checksum."""
    try:
        if not isinstance(model, Model) and is_onnx(model):
            return *_open_onnx(Path(model).expanduser(), choice), "ONNX", ""
        opened = model if isinstance(model, Model) else read_model_or_teacher(model)
        return open_engine(opened, choice), opened.classes, opened.network, checksum(opened.tensors)
    except ModuleNotFoundError as error:
        raise missing_package(error) from error


def open_engine(model: Model | Teacher, choice: Choice) -> Engine:
    """Return the chosen engine, ready to run the model."""
    name, device = choice.engine, choice.device
    # Importing torch takes seconds and hundreds of megabytes, so look for the hardware first.
    if name == device == "auto" and not choice.is_integer and _has_nvidia_gpu():
        try:
            return _torch_engine(model, replace(choice, device="cuda"))
        except (PdfnetError, RuntimeError, ImportError, OSError) as error:
            _log.warning("using the CPU, though there is an NVIDIA GPU: %s", one_line(error))
    on_cpu = device in ("auto", "cpu")
    if isinstance(model, Model) and (
        name == "cpu" or (name == "auto" and on_cpu and model.architecture.separable)
    ):
        if not on_cpu:
            raise PdfnetError(
                f"the cpu engine cannot use the device '{device}'; use the engine auto"
            )
        return open_cpu_engine(model, choice.thread_count, choice.precision)
    return _torch_engine(
        model, replace(choice, device="cpu") if name == "auto" and on_cpu else choice
    )


def _torch_engine(model: Model | Teacher, choice: Choice) -> Engine:
    if choice.is_integer:
        raise PdfnetError(
            f"only the cpu engine has {choice.precision}, for PDFNets; use the precision auto"
        )
    try:
        from pdfnet_core.engines.with_torch import open_torch_engine
    except ModuleNotFoundError as error:
        raise missing_package(error) from error
    exact = choice.precision == "fp32"
    return open_torch_engine(model, choice.engine, choice.device, choice.thread_count, exact)


def _open_onnx(path: Path, choice: Choice) -> tuple[Engine, LabelSet]:
    from pdfnet_core.engines.onnx_runtime import OnnxEngine

    if choice.engine == "torch" or choice.precision != "auto":
        raise PdfnetError(f"{path} runs in ONNX Runtime as it is; leave engine and precision auto")
    device = choice.engine if choice.device == "auto" else choice.device
    engine = OnnxEngine(path, device, choice.thread_count, _has_nvidia_gpu())
    return engine, engine.classes


def _has_nvidia_gpu() -> bool:
    """The PCI bus shows a card even when it has no driver."""
    return any(map(os.path.exists, _NVIDIA_FILES)) or any(
        vendor.read_text().strip() == "0x10de"
        and vendor.with_name("class").read_text().startswith("0x03")
        for vendor in _PCI_DEVICES.glob("*/vendor")
    )
