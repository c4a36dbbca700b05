"""One run of a reader's recipe, from its crops to its file."""

import logging
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from tqdm import tqdm

from pdfnet_core.arrays import Array
from pdfnet_core.detection.crops import network_input
from pdfnet_core.detection.reader import Reader
from pdfnet_core.detection.reader_file import (
    NOTHING,
    ReaderModel,
    Thresholds,
    read_reader,
    write_reader,
)
from pdfnet_core.detection.reader_network import find_features
from pdfnet_core.errors import PdfnetError
from pdfnet_core.files import exclusive
from pdfnet_core.training.optimizers import make_optimizers
from pdfnet_core.training.reader.batches import Batches, Targets, joined, targets_of
from pdfnet_core.training.reader.calibration import calibrated
from pdfnet_core.training.reader.checkpoint import Checkpoint, load_weights
from pdfnet_core.training.reader.folders import open_patches
from pdfnet_core.training.reader.learners import Learner, NewKinds, WholeReader
from pdfnet_core.training.reader.patches import Patches
from pdfnet_core.training.reader.recipe import ReaderRecipe
from pdfnet_core.training.reader.scores import score_patches

_log = logging.getLogger(__name__)
_WARMUP_SHARE, _DECAY_SHARE = 0.02, 0.7


def train_reader(recipe: ReaderRecipe) -> Path:
    """Train, or carry on from the output folder's checkpoint. Return the reader's file."""
    torch.set_num_threads(recipe.threads)
    cv2.setNumThreads(1)
    torch.manual_seed(recipe.seed)
    start = read_reader(recipe.start_from) if recipe.start_from else None
    training = [open_patches(source.path) for source in recipe.train]
    validation = {path: open_patches(path) for path in recipe.validate}
    learner = _learner(recipe, start, training)
    if recipe.start_checkpoint:
        load_weights(recipe.start_checkpoint, learner.module)
    truths = [targets_of(patches, learner.kinds, path) for path, patches in validation.items()]
    batches = Batches(list(zip(recipe.train, training, strict=True)), learner.kinds, recipe.seed)
    path = Path(recipe.output).expanduser() / "reader.safetensors"
    with exclusive(path.parent):
        _learn(recipe, learner, batches, [_fingerprint(patches) for patches in training])
        tensors = learner.tensors(batches, recipe.steps)
        # Added kinds keep the scale of the reader that they join.
        if validation and not start:
            tensors = _calibrated(tensors, list(validation.values()), truths)
        thresholds = recipe.thresholds or (start.thresholds if start else Thresholds())
        write_reader(ReaderModel(learner.kinds, tensors, thresholds, _about(recipe, start)), path)
    for name, patches in validation.items():
        _log.info("%s: %s", name, score_patches(Reader(path), patches))
    _log.info("wrote %s, with %d kinds", path, len(learner.kinds))
    return path


def _learner(recipe: ReaderRecipe, start: ReaderModel | None, data: Sequence[Patches]) -> Learner:
    answers = {answer for own in data for answer in np.unique(own.answer[~own.is_light]).tolist()}
    kinds = sorted(answers - {"", NOTHING})
    if not kinds:
        raise PdfnetError(
            f"{recipe.train[0].path} has no kind to learn; add a folder of crops named for one"
        )
    if start:
        return NewKinds(start, kinds)
    if sum(source.per_batch for source in recipe.train) < 2:
        raise PdfnetError("a new reader needs at least two crops a step; raise train.0.per_batch")
    return WholeReader(kinds, 1 + max(int(own.design.max()) for own in data), recipe.bfloat16)


def _fingerprint(patches: Patches) -> int:
    return zlib.crc32(patches.answer.tobytes(), zlib.crc32(patches.pixels.data))


def _learn(recipe: ReaderRecipe, learner: Learner, batches: Batches, data: list[int]) -> None:
    optimizers = make_optimizers(learner.module, recipe.optimizer)
    checkpoint = Checkpoint(recipe, data, learner.module, optimizers)
    if done := checkpoint.resume():
        _log.info("carrying on from step %d of %d", done, recipe.steps)
    losses = []
    for step in tqdm(range(done, recipe.steps), unit="step", leave=False, disable=None):
        progress = (step + 0.5) / recipe.steps
        rate = recipe.optimizer.rate * min(
            progress / _WARMUP_SHARE, 1, (1 - progress) / _DECAY_SHARE
        )
        loss = learner.loss(*batches(step), np.random.default_rng([recipe.seed, step, 1]))
        if not loss.isfinite():
            raise PdfnetError(f"training diverged at step {step}; lower optimizer.rate")
        learner.module.zero_grad()
        loss.backward()
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate
            optimizer.step()
        losses.append(loss.item())
        if (step + 1) % recipe.checkpoint_every == 0 or step + 1 == recipe.steps:
            checkpoint.save(step + 1)
            _log.info("step %d of %d: loss %.3f", step + 1, recipe.steps, np.mean(losses))
            losses.clear()


def _calibrated(
    tensors: dict[str, Array], validation: list[Patches], truths: list[Targets]
) -> dict[str, Array]:
    crops = np.concatenate([patches.crops() for patches in validation])
    batches = np.array_split(crops, 1 + len(crops) // 16)
    features = np.concatenate([find_features(tensors, network_input(own)) for own in batches])
    return calibrated(tensors, features, joined(truths))


def _about(recipe: ReaderRecipe, start: ReaderModel | None) -> dict[str, Any]:
    """A reader carries the data and terms of the one that it started from."""
    before = start.about if start else {}
    data = recipe.training_data or [Path(source.path).name for source in recipe.train]
    return {
        "training_data": [*before.get("training_data", []), *data],
        "terms": [*before.get("terms", []), *recipe.terms],
        "steps": before.get("steps", 0) + recipe.steps,
    }
