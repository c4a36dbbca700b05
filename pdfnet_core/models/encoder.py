"""The teacher's frozen encoder: DINOv2 (Oquab et al., arXiv 2304.07193), through transformers."""

import os
import platform
import sys
from typing import Any

import cv2
import torch
from torch import Tensor, nn
from torch.nn import functional

from pdfnet_core.arrays import Pixels
from pdfnet_core.errors import PdfnetError
from pdfnet_core.model_file import IMAGENET_MEAN, IMAGENET_STD
from pdfnet_core.models.devices import cpu_has_bf16
from pdfnet_core.models.pdfnet import normalise

DEFAULT_ENCODER = "facebook/dinov2-base"
FOLDER_VARIABLE = "PDFNET_ENCODER"

_PATCH = 14
_SHORT_SIDE_PATCHES = 26
_MAX_LONG_SIDE_PATCHES = 104


def patch_grid(height: int, width: int) -> tuple[int, int]:
    """Return the rows and columns of patches in which the teacher sees a frame of any size."""
    scale = min(
        _SHORT_SIDE_PATCHES / min(height, width), _MAX_LONG_SIDE_PATCHES / max(height, width)
    )
    return max(1, round(height * scale)), max(1, round(width * scale))


def fit_to_grid(rgb: Pixels, patch: int = _PATCH) -> Pixels:
    """Resize a frame to its grid of patches, each `patch` pixels a side."""
    rows, columns = patch_grid(*rgb.shape[:2])
    method = cv2.INTER_AREA if len(rgb) > rows * patch else cv2.INTER_CUBIC
    return cv2.resize(rgb, (columns * patch, rows * patch), interpolation=method)


class Encoder:
    """Turns a frame into the middle and last layers' features, of (rows, columns, channels)."""

    def __init__(self, name: str, device: torch.device, exact: bool = False) -> None:
        self.name, self.device = name, device
        self._network = _load(name).eval().requires_grad_(False)
        self.channels: int = 2 * self._network.config.hidden_size
        self.precision = "fp32"
        if exact:
            self._network.to(device)
        elif device.type == "cuda":
            self._network.to(device, torch.float16)
            self.precision = "fp16"
        elif platform.machine() == "x86_64":
            for parent in list(self._network.modules()):
                for key, child in parent.named_children():
                    if isinstance(child, nn.Linear):
                        setattr(parent, key, _Int8Linear(child))
            self.precision = "int8"
            if cpu_has_bf16():
                from transformers import AttentionInterface

                AttentionInterface.register("pdfnet_bf16", _attend_in_bf16)
                self._network.set_attn_implementation("pdfnet_bf16")

    @torch.no_grad()
    def __call__(self, rgb: Pixels) -> Tensor:
        image = torch.from_numpy(fit_to_grid(rgb)).to(self.device).permute(2, 0, 1)[None]
        image = normalise(image.float(), IMAGENET_MEAN, IMAGENET_STD, "rgb")
        states = self._network(image, output_hidden_states=True).hidden_states
        tokens = torch.stack([states[len(states) // 2][0, 1:], states[-1][0, 1:]], dim=1).float()
        return functional.layer_norm(tokens, tokens.shape[2:]).view(*patch_grid(*rgb.shape[:2]), -1)


def _load(name: str) -> Any:
    from transformers import Dinov2Model
    from transformers.utils import logging

    logging.disable_progress_bar()
    folder = os.environ.get(FOLDER_VARIABLE)
    if folder and not os.path.isdir(folder):
        raise PdfnetError(f"{FOLDER_VARIABLE} is {folder}, which is no folder; correct or unset it")
    try:
        return Dinov2Model.from_pretrained(folder or name, use_safetensors=True)
    except Exception as error:  # The hub's client and the file's reader raise errors of their own.
        command = os.path.join(os.path.dirname(sys.executable), "hf")
        raise PdfnetError(
            f"cannot load the teacher's encoder from {folder or 'the model hub'}; where there is a "
            f"network, run `{command} download {name} --local-dir DIR`, then set "
            f"{FOLDER_VARIABLE}=DIR"
        ) from error


def _attend_in_bf16(
    _: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: None, scaling: float, **__: Any
) -> tuple[Tensor, None]:
    """Compute attention one head at a time, which stays in the cache and is twice as fast."""
    heads = zip(*(part[0].bfloat16() for part in (query * scaling, key, value)), strict=True)
    return torch.stack([(q @ k.T).softmax(1) @ v for q, k, v in heads], 1)[None].float(), None


class _Int8Linear(nn.Module):
    """A linear layer in int8. Each token has its own scale, since a few have huge values."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        # Seven bits, as AVX2 adds pairs of products in 16.
        self._scales = linear.weight.abs().amax(1).clamp(min=1e-12) / 63
        levels = (linear.weight / self._scales[:, None]).round()
        self._packed = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None)
        self._zeros = torch.zeros(len(levels), dtype=torch.long)
        self._sums, self._bias = levels.sum(1) * self._scales, linear.bias.data

    def forward(self, x: Tensor) -> Tensor:
        low = x.amin(-1, keepdim=True)
        step = (x.amax(-1, keepdim=True) - low).clamp_(min=1e-12) / 255
        levels = torch.addcmul(0.5 - low / step, x, 1 / step).to(torch.int16).to(torch.uint8)
        weights = self._packed, self._scales, self._zeros
        product: Tensor = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 0, *weights, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self._bias, product, step, out=product).addcmul_(low, self._sums)
