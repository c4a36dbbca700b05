"""Opening the engines that need torch."""

import torch

from pdfnet_core.engines.reference import TorchEngine
from pdfnet_core.model_file import Model
from pdfnet_core.models.devices import torch_device


def open_torch_engine(model: Model, name: str, device: str, threads: int) -> TorchEngine:
    torch.set_num_threads(threads)
    return TorchEngine(model, torch_device("cuda" if (name, device) == ("cuda", "auto") else device))
