"""Random numbers for a batch of pictures, made on their device."""

import torch
from torch import Tensor
from torch.nn import functional


class Draws:
    """Draws random tensors with one value, or one field, for each of `images` (N, 3, H, W)."""

    def __init__(self, images: Tensor, seed: int) -> None:
        self._count, self._size, self._device = len(images), images.shape[2:], images.device
        self._how = {
            "generator": torch.Generator(images.device).manual_seed(seed),
            "device": images.device,
        }

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(self._count, *(shape or (1, 1, 1)), **self._how)  # type: ignore[call-overload,no-any-return]

    def normal(self, *shape: int) -> Tensor:
        return torch.randn(self._count, *shape, **self._how)  # type: ignore[call-overload,no-any-return]

    def enlarged(self, coarse: Tensor) -> Tensor:
        return torch.as_tensor(functional.interpolate(coarse, self._size, mode="bilinear"))

    def places(self, step: int) -> tuple[Tensor, Tensor]:
        """Return every `step`-th row's and column's number, as a column and a row."""
        rows, columns = (torch.arange(0, side, step, device=self._device) for side in self._size)
        return rows[:, None], columns


def blur(images: Tensor, height: int, width: int) -> Tensor:
    for size in ((height, 1), (1, width)):
        images = functional.avg_pool2d(images, size, 1, (size[0] // 2, size[1] // 2), False, False)
    return images
