"""`augment.degrade` for a GPU, where no codec is at hand. Pictures are (N, 3, H, W), 0 to 255."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from pdfnet_core.training.draws import Draws, blur

_TO_YCC = ((0.299, 0.587, 0.114), (-0.1687, -0.3313, 0.5), (0.5, -0.4187, -0.0813))


def degrade(images: Tensor, draw: Draws) -> Tensor:
    """Give each picture one random artefact. Computing all and choosing takes fewer launches."""
    height, width = images.shape[2:]
    padded = functional.pad(images, (0, -width % 16, 0, -height % 16), "replicate")
    jpeg = through_jpeg(padded, draw.uniform(30, 90))
    faults = [jpeg, jpeg, through_422(padded), through_bayer(padded)]
    faults = [fault[..., :height, :width] for fault in faults]
    faults.append(torch.lerp(images, blur(images, 3, 3), draw.uniform(0.15, 1)))
    faults.append(images + draw.normal(3, height, width) * draw.uniform(2, 8))
    chosen = draw.uniform(0, len(faults) - 0.001).long().expand_as(images)
    return torch.stack(faults).gather(0, chosen[None])[0].clamp(0, 255)


def through_jpeg(images: Tensor, quality: Tensor) -> Tensor:
    """Imitate JPEG, with quantisation steps that grow about as the standard's tables do."""
    index = torch.arange(8.0, device=images.device)
    waves = functional.normalize(torch.cos(index[:, None] * (index + 0.5) * math.pi / 8), dim=1)
    frequency = index[:, None] + index
    scale = torch.where(quality < 50, 50 / quality, 2 - quality / 50)[..., None, None]

    def quantised(planes: Tensor, table: Tensor) -> Tensor:
        blocks = planes.unflatten(2, (-1, 8)).unflatten(4, (-1, 8)).transpose(3, 4)
        steps = (table * scale).clamp(min=1)
        blocks = waves.T @ ((waves @ blocks @ waves.T / steps).round() * steps) @ waves
        return torch.as_tensor(blocks.transpose(3, 4).reshape(planes.shape))

    luma, chroma = _to_ycc(images).split([1, 2], 1)
    luma = quantised(luma, (11 + 1.1 * frequency**2).clamp(max=105))
    chroma = quantised(functional.avg_pool2d(chroma, 2), (17 + 4 * frequency**2).clamp(max=99))
    return _to_rgb(luma, functional.interpolate(chroma, scale_factor=2, mode="bilinear"))


def through_422(images: Tensor) -> Tensor:
    luma, chroma = _to_ycc(images).split([1, 2], 1)
    return _to_rgb(luma, functional.avg_pool2d(chroma, (1, 2)).repeat_interleave(2, 3))


def through_bayer(images: Tensor) -> Tensor:
    is_sensed = torch.zeros_like(images[:1])
    for channel, row, column in ((0, 0, 0), (1, 0, 1), (1, 1, 0), (2, 1, 1)):
        is_sensed[0, channel, row::2, column::2] = 1
    return torch.lerp(blur(images * is_sensed, 3, 3) / blur(is_sensed, 3, 3), images, is_sensed)


def _to_ycc(images: Tensor) -> Tensor:
    return torch.einsum("ij,njhw->nihw", images.new_tensor(_TO_YCC), images)


def _to_rgb(luma: Tensor, chroma: Tensor) -> Tensor:
    blue, red = chroma.split(1, 1)
    return luma + torch.cat([1.402 * red, -0.3441 * blue - 0.7141 * red, 1.772 * blue], 1)
