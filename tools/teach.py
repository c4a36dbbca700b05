"""Split CamVid's broad classes into ours with a DINOv2 teacher, and write them as a data set.

The teacher only chooses among the classes that a CamVid label covers, such as light or sign.
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import tqdm

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import CITYSCAPES, VOID, class_mapping
from pdfnet_core.datasets import Dataset, open_dataset
from pdfnet_core.errors import run_command
from pdfnet_core.media.images import write_image
from pdfnet_core.model_file import IMAGENET_MEAN, IMAGENET_STD, read_model
from pdfnet_core.models.pdfnet import normalise, restore
from pdfnet_core.training.losses import SourceLoss
from pdfnet_core.training.recipe import Loss

_POINTS = 4
"""The head labels this many points along each side of a patch."""
_STEPS = 2500
_TEACHER_SHARE = 0.6
"""The rest of the vote goes to a PDFNet, which sees finer detail."""

Encoder = Callable[[Pixels], Tensor]


@dataclass(frozen=True)
class Patches:
    """A data set as the encoder sees it."""

    dataset: Dataset
    features: Tensor
    """(frames, rows, columns, channels)"""
    labels: Tensor
    """(frames * rows * columns, points)"""
    per_batch: int


def dinov2() -> Encoder:
    from transformers import Dinov2Model

    network = Dinov2Model.from_pretrained("facebook/dinov2-small").eval()

    @torch.no_grad()
    def encode(rgb: Pixels) -> Tensor:
        image = normalise(_as_batch(rgb), IMAGENET_MEAN, IMAGENET_STD, "rgb")
        tokens: Tensor = network(image).last_hidden_state[0, 1:].half()
        return tokens.view(len(rgb) // network.config.patch_size, -1, tokens.shape[1])

    return encode


def encode_all(dataset: Dataset, encode: Encoder, per_batch: int) -> Patches:
    features, points = [], []
    for index in tqdm(range(len(dataset)), dataset.name, disable=None):
        rgb, labels = dataset.read(index)
        features.append(encode(rgb))
        rows, columns = features[-1].shape[:2]
        size = columns * _POINTS, rows * _POINTS
        sampled = cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT)
        points.append(sampled.reshape(rows, _POINTS, columns, _POINTS).transpose(0, 2, 1, 3))
    flat = torch.from_numpy(np.stack(points)).reshape(-1, _POINTS**2)
    return Patches(dataset, torch.stack(features), flat, per_batch)


def fit_head(sources: Sequence[Patches], steps: int = _STEPS) -> nn.Module:
    """Return a network from a patch's features to the logits of its points."""
    torch.manual_seed(0)
    head = nn.Sequential(
        nn.Dropout(0.15),
        nn.Linear(sources[0].features.shape[-1], 256),
        nn.GELU(),
        nn.Dropout(0.1),
        nn.Linear(256, len(CITYSCAPES.names) * _POINTS**2),
    )
    optimizer = torch.optim.AdamW(head.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, steps, pct_start=0.05)
    losses, batch = [_loss(source) for source in sources], sum(s.per_batch for s in sources)
    for _ in tqdm(range(steps), "head", disable=None):
        optimizer.zero_grad()
        for source, loss in zip(sources, losses, strict=True):
            drawn = torch.randint(len(source.labels), (source.per_batch,))
            logits = head(source.features.flatten(0, 2)[drawn].float())
            own = loss(logits.unflatten(1, (-1, _POINTS**2)), source.labels[drawn])
            (own * source.per_batch / batch).backward()
        optimizer.step()
        schedule.step()
    return head.eval()


def teacher_logits(head: nn.Module, features: Tensor, shape: Sequence[int]) -> Tensor:
    points = functional.pixel_shuffle(head(features.float()).permute(2, 0, 1)[None], _POINTS)
    smooth = functional.avg_pool2d(points, 3, 1, 1, count_include_pad=False)
    return functional.interpolate(smooth, shape, mode="bilinear")


def split_labels(logits: Tensor, labels: Pixels, names: Sequence[str]) -> Pixels:
    """Give each pixel the likeliest of our classes among those that its label covers."""
    allowed = class_mapping(CITYSCAPES.names, names) == labels[..., None]
    masked = logits[0].permute(1, 2, 0).masked_fill(torch.from_numpy(~allowed), -1e4)
    smooth: Array = cv2.blur(masked.softmax(2).numpy(), (7, 7)) * allowed
    return np.where(labels == VOID, VOID, smooth.argmax(2)).astype(np.uint8)


def _loss(source: Patches) -> SourceLoss:
    names = source.dataset.classes.names
    counts = np.bincount(source.labels.numpy().ravel(), minlength=VOID)[: len(names)]
    return SourceLoss(Loss(), CITYSCAPES.names, names, counts)


def _as_batch(rgb: Pixels) -> Tensor:
    return torch.tensor(rgb).permute(2, 0, 1)[None].float()


def teach(kitti_root: Path, camvid_root: Path, partner: str, folder: Path) -> None:
    kitti = open_dataset("kitti", kitti_root, "train")
    camvid = open_dataset("camvid", camvid_root, "train")
    model, encode = read_model(partner), dinov2()

    # Sides are whole patches. Attention over a third of KITTI's width costs a ninth.
    def encode_kitti(rgb: Pixels) -> Tensor:
        return torch.cat([encode(part) for part in np.hsplit(cv2.resize(rgb, (1260, 378)), 3)], 1)

    def encode_camvid(rgb: Pixels) -> Tensor:
        return encode(cv2.resize(rgb, (532, 406), interpolation=cv2.INTER_CUBIC))

    sources = [encode_all(kitti, encode_kitti, 768), encode_all(camvid, encode_camvid, 256)]
    head, network = fit_head(sources), restore(model)
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for index, features in enumerate(tqdm(sources[1].features, "masks", disable=None)):
        rgb, labels = camvid.read(index)
        with torch.no_grad():
            coarse = teacher_logits(head, features, labels.shape)
            fine = network(normalise(_as_batch(rgb), *model.scaling))
        mask = split_labels(fine.lerp(coarse, _TEACHER_SHARE), labels, camvid.classes.names)
        write_image(folder / f"images/{index}.png", rgb)
        write_image(folder / f"masks/{index}.png", mask)
    (folder / "classes.txt").write_text("\n".join(CITYSCAPES.names) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kitti", type=Path)
    parser.add_argument("camvid", type=Path)
    parser.add_argument("partner", help="a PDFNet of our classes, which votes with the teacher")
    parser.add_argument("folder", type=Path)
    given = parser.parse_args()
    raise SystemExit(
        run_command(lambda: teach(given.kitti, given.camvid, given.partner, given.folder))
    )
