"""Giving a model fewer or broader classes, while keeping what it knows.

A PDFNet's heads have one channel for each class, so the old heads do not fit the new model. Nor
is the larger of two classes' logits linear in them. So new heads are distilled from the old ones:
each new channel is a mixture of its stage's old channels. The stages and boxes are unchanged.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pdfnet_core.architecture import MIN_SIDE, NORM_EPSILON
from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import VOID, LabelSet
from pdfnet_core.model_file import Model
from pdfnet_core.models.devices import one_torch_thread
from pdfnet_core.models.pdfnet import PDFNet, normalise, resize, restore

FRAMES = 12
"""How many frames `merged_model` needs."""

_PIXELS_A_FRAME, _BATCH, _STEPS, _RATE = 4000, 512, 2500, 0.04
# `_PUSHED` pixels of a batch get up to `_PUSH` added to the logit of a random old class.
# That keeps the classes which the frames do not show.
_PUSHED, _PUSH = 24, 12


class _Heads(NamedTuple):
    mixing: Tensor
    """(stages, old channels, new channels)"""
    bias: Tensor
    classifier: Tensor
    """(classes, stages, new channels)"""


def needs_merging(owners: Array, classes: int) -> bool:
    """Say whether copying the old weights would lose something. `owners` is as below."""
    owned = owners[owners != VOID]
    return len(owned) > 0 and (classes < len(owners) or len(set(owned)) < len(owned))


def merged_model(
    start: Model, classes: LabelSet, owners: Array, frames: Iterable[tuple[Pixels, Pixels]]
) -> Model:
    """`owners` has the new label of each of `start`'s classes, or VOID.

    The frames' labels are in `classes`. They count only for classes that own none of the old.
    """
    network, generator = restore(start), torch.Generator().manual_seed(0)
    samples = [_sample(network, start, *frame, generator) for frame in frames]
    channels, labels = (torch.cat(part) for part in zip(*samples, strict=True))
    members = torch.from_numpy(owners == np.arange(len(classes.names))[:, None]).float()
    classifier = torch.tensor(start.tensors["classifier.weight"]).view(len(owners), -1, len(owners))
    with one_torch_thread():
        heads = _distil(channels, labels, classifier, members, generator)
    return replace(start, classes=classes, tensors=start.tensors | _tensors(start, channels, heads))


@torch.no_grad()
def _sample(
    network: PDFNet, start: Model, rgb: Pixels, labels: Pixels, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Return some pixels' head channels before the ReLU, as (N, stages, channels), and labels."""
    image = torch.tensor(rgb).permute(2, 0, 1)[None].float()
    image = resize(image, [max(side, MIN_SIDE) for side in rgb.shape[:2]])
    outputs: list[Tensor] = []
    hooks = [
        head.register_forward_hook(lambda _, __, output: outputs.append(output.clone()))
        for head in network.heads
    ]
    stage_logits = network.stage_logits(
        normalise(image, *start.scaling).to(memory_format=torch.channels_last)
    )
    for hook in hooks:
        hook.remove()
    size = outputs[0].shape[2:]
    found = network.logits(stage_logits, size).argmax(1).flatten()
    rarity = found.bincount()[found].float().rsqrt()
    chosen = torch.multinomial(rarity, _PIXELS_A_FRAME, replacement=True, generator=generator)
    *channels, truth = (
        functional.interpolate(planes, size, mode="nearest-exact")[0].flatten(1)[:, chosen].T
        for planes in (*outputs, torch.tensor(labels)[None, None].float())
    )
    return torch.stack(channels, 1), truth[:, 0].long()


def _distil(
    channels: Tensor,
    labels: Tensor,
    classifier: Tensor,
    members: Tensor,
    generator: torch.Generator,
) -> _Heads:
    """Fit new heads to the old ones. `members` says which old classes each new one includes."""
    (count, old), stages = members.shape, channels.shape[1]
    heads = _Heads(
        torch.randn(stages, old, count, generator=generator) * old**-0.5,
        torch.ones(stages, count),
        torch.zeros(count, stages, count),
    )
    optimizer = torch.optim.Adam([tensor.requires_grad_() for tensor in heads], betas=(0.9, 0.99))
    towards = classifier - classifier.mean(0)
    towards /= towards.square().sum((1, 2), keepdim=True) + 1e-9
    is_new = functional.pad(members.sum(1) == 0, (0, VOID + 1 - count))
    for step in range(_STEPS):
        chosen = torch.randint(len(channels), (_BATCH,), generator=generator)
        pixels, truth = channels[chosen], labels[chosen]
        pushes = towards[torch.randint(old, (_PUSHED,), generator=generator)]
        pixels[:_PUSHED] += pushes * _PUSH * torch.rand(_PUSHED, 1, 1, generator=generator)
        truth[:_PUSHED] = VOID
        # A sum would let a class of many members outvote the old model's label.
        chances = (pixels.relu().flatten(1) @ classifier.flatten(1).T).softmax(1)
        target = (chances[:, None] * members).amax(2) / chances.amax(1, keepdim=True)
        target /= target.sum(1, keepdim=True).clamp(min=1)
        target[is_new[truth]] = functional.one_hot(truth[is_new[truth]], count).float()
        hidden = (torch.einsum("nso,soc->nsc", pixels, heads.mixing) + heads.bias).relu()
        optimizer.zero_grad()
        logits = hidden.flatten(1) @ heads.classifier.flatten(1).T
        functional.cross_entropy(logits, target).backward()
        optimizer.param_groups[0]["lr"] = _RATE * (1 - step / _STEPS)
        optimizer.step()
    return _Heads(*(tensor.detach() for tensor in heads))


def _tensors(start: Model, channels: Tensor, heads: _Heads) -> dict[str, Array]:
    """Fold the mixtures into kernels of the old size, and batch norms that fit the frames."""
    tensors: dict[str, Array] = {}
    classifier = heads.classifier.numpy().copy()
    for stage, (mixing, bias) in enumerate(
        zip(heads.mixing.numpy(), heads.bias.numpy(), strict=True)
    ):
        head = f"heads.{stage}"
        kernel = start.tensors[f"{head}.conv.weight"][..., 0, 0]
        gain, shift, mean, variance = (
            start.tensors[f"{head}.norm.{part}"]
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / np.sqrt(variance + NORM_EPSILON)
        mixed = mixing.T @ (scale[:, None] * kernel)
        constant = (shift - scale * mean) @ mixing + bias
        seen = channels[:, stage].numpy() @ mixing + bias
        middle, spread = seen.mean(0), seen.std(0) + 1e-3
        factor = np.linalg.norm(kernel, axis=1).mean() / np.linalg.norm(mixed, axis=1)
        tensors |= {
            f"{head}.conv.weight": (mixed * factor[:, None])[..., None, None],
            f"{head}.norm.running_mean": (middle - constant) * factor,
            f"{head}.norm.running_var": (spread * factor) ** 2,
            f"{head}.norm.weight": np.sqrt(1 + NORM_EPSILON / (spread * factor) ** 2),
            f"{head}.norm.bias": middle / spread,
        }
        classifier[:, stage] *= spread
    tensors["classifier.weight"] = classifier.reshape(len(classifier), -1, 1, 1)
    return {name: np.ascontiguousarray(tensor, np.float32) for name, tensor in tensors.items()}
