"""The networks, as torch modules."""

from torch import nn

from pdfnet_core.architecture import ARCHITECTURES
from pdfnet_core.errors import PdfnetError, suggest
from pdfnet_core.models.baselines import BASELINES, build_baseline
from pdfnet_core.models.pdfnet import PDFNet

__all__ = ["build"]


def build(
    name: str, num_classes: int = 20, *, pretrained: bool = False, box_planes: int = 0
) -> nn.Module:
    """Return a network from normalised images (N, 3, H, W) to logits (N, num_classes, H, W).

    `name` is of the PDFNet family, such as `pdfnet3-2s` or `dfnet9`, or a baseline, such as
    `resnet18`. Weights are random, unless `pretrained` gives a baseline an ImageNet encoder.
    `box_planes` above 0 gives a PDFNet a box branch with that many output planes.
    """
    key = name.lower()
    if key in BASELINES:
        if box_planes:
            raise PdfnetError(f"{name} cannot learn boxes; remove them, or train a PDFNet")
        return build_baseline(key, num_classes, pretrained)
    if key not in ARCHITECTURES:
        known = [*ARCHITECTURES, *BASELINES]
        raise PdfnetError(f"unknown architecture '{name}'; {suggest(key, known)}")
    if pretrained:
        raise PdfnetError(f"{name} has no pretrained encoder; use start_from with a trained model")
    return PDFNet(ARCHITECTURES[key], num_classes, box_planes)
