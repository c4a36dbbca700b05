"""The optimisers that a recipe can name."""

from collections.abc import Iterable, Sequence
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
        (group,), momentum = self.param_groups, self._settings.momentum
        kernels = [kernel for kernel in group["params"] if kernel.grad is not None]
        grads = [kernel.grad.flatten(1) for kernel in kernels]
        for kernel, grad in zip(kernels, grads, strict=True):
            if "momentum" not in self.state[kernel]:
                self.state[kernel]["momentum"] = torch.zeros_like(grad)
        averages = [self.state[kernel]["momentum"] for kernel in kernels]
        torch._foreach_lerp_(averages, grads, 1 - momentum)
        directions = _orthogonal(torch._foreach_lerp(grads, averages, momentum))
        torch._foreach_mul_(directions, [0.2 * max(grad.shape) ** 0.5 for grad in grads])
        steps = [
            direction.reshape(k.shape) for direction, k in zip(directions, kernels, strict=True)
        ]
        torch._foreach_add_(steps, kernels, alpha=self._settings.weight_decay)
        torch._foreach_mul_(steps, group["lr"])
        torch._foreach_sub_(kernels, steps)


def _orthogonal(matrices: Sequence[Tensor]) -> list[Tensor]:
    """Five Newton-Schulz steps bring every singular value near 1.

    They need only a matrix's small Gram matrix, so all of one height take them together.
    """
    wide = [matrix.T if len(matrix) > matrix.shape[1] else matrix for matrix in matrices]
    for height in set(map(len, wide)):
        members = [index for index, matrix in enumerate(wide) if len(matrix) == height]
        gram = torch.stack([wide[index] @ wide[index].T for index in members])
        size = gram.diagonal(0, 1, 2).sum(1)[:, None, None] + 1e-24
        identity = torch.eye(height, device=gram.device)
        # The ridge keeps rounding from leaving an eigenvalue below zero, where the steps diverge.
        gram, product = gram / size + 1e-6 * identity, identity * size.rsqrt()
        for _ in range(5):
            factor = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315) + 3.4445 * identity
            gram, product = factor @ gram @ factor, factor @ product
        for index, result in zip(members, product, strict=True):
            wide[index] = result @ wide[index]
    pairs = zip(wide, matrices, strict=True)
    return [result if result.shape == matrix.shape else result.T for result, matrix in pairs]


class NormDecay:
    """Weight decay for batch norms, which pulls their gains to 1 and their biases to 0.

    Adam takes full steps on noise, so they drift. A bias far below its gain leaves its ReLU always
    0, and then no gradient could bring it back.
    """

    def __init__(self, network: nn.Module, settings: Optimizer) -> None:
        norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
        self._gains = [norm.weight.detach() for norm in norms]
        self._both = self._gains + [norm.bias.detach() for norm in norms]
        self._strength = 0 if settings.name == "sgd" else settings.norm_decay

    def step(self, rate: float) -> None:
        if self._strength and self._gains:
            torch._foreach_mul_(self._both, 1 - rate * self._strength)
            torch._foreach_add_(self._gains, rate * self._strength)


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


def load_optimizer(optimizer: torch.optim.Optimizer, saved: dict[str, Any]) -> None:
    """Load saved state into the weights' memory layout, which fused AdamW needs it in."""
    optimizer.load_state_dict(saved)
    for parameter, state in optimizer.state.items():
        for key, tensor in state.items():
            if isinstance(tensor, Tensor) and tensor.shape == parameter.shape:
                state[key] = torch.empty_like(parameter).copy_(tensor)
