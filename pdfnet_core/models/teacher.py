"""The teacher's head: from an encoder's patches, and the frame for its edges, to logits."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from pdfnet_core.arrays import Pixels
from pdfnet_core.errors import PdfnetError
from pdfnet_core.model_file import IMAGENET_MEAN, IMAGENET_STD, Teacher
from pdfnet_core.models.encoder import fit_to_grid
from pdfnet_core.models.pdfnet import ConvNorm, normalise

PATCH_PIXELS = 16
"""The side of a patch in the picture that the head sees."""
PATCH_LOGITS = 8
"""The side of a patch in the logits."""

_PATCH_WIDTH, _QUARTER_WIDTH, _HALF_WIDTH = 192, 32, 16


class TeacherHead(nn.Module):
    """Its last class is one more than those asked for: what gets no label, such as the bonnet."""

    def __init__(self, channels: int, num_classes: int) -> None:
        super().__init__()
        self.reduce = ConvNorm(channels, _PATCH_WIDTH, 1)
        self.context = ConvNorm(_PATCH_WIDTH, _PATCH_WIDTH, 3)
        self.within_patch = nn.Conv2d(_PATCH_WIDTH, 16 * _QUARTER_WIDTH, 1, bias=False)
        self.across_patches = nn.Conv2d(_PATCH_WIDTH, _QUARTER_WIDTH + num_classes + 1, 1)
        self.half_edges = ConvNorm(3, _HALF_WIDTH, 3)
        self.quarter_edges = ConvNorm(_HALF_WIDTH, _QUARTER_WIDTH, 3)
        self.quarter = nn.ModuleList(ConvNorm(_QUARTER_WIDTH, _QUARTER_WIDTH, 3) for _ in range(2))
        self.from_quarter = nn.Conv2d(_QUARTER_WIDTH, _HALF_WIDTH + num_classes + 1, 1)
        self.fine = ConvNorm(_HALF_WIDTH, _HALF_WIDTH, 3)
        self.classifier = nn.Conv2d(_HALF_WIDTH, num_classes + 1, 1)

    def forward(self, features: Tensor, rgb: Tensor) -> Tensor:
        """Take (N, rows, columns, channels) and uint8 (N, H, W, 3); return (N, classes, h, w)."""
        patches = self.reduce(features.permute(0, 3, 1, 2)).relu_()
        patches = patches + self.context(patches).relu_()
        image = functional.avg_pool2d(rgb.permute(0, 3, 1, 2).float(), 2)
        half = self.half_edges(normalise(image, IMAGENET_MEAN, IMAGENET_STD, "rgb")).relu_()

        smooth = _enlarge(self.across_patches(patches), 4)
        quarter = smooth[:, :_QUARTER_WIDTH] + self.quarter_edges(functional.avg_pool2d(half, 2))
        quarter = (quarter + functional.pixel_shuffle(self.within_patch(patches), 4)).relu_()
        for unit in self.quarter:
            quarter = quarter + unit(quarter).relu_()

        votes = self.from_quarter(quarter)
        logits = _enlarge(votes[:, _HALF_WIDTH:] + smooth[:, _QUARTER_WIDTH:], 2)
        half = self.fine((half + _enlarge(votes[:, :_HALF_WIDTH], 2)).relu_()).relu_()
        refined: Tensor = logits + self.classifier(half)
        return refined

    @torch.no_grad()
    def inherit(self, other: "TeacherHead", forebears: Sequence[int | None]) -> None:
        """Take another head's weights. `forebears` has, for each class, that head's or None."""
        classes, theirs = len(forebears) + 1, other.classifier.out_channels
        rows = {own: row for own, row in enumerate([*forebears, theirs - 1]) if row is not None}
        inherited = other.state_dict()
        for name, tensor in self.state_dict().items():
            if name.startswith(("across_patches", "from_quarter", "classifier")):
                features = len(tensor) - classes
                tensor[:features] = inherited[name][:features]
                tensor[features:][list(rows)] = inherited[name][features:][list(rows.values())]
            else:
                tensor.copy_(inherited[name])

    @torch.no_grad()
    def probabilities(self, features: Tensor, rgb: Pixels, size: Sequence[int]) -> Tensor:
        """Return a whole frame's probabilities, as (classes + 1, *size)."""
        device = self.classifier.weight.device
        image = torch.from_numpy(fit_to_grid(rgb, PATCH_PIXELS)).to(device)
        logits = self(features[None].to(device), image[None]).contiguous()
        return functional.interpolate(logits, tuple(size), mode="bilinear")[0].softmax(0)


def restore_head(teacher: Teacher, channels: int) -> TeacherHead:
    """Return a stored head, in evaluation mode, for an encoder that gives `channels`."""
    head = TeacherHead(channels, len(teacher.classes.names))
    try:
        head.load_state_dict({name: torch.tensor(t) for name, t in teacher.tensors.items()})
    except RuntimeError as error:
        raise PdfnetError(
            f"the teacher's head does not fit its encoder; check that this is {teacher.encoder}"
        ) from error
    return head.eval()


def _enlarge(x: Tensor, factor: int) -> Tensor:
    x = x.contiguous(memory_format=torch.channels_last)
    enlarged: Tensor = functional.interpolate(x, scale_factor=factor, mode="bilinear")
    return enlarged
