"""This process's place among those that `torchrun` started; alone, it is the leader."""

import os

import torch
from torch import distributed, nn

from pdfnet_core.models.devices import torch_device


class Cluster:
    def __init__(self, device: str) -> None:
        self.device = torch_device(device)
        self.rank, self.size = int(os.getenv("RANK", "0")), int(os.getenv("WORLD_SIZE", "1"))
        self.leads = self.rank == 0
        if self.size > 1:
            if self.device.type == "cuda":
                self.device = torch_device(f"cuda:{os.environ['LOCAL_RANK']}")
                torch.cuda.set_device(self.device)
            distributed.init_process_group("nccl" if self.device.type == "cuda" else "gloo")

    def agree(self, value: float) -> float:
        """Return the leader's value, so that every process takes the same decision."""
        if self.size == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64, device=self.device)
        distributed.broadcast(shared, 0)
        return float(shared)

    def close(self) -> None:
        if self.size > 1:
            distributed.destroy_process_group()


def average_gradients(network: nn.Module) -> None:
    """What DDP does, for gradients that autograd did not make."""
    if distributed.is_initialized():
        grads = [parameter.grad for parameter in network.parameters() if parameter.grad is not None]
        flat = nn.utils.parameters_to_vector(grads) / distributed.get_world_size()
        distributed.all_reduce(flat)
        nn.utils.vector_to_parameters(flat, grads)
