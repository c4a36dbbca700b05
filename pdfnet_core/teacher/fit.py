"""Training a teacher's head on encoded frames."""

import io
import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from pdfnet_core.files import write_atomically
from pdfnet_core.models.teacher import TeacherHead
from pdfnet_core.teacher.evidence import as_planes
from pdfnet_core.teacher.samples import CropSampler
from pdfnet_core.training.losses import soft_iou_loss
from pdfnet_core.training.optimizers import make_optimizers
from pdfnet_core.training.recipe import Optimizer

_log = logging.getLogger(__name__)
_OPTIMIZER = Optimizer("muon", rate=0.004, weight_decay=0.1)
_WARMUP, _DECAY_SHARE = 50, 0.7
_DROPPED_CHANNELS = 0.15
_BALANCE = 1.25
_SAVE_EVERY = 250


def fit_head(
    head: TeacherHead,
    sources: Sequence[CropSampler],
    steps: int,
    checkpoint: Path,
    seconds: float = math.inf,
    rate: float = _OPTIMIZER.rate,
) -> None:
    """Train `head` for `steps` or `seconds`, whichever ends first, resuming from `checkpoint`."""
    device = head.classifier.weight.device
    optimizers = make_optimizers(head.to(memory_format=torch.channels_last), _OPTIMIZER)  # type: ignore[call-overload]
    parts = [head, *optimizers]
    first, share = 0, 0.0
    if checkpoint.exists():
        first, share, *states = torch.load(checkpoint, device, weights_only=True)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)  # type: ignore[attr-defined]
    counts = sum(sampler.counts.sum(0) for sampler in sources)
    weights = torch.tensor(1 / np.log(_BALANCE + counts / np.sum(counts))).float().to(device)
    head.train()
    losses, started, first_share = [], time.monotonic(), share
    for step in tqdm(range(first, steps), "head", steps, initial=first, disable=None):
        share = max(step / steps, first_share + (time.monotonic() - started) / seconds)
        if share >= 1:
            break
        rng = np.random.default_rng([0, step])
        crops = [sampler.crop(rng) for sampler in sources for _ in range(sampler.per_batch)]
        features, rgb, allowed = (torch.stack(part).to(device) for part in zip(*crops, strict=True))
        kept = rng.random((len(features), 1, 1, features.shape[3])) > _DROPPED_CHANNELS
        features *= features.new_tensor(kept / (1 - _DROPPED_CHANNELS))
        # The edges' layers should not depend on exposure or white balance.
        gains = np.exp(rng.normal(0, 0.2, (len(rgb), 1, 1, 1)) + rng.normal(0, 0.05, 3))
        loss = evidence_loss(head(features, rgb * features.new_tensor(gains)), allowed, weights)
        head.zero_grad()
        loss.backward()
        factor = min(1, (step + 1) / _WARMUP, (1 - share) / _DECAY_SHARE)
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate * factor
            optimizer.step()
        losses.append(loss.detach())
        if (step + 1) % _SAVE_EVERY == 0:
            _log.info("head, step %d: loss %.3f", step + 1, torch.stack(losses).mean())
            losses.clear()
            content = io.BytesIO()
            torch.save([step + 1, share, *(part.state_dict() for part in parts)], content)  # type: ignore[attr-defined]
            write_atomically(checkpoint, content.getvalue())
    head.eval()


def evidence_loss(logits: Tensor, allowed: Tensor, class_weights: Tensor) -> Tensor:
    """Return the negative log of the allowed classes' summed probability, plus a soft IoU loss.

    `logits` is (N, classes, H, W), and `allowed` holds `Evidence` bits of (N, H, W).
    """
    planes = as_planes(allowed, logits.shape[1]).flatten(2)
    probabilities = logits.contiguous().flatten(2).softmax(1)
    inside = probabilities * planes
    choices = planes.sum(1)
    certain = (choices == 1).float()
    # A pixel with several classes weighs as one of the commonest.
    weights = torch.lerp(class_weights.min(), class_weights @ planes, certain)
    weights = weights * (choices < logits.shape[1])
    nll = -(weights * (inside.sum(1) + 1e-9).log()).sum() / weights.sum().clamp(min=1)

    true, hits = ((part @ certain[..., None]).sum((0, 2)) for part in (planes, inside))
    false = probabilities.sum((0, 2)) - inside.sum((0, 2))
    loss: Tensor = nll + soft_iou_loss(hits, true, true + false)
    return loss
