"""The paper's 14 baselines, from segmentation-models-pytorch and timm."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pdfnet_core.errors import PdfnetError
from pdfnet_core.models.pdfnet import resize

_DEEPLAB_ENCODERS = {
    "resnet18": "resnet18",
    "resnet50": "resnet50",
    "resnet101": "resnet101",
    "resnext50": "resnext50_32x4d",
    "mobilenet-v2": "mobilenet_v2",
    "efficientnet-b1": "efficientnet-b1",
    "efficientnet-b4": "efficientnet-b4",
    "efficientnet-b6": "efficientnet-b6",
    "regnety-08": "tu-regnety_008",
    "regnety-40": "tu-regnety_040",
    "regnety-80": "tu-regnety_080",
}
BASELINES = (*_DEEPLAB_ENCODERS, "densenet161", "hrnet-v2", "unet")
_STRIDE = 32


class Baseline(nn.Module):
    """Pads a frame to the multiple of 32 that these networks need, and crops the logits."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Tensor:
        height, width = images.shape[2:]
        padded = functional.pad(images, (0, -width % _STRIDE, 0, -height % _STRIDE))
        logits = self.network(padded)
        if logits.shape[2:] != padded.shape[2:]:
            logits = resize(logits, padded.shape[2:])
        cropped: Tensor = logits[..., :height, :width]
        return cropped


class _HighResolutionNet(nn.Module):
    """HRNetV2-W48: its four branches joined at a quarter of the frame's size, then two 1x1s."""

    def __init__(self, encoder: Any, num_classes: int) -> None:
        super().__init__()
        self.encoder, channels = encoder, sum(encoder.feature_info.channels())
        self.head = nn.Sequential(
            *_conv_norm_relu(channels, channels, 1), nn.Conv2d(channels, num_classes, 1)
        )

    def forward(self, images: Tensor) -> Any:
        branches = self.encoder(images)
        return self.head(torch.cat([resize(x, branches[0].shape[2:]) for x in branches], dim=1))


class _UNet(nn.Module):
    """Ronneberger's U-Net with padding and batch norm. The library's has no full-size encoder."""

    def __init__(self, num_classes: int, widths: Sequence[int] = (64, 128, 256, 512, 1024)) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(_double_conv, (3, *widths), widths))
        self.enlarge = nn.ModuleList(nn.ConvTranspose2d(w, w // 2, 2, 2) for w in widths[:0:-1])
        self.up = nn.ModuleList(_double_conv(w, w // 2) for w in widths[:0:-1])
        self.classifier = nn.Conv2d(widths[0], num_classes, 1)

    def forward(self, images: Tensor) -> Any:
        skips: list[Tensor] = []
        for block in self.down:
            skips.append(block(functional.max_pool2d(skips[-1], 2) if skips else images))
        x = skips.pop()
        for enlarge, block in zip(self.enlarge, self.up, strict=True):
            x = block(torch.cat([skips.pop(), enlarge(x)], dim=1))
        return self.classifier(x)


def _conv_norm_relu(inputs: int, outputs: int, size: int) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)
    return [conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def _double_conv(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        *_conv_norm_relu(inputs, outputs, 3), *_conv_norm_relu(outputs, outputs, 3)
    )


def build_baseline(name: str, num_classes: int, pretrained: bool) -> Baseline:
    if name == "unet":
        if pretrained:
            raise PdfnetError("unet has no pretrained encoder; set pretrained to false")
        return Baseline(_UNet(num_classes))
    import segmentation_models_pytorch as smp
    import timm

    if name == "hrnet-v2":
        options = {"features_only": True, "feature_location": "", "out_indices": (1, 2, 3, 4)}
        encoder = timm.create_model("hrnet_w48", pretrained, **options)  # type: ignore[arg-type]
        return Baseline(_HighResolutionNet(encoder, num_classes))
    if name == "densenet161":
        encoder = timm.create_model("densenet161", pretrained, num_classes=0, global_pool="")
        decoder = smp.decoders.deeplabv3.decoder.ASPP(2208, 256, (6, 12, 18), False, 0.5)
        head = [*_conv_norm_relu(256, 256, 3), nn.Conv2d(256, num_classes, 1)]
        return Baseline(nn.Sequential(encoder, decoder, *head))
    weights = "imagenet" if pretrained else None
    return Baseline(
        smp.DeepLabV3Plus(_DEEPLAB_ENCODERS[name], encoder_weights=weights, classes=num_classes)
    )
