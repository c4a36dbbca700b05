"""The `torch` engine: the network as it is defined, against which the others are tested."""

import torch
from torch import Tensor, nn

from pdfnet_core.arrays import Pixels
from pdfnet_core.box_maps import BoxMaps
from pdfnet_core.engines.segmentation import Segmentation
from pdfnet_core.model_file import Model
from pdfnet_core.models.pdfnet import normalise, restore


class FrameToLabels(nn.Module):
    """A uint8 frame of HxWx3 in, uint8 labels and confidence of HxW out, and any box maps."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.network, self._scaling = restore(model), model.scaling

    def forward(self, rgb: Tensor) -> tuple[Tensor, ...]:
        # TensorRT takes bytes only to turn them into floats, and makes them only of floats.
        image = normalise(rgb.float()[None].permute(0, 3, 1, 2), *self._scaling)
        outputs = self.network.stage_logits(image.to(self.network.classifier.weight.dtype))
        planes = decide(self.network.logits(outputs, image.shape[2:]))
        return (*planes, outputs[-1][0].float()) if self.network.boxes else planes


def decide(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Return the labels and confidence for logits of (1, classes, H, W)."""
    scores = logits[0].float()
    best, labels = scores.max(0)
    return labels.float().byte(), (255 / (scores - best).exp().sum(0) + 0.5).byte()


class TorchEngine:
    def __init__(self, model: Model, device: torch.device, exact: bool = False) -> None:
        self._device, self.on_gpu, self.box_head = device, device.type == "cuda", model.boxes
        precision = torch.float16 if self.on_gpu and not exact else torch.float32
        self._run = FrameToLabels(model).to(device, precision, memory_format=torch.channels_last)  # type: ignore[call-overload]
        place = (
            f"{torch.cuda.get_device_name(device)}, fp{precision.itemsize * 8}"
            if self.on_gpu
            else "cpu"
        )
        self.description = f"torch ({place})"

    @torch.inference_mode()
    def __call__(self, rgb: Pixels) -> Segmentation:
        outputs = self._run(torch.tensor(rgb, device=self._device))
        labels, confidence, *maps = (output.contiguous().cpu().numpy() for output in outputs)
        return Segmentation(
            labels, confidence, BoxMaps(self.box_head, maps[0]) if self.box_head else None
        )
