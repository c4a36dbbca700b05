"""The optimisers that a recipe can name."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from pdfnet_core.training.recipe import Optimizer


class Muon(torch.optim.Optimizer):
    """Momentum whose matrix is made orthogonal (Jordan et al., 2024), scaled to AdamW's step.

    torch's own takes no convolution kernels, and works in bfloat16, which most CPUs emulate.
    """

    def __init__(self, kernels: Iterable[Tensor], settings: Optimizer) -> None:
        super().__init__(kernels, {"lr": settings.rate})
        self._settings = settings

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for kernel in group["params"]:
            if kernel.grad is None:
                continue
            grad = kernel.grad.flatten(1)
            average = self.state[kernel].setdefault("momentum", torch.zeros_like(grad))
            average.lerp_(grad, 1 - self._settings.momentum)
            direction = _orthogonal(grad.lerp(average, self._settings.momentum))
            kernel.mul_(1 - group["lr"] * self._settings.weight_decay)
            length = 0.2 * max(grad.shape) ** 0.5
            kernel.sub_(direction.reshape(kernel.shape), alpha=group["lr"] * length)


def _orthogonal(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps bring every singular value near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix


def make_optimizers(network: nn.Module, settings: Optimizer) -> list[torch.optim.Optimizer]:
    """Return optimisers that between them cover every parameter."""
    parameters = list(network.parameters())
    rate, decay = settings.rate, settings.weight_decay
    if settings.name == "sgd":
        return [torch.optim.SGD(parameters, rate, settings.momentum, 0, decay, nesterov=True)]
    mixing = [p for p in parameters if settings.name == "muon" and p.ndim > 1 and p.shape[1] > 1]
    taken = set(mixing)
    groups = [
        {"params": [p for p in parameters if p.ndim > 1 and p not in taken], "weight_decay": decay},
        {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0},
    ]
    adamw = torch.optim.AdamW(groups, rate, (settings.momentum, 0.99), fused=True)
    return [adamw, Muon(mixing, settings)] if mixing else [adamw]
