"""What a network costs to store and to run."""

import copy

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from pdfnet_core.models.pdfnet import PDFNet


def measure_cost(network: nn.Module, width: int, height: int) -> dict[str, int]:
    """Return the parameters, and the convolutions' multiply-accumulates for one frame."""
    if isinstance(network, PDFNet):
        classes = network.classifier.out_channels
        work = network.architecture.multiply_accumulates(classes, width, height, network.box_planes)
    else:
        shapes_only = copy.deepcopy(network).to("meta").eval()
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            shapes_only(torch.empty(1, 3, height, width, device="meta"))
        work = counter.get_total_flops() // 2
    parameters = sum(parameter.numel() for parameter in network.parameters())
    return {"parameters": parameters, "multiply_accumulates": work}
