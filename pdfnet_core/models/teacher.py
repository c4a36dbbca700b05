"""The teacher's head: from an encoder's patches, and the frame for its edges, to logits."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import VOID
from pdfnet_core.errors import PdfnetError
from pdfnet_core.model_file import IMAGENET_MEAN, IMAGENET_STD, Teacher
from pdfnet_core.models.encoder import fit_to_grid
from pdfnet_core.models.pdfnet import ConvNorm, normalise

PATCH_PIXELS = 16
"""The side of a patch in the picture that the head sees."""
PATCH_LOGITS = 8
"""The side of a patch in the logits."""

_PATCH_WIDTH, _QUARTER_WIDTH, _HALF_WIDTH = 192, 32, 16
_SILENT = -2


class TeacherHead(nn.Module):
    """Gives `num_classes` logits, and a last one for what has no label, such as the bonnet.

    `members` is a matrix of zeros and ones. With it, each class (a row) has the summed probability
    of finer classes (the columns).
    """

    members: Tensor | None

    def __init__(self, channels: int, num_classes: int, members: Array | None = None) -> None:
        super().__init__()
        outputs = num_classes + 1 if members is None else members.shape[1]
        self.register_buffer("members", None if members is None else torch.tensor(members).float())
        self.reduce = ConvNorm(channels, _PATCH_WIDTH, 1)
        self.context = ConvNorm(_PATCH_WIDTH, _PATCH_WIDTH, 3)
        self.within_patch = nn.Conv2d(_PATCH_WIDTH, 16 * _QUARTER_WIDTH, 1, bias=False)
        self.across_patches = nn.Conv2d(_PATCH_WIDTH, _QUARTER_WIDTH + outputs, 1)
        self.half_edges = ConvNorm(3, _HALF_WIDTH, 3)
        self.quarter_edges = ConvNorm(_HALF_WIDTH, _QUARTER_WIDTH, 3)
        self.quarter = nn.ModuleList(ConvNorm(_QUARTER_WIDTH, _QUARTER_WIDTH, 3) for _ in range(2))
        self.from_quarter = nn.Conv2d(_QUARTER_WIDTH, _HALF_WIDTH + outputs, 1)
        self.fine = ConvNorm(_HALF_WIDTH, _HALF_WIDTH, 3)
        self.classifier = nn.Conv2d(_HALF_WIDTH, outputs, 1)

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

        coarse = self.from_quarter(quarter)
        logits = _enlarge(coarse[:, _HALF_WIDTH:] + smooth[:, _QUARTER_WIDTH:], 2)
        half = self.fine((half + _enlarge(coarse[:, :_HALF_WIDTH], 2)).relu_()).relu_()
        refined: Tensor = logits + self.classifier(half)
        if self.members is None:
            return refined
        return (torch.einsum("cf,nfhw->nchw", self.members, refined.softmax(1)) + 1e-20).log()

    @torch.no_grad()
    def merged(self, owners: Array, num_classes: int) -> "TeacherHead":
        """Return a head of other classes. `owners` has the new label of each old one, or VOID.

        It keeps every old output and sums them, so nothing is forgotten. Each new class also gets
        an output of its own, which starts with a low probability.
        """
        last = np.minimum(np.append(owners, VOID), num_classes)
        members = np.append(last, np.arange(num_classes)) == np.arange(num_classes + 1)[:, None]
        head = TeacherHead(self.reduce.conv.in_channels, num_classes, members)
        tensors = head.state_dict()
        for name, inherited in self.state_dict().items():
            if inherited.shape == tensors[name].shape:
                tensors[name].copy_(inherited)
            else:
                tensors[name].zero_()[: len(inherited)] = inherited
        tensors["classifier.bias"][len(last) :] = _SILENT
        return head

    @torch.no_grad()
    def probabilities(self, features: Tensor, rgb: Pixels, size: Sequence[int]) -> Tensor:
        """Return a whole frame's probabilities, as (classes + 1, *size)."""
        device = self.classifier.weight.device
        image = torch.from_numpy(fit_to_grid(rgb, PATCH_PIXELS)).to(device)
        logits = self(features[None].to(device), image[None]).contiguous()
        return functional.interpolate(logits, tuple(size), mode="bilinear")[0].softmax(0)


def restore_head(teacher: Teacher, channels: int) -> TeacherHead:
    """Return a stored head, in evaluation mode, for an encoder that gives `channels`."""
    head = TeacherHead(channels, len(teacher.classes.names), teacher.tensors.get("members"))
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
