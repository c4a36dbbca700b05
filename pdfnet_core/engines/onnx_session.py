"""Opening ONNX Runtime's sessions, each on exactly the provider and GPU that is asked for."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnxruntime

from pdfnet_core.errors import PdfnetError, one_line

CPU, CUDA, TENSORRT = (f"{name}ExecutionProvider" for name in ("CPU", "CUDA", "Tensorrt"))

_log = logging.getLogger(__name__)
_FATAL_ONLY = 4


def open_session(path: Path, device: str, threads: int, has_gpu: bool) -> tuple[Any, int | None]:
    """Return a session on CUDA or the CPU, and the number of its GPU if it is on one.

    `device` is `auto`, `cpu`, `cuda` or `cuda:N`. `has_gpu` says whether the machine has one.
    """
    kind, _, index = device.partition(":")
    if kind not in ("auto", "cpu", "cuda") or not (index or "0").isdecimal():
        raise PdfnetError(f"unknown device '{device}'; choose from auto, cpu, cuda and cuda:N")
    gpu, cause = int(index or 0), ""
    if kind == "cuda" or (kind == "auto" and has_gpu):
        try:
            return gpu_session(path, threads, {CUDA: {"device_id": gpu}}), gpu
        except Exception as error:  # ONNX Runtime's errors share no other base.
            cause = (
                f"ONNX Runtime cannot use the device 'cuda:{gpu}' ({one_line(error)[:300]}); check "
                "nvidia-smi, and install onnxruntime-gpu[cuda,cudnn] (docs/how-to/gpu.md)"
            )
    # This comes first, so that a damaged file is not blamed on the GPU.
    try:
        session = onnxruntime.InferenceSession(path, _options(threads), [CPU])
    except Exception as error:
        raise PdfnetError(
            f"ONNX Runtime cannot load {path} ({one_line(error)[:200]}); export it again"
        ) from error
    if kind == "cuda":
        raise PdfnetError(f"{cause}, or use the device cpu")
    if cause:
        _log.warning("using the CPU, though there is an NVIDIA GPU: %s", cause)
    return session, None


def gpu_session(
    model: Path | bytes,
    threads: int,
    providers: Mapping[str, Mapping[str, object]],
    lengths: Mapping[str, int] | None = None,
) -> Any:
    """Return a session on the first of `providers`, or raise. `lengths` fixes named free axes."""
    wanted, options = next(iter(providers)), _options(threads)
    if wanted not in onnxruntime.get_available_providers():
        raise RuntimeError(f"this build has no {wanted}")
    # The loader does not look where pip puts CUDA and cuDNN.
    onnxruntime.preload_dlls()
    for axis, length in (lengths or {}).items():
        options.add_free_dimension_override_by_name(axis, length)
    # Its own fallback would forget the device_id, or go to the CPU in the middle of a run.
    session = onnxruntime.InferenceSession(
        model, options, [*providers.items(), CPU], enable_fallback=False
    )
    session.disable_fallback()  # Older versions ignore the argument.
    # A provider whose libraries do not load is left out without an error.
    if session.get_providers()[0] != wanted:
        raise RuntimeError(f"its {wanted} did not start")
    return session


def _options(threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, _FATAL_ONLY
    # Spinning between frames would take the cores from the other nodes.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options
