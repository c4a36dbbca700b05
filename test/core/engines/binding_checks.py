"""Training steps and regions over odd shapes, for a sanitizer to watch."""

import torch

from pdfnet_core.architecture import find_architecture
from pdfnet_core.detection.regions import COLUMNS, ROWS, NeckCutter, connected_regions
from pdfnet_core.models.pdfnet import PDFNet
from pdfnet_core.native import _native
from pdfnet_core.training.batches import Batch
from pdfnet_core.training.cpu_kernels.backend import FusedBackend
from pdfnet_core.training.losses import SourceLoss
from pdfnet_core.training.recipe import Loss

print(_native.__file__)
for name, classes, size, narrow, stride in (
    ("pdfnet3-2s", 32, (33, 107), True, 2),
    ("pdfnet3", 3, (35, 32), False, 3),
):
    names, network = list(map(str, range(classes))), PDFNet(find_architecture(name), classes)
    images, labels = torch.randn(2, 3, *size), torch.randint(classes, (2, *size)).byte()
    labels[0, 5:9] = 255
    losses = [SourceLoss(Loss(iou=1), names, names, None)]
    batch = Batch(images, labels, None, [2], (stride - 1, 1))
    assert FusedBackend(network, 2, narrow).learn(images, batch, losses, stride).isfinite()

cut = NeckCutter((COLUMNS, ROWS), 0.5, 1, 2, fills_holes=True)
for size in ((1, 1), (1, 50), (50, 1), (90, 120)):
    for share in (0, 0.2, 0.5, 1):
        mask = (torch.rand(size) < share).numpy()
        parts = [part for region in connected_regions(mask) for part in cut(region)]
        assert sum(part.area for part in parts) == mask.sum()
