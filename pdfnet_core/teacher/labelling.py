"""Labelling frames with a teacher, within what their masks or boxes allow."""

import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import torch
from torch import Tensor

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import VOID
from pdfnet_core.data_folder import IMAGES, MASKS, write_classes
from pdfnet_core.datasets.folder import TERMS
from pdfnet_core.errors import PdfnetError
from pdfnet_core.files import write_atomically
from pdfnet_core.images import list_images, write_image, write_palette_image
from pdfnet_core.model_file import Teacher
from pdfnet_core.models.teacher import restore_head
from pdfnet_core.teacher.evidence import as_planes
from pdfnet_core.teacher.features import FeatureCache, for_each, read_features
from pdfnet_core.teacher.samples import Example
from pdfnet_core.tensor_file import checksum

BeforeMask = Callable[[str, Pixels, Tensor], None]
"""Gets a frame's name, its picture, and the teacher's probabilities at the size of its mask."""

_LEAST_SURE = 0.5
_LEAST_ALLOWED = 0.3
_FEW_CHOICES = 4
_JPEG_QUALITY = 95


def decide_labels(probabilities: Tensor, allowed: Array) -> Pixels:
    """Return the likeliest allowed class of each pixel, or void where the teacher is unsure.

    It is also unsure where it believes in a class that is ruled out, since boxes miss objects.
    Evidence that leaves only a few classes is trusted over it.
    """
    planes = as_planes(torch.from_numpy(allowed).to(probabilities.device), len(probabilities))
    inside = (probabilities + 1e-12).mul_(planes)
    (best, labels), total = inside.max(0), inside.sum(0)
    believed = (total >= _LEAST_ALLOWED) | (planes.sum(0) <= _FEW_CHOICES)
    sure = believed & (best >= _LEAST_SURE * total) & (labels < len(probabilities) - 1)
    return torch.where(sure, labels, VOID).byte().cpu().numpy()


def write_labelled_folder(
    folder: Path,
    examples: Sequence[Example],
    teacher: Teacher,
    cache: FeatureCache,
    terms: Sequence[str],
    max_pixels: int,
    until: float = math.inf,
    before_mask: BeforeMask | None = None,
) -> None:
    """Write a data folder of model-labelled frames. After a stop, it skips those that are done.

    It begins no frame after the steady time `until`.
    """

    def keep_photograph(name: str, rgb: Pixels, probabilities: Tensor) -> None:
        height, width = probabilities.shape[1:]
        bgr = cv2.cvtColor(cv2.resize(rgb, (width, height)), cv2.COLOR_RGB2BGR)
        photograph = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
        write_atomically(folder / IMAGES / f"{name}.jpg", photograph.tobytes())
        if before_mask:
            before_mask(name, rgb, probabilities)

    write_masks(folder, examples, teacher, cache, max_pixels, keep_photograph, until)
    write_atomically(folder / TERMS, "".join(f"{line}\n" for line in terms).encode())
    write_classes(folder, teacher.classes.distinct())
    for image in list_images(folder / IMAGES) if (folder / IMAGES).is_dir() else ():
        if not (folder / MASKS / f"{image.stem}.png").exists():  # Left by a stop.
            image.unlink()


def write_masks(
    folder: Path,
    examples: Sequence[Example],
    teacher: Teacher,
    cache: FeatureCache,
    max_pixels: int,
    before_mask: BeforeMask,
    until: float = math.inf,
) -> None:
    """Fill `masks/`. A frame's mask is written last, so it shows that the frame is done."""
    _claim(folder, teacher)
    classes = teacher.classes.distinct()
    head = restore_head(teacher, cache.encoder.channels).to(cache.encoder.device)

    def mask_path(example: Example) -> Path:
        return folder / MASKS / f"{example.name}.png"

    def label(example: Example) -> None:
        if time.monotonic() > until:
            return
        rgb = example.read()
        scale = min(1, (max_pixels / rgb[..., 0].size) ** 0.5)
        shape = [int(side * scale) for side in rgb.shape[:2]]
        probabilities = head.probabilities(read_features(cache.store(rgb)), rgb, shape)
        labels = decide_labels(probabilities, example.evidence(shape))
        before_mask(example.name, rgb, probabilities)
        if len(classes.names) == 2:  # As a plain number, their void could pass for the second.
            write_palette_image(mask_path(example), labels, classes.palette)
        else:
            write_image(mask_path(example), labels)

    for_each(label, [e for e in examples if not mask_path(e).exists()], folder.name)


def _claim(folder: Path, teacher: Teacher) -> None:
    """Mark the folder as this teacher's, and refuse one that holds anyone else's masks."""
    note, signature = folder / "model-labelled.txt", f"By the teacher {checksum(teacher.tensors)}\n"
    if (folder / MASKS).exists() and not (note.exists() and note.read_text() == signature):
        raise PdfnetError(f"{folder} holds masks that this teacher did not make; move them away")
    write_atomically(note, signature.encode())
