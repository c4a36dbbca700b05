"""The engine that runs a teacher: slow on a CPU, and the most accurate."""

import torch
from torch import Tensor

from pdfnet_core.arrays import Pixels
from pdfnet_core.box_maps import BoxHead
from pdfnet_core.classes import CITYSCAPES
from pdfnet_core.engines.segmentation import Segmentation
from pdfnet_core.model_file import Teacher
from pdfnet_core.models.encoder import Encoder
from pdfnet_core.models.teacher import restore_head


class TeacherEngine:
    box_head: BoxHead | None = None

    def __init__(self, teacher: Teacher, device: torch.device, exact: bool) -> None:
        self._encoder, self.on_gpu = Encoder(teacher.encoder, device, exact), device.type == "cuda"
        self._head = restore_head(teacher, self._encoder.channels).to(device)
        place = torch.cuda.get_device_name(device) if self.on_gpu else "cpu"
        self.description = f"torch ({place}, {self._encoder.precision})"
        # A user's classes may tell left from right.
        self._mirrors = teacher.classes.names == CITYSCAPES.names

    def __call__(self, rgb: Pixels) -> Segmentation:
        probabilities = self._probabilities(rgb)
        if self._mirrors:
            # Patches cut a thin thing differently in the mirror image, so the mean is better.
            probabilities.lerp_(self._probabilities(rgb[:, ::-1].copy()).flip(2), 0.5)
        return likeliest(probabilities)

    def _probabilities(self, rgb: Pixels) -> Tensor:
        return self._head.probabilities(self._encoder(rgb), rgb, rgb.shape[:2])


def likeliest(probabilities: Tensor) -> Segmentation:
    """Return labels and confidence. What the head would leave unlabelled has low confidence."""
    best, labels = probabilities[:-1].max(0)
    return Segmentation(labels.byte().cpu().numpy(), (255 * best + 0.5).byte().cpu().numpy())
