"""Training in several processes under `torchrun`."""

import os

import torch

# Its functions keep the default group as a default argument. Imported once there is a group, as the
# optimisers would do, it keeps gloo's threads running, and they can abort the process as it exits.
import torch.distributed.nn
from torch import distributed, nn

from pdfnet_core.models.devices import torch_device


class ProcessGroup:
    """This process's rank and device. Rank 0 is the main one, as is a process that runs alone."""

    def __init__(self, device: str) -> None:
        self.rank, self.size = int(os.getenv("RANK", "0")), int(os.getenv("WORLD_SIZE", "1"))
        self.is_main = self.rank == 0
        # Chosen before any GPU is touched, or every process would take memory on the first.
        if self.size > 1 and device != "cpu" and torch.cuda.is_available():
            device = f"cuda:{os.environ['LOCAL_RANK']}"
        self.device = torch_device(device)
        if self.size > 1:
            if self.device.type == "cuda":
                torch.cuda.set_device(self.device)
            distributed.init_process_group("nccl" if self.device.type == "cuda" else "gloo")

    def broadcast(self, value: float) -> float:
        """Return the main process's value, so that every process takes the same decision."""
        if self.size == 1:
            return value
        shared = torch.tensor(value, dtype=torch.float64, device=self.device)
        distributed.broadcast(shared, 0)
        return float(shared)

    def close(self) -> None:
        if self.size > 1:
            distributed.destroy_process_group()


def average_gradients(network: nn.Module) -> None:
    """Average gradients over the processes, as DDP cannot for the C kernels or a CUDA graph."""
    if distributed.is_initialized():
        grads = [parameter.grad for parameter in network.parameters() if parameter.grad is not None]
        flat = torch.cat([grad.flatten() for grad in grads]) / distributed.get_world_size()
        distributed.all_reduce(flat)
        for grad, mean in zip(grads, flat.split([grad.numel() for grad in grads]), strict=True):
            grad.copy_(mean.view(grad.shape))
