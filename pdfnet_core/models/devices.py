"""Choosing torch's device and threads."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from pdfnet_core.errors import PdfnetError, one_line


def torch_device(name: str) -> torch.device:
    """Return the device `cpu`, `cuda`, `cuda:N` or `auto`, after checking that it runs a kernel."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.partition(":")[0] not in ("cpu", "cuda"):
        raise PdfnetError(f"unknown device '{name}'; choose from auto, cpu, cuda, cuda:N")
    try:
        device = torch.device(name)
        # A torch built for other GPUs sees this one, and fails only at its first kernel.
        torch.ones(1, device=device).add(1).item()
    except (RuntimeError, AssertionError) as error:
        raise PdfnetError(
            f"torch {torch.__version__} cannot use the device '{name}' ({one_line(error)}); "
            "check nvidia-smi and install a CUDA build of torch (docs/how-to/gpu.md), "
            "or use the CPU"
        ) from error
    return device


def cpu_has_bf16() -> bool:
    """Whether bf16 is fast here. Other processors emulate it, and are faster in fp32."""
    # Older versions of torch do not tell.
    return bool(getattr(torch.cpu, "get_capabilities", dict[str, bool])().get("avx512_bf16"))


@contextmanager
def one_torch_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
