"""A network with its losses and optimisers, on the fastest path that the device has."""

import logging
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from pdfnet_core.architecture import MIN_SIDE
from pdfnet_core.arrays import Pixels
from pdfnet_core.box_maps import UNCALIBRATED, BoxHead
from pdfnet_core.classes import VOID, LabelSet, class_mapping
from pdfnet_core.datasets import Dataset
from pdfnet_core.engines import Engine, open_engine
from pdfnet_core.engines.cpu import CpuEngine
from pdfnet_core.engines.reference import decide
from pdfnet_core.engines.segmentation import Segmentation
from pdfnet_core.errors import PdfnetError
from pdfnet_core.evaluation.scoring import Predict
from pdfnet_core.model_file import IMAGENET_MEAN, IMAGENET_STD, Model, read_model
from pdfnet_core.models import build
from pdfnet_core.models.devices import one_torch_thread
from pdfnet_core.models.pdfnet import PDFNet, normalise, resize
from pdfnet_core.training.averaging import Average
from pdfnet_core.training.batches import Batch
from pdfnet_core.training.box_keeping import BoxKeeper
from pdfnet_core.training.box_loss import box_loss
from pdfnet_core.training.box_targets import BoxTargets, TargetPainter, box_classes, group_weights
from pdfnet_core.training.captured import CapturedVotes
from pdfnet_core.training.cluster import average_gradients
from pdfnet_core.training.cpu_kernels.votes import FusedVotes, can_fuse
from pdfnet_core.training.effects import apply_effects
from pdfnet_core.training.frames import Frames, showing_every_class
from pdfnet_core.training.inheritance import NewClassesOnly, inherit, warn_of_lost
from pdfnet_core.training.losses import SourceLoss, sample_logits
from pdfnet_core.training.merging import FRAMES, merged_model, needs_merging
from pdfnet_core.training.optimizers import NormDecay, load_optimizer, make_optimizers
from pdfnet_core.training.recipe import Recipe

_log = logging.getLogger(__name__)


class _Votes(nn.Module):
    """Makes `votes` the forward pass, which is all that DDP wraps."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> list[Tensor]:
        if isinstance(self.network, PDFNet):
            return self.network.votes(images)
        return [self.network(images)]


class Learner:
    """Predicts the classes of the first source."""

    def __init__(
        self,
        recipe: Recipe,
        sources: Sequence[Frames],
        device: torch.device,
        resumed: dict[str, Any] | None = None,
    ) -> None:
        """`resumed` is a checkpoint's state."""
        self._recipe, self._device = recipe, device
        classes = sources[0].dataset.classes
        self.classes = classes.with_void() if recipe.loss.learn_void else classes
        torch.manual_seed(recipe.seed)
        start = read_model(recipe.start_from) if recipe.start_from else None
        if start and recipe.merge_classes and recipe.learn == "all":
            start = _merged(start, self.classes, sources[0])
        name = start.architecture.name if start else str(recipe.architecture)
        self.network: nn.Module = build(name, len(self.classes.names), pretrained=recipe.pretrained)
        names = resumed.get("box_classes", ()) if resumed else box_classes(recipe, sources, start)
        self.box_head = BoxHead(tuple(names), _calibration(names, start)) if names else None
        if self.box_head:
            if not isinstance(self.network, PDFNet):
                raise PdfnetError(f"{name} cannot learn boxes; remove them, or train a PDFNet")
            shape = self.network.architecture
            self.network = PDFNet(shape, len(self.classes.names), self.box_head.planes)
        self._scaling = (IMAGENET_MEAN, IMAGENET_STD, "rgb") if start is None else start.scaling
        self.inherited = start.about if start else {}
        self._new_only = None
        if start and isinstance(self.network, PDFNet):
            is_new = inherit(self.network, start, self.classes.names, sources[0].dataset.broader)
            if recipe.learn == "new_classes":
                self._new_only = NewClassesOnly(self.network, is_new, len(start.classes.names))
        self._keeps_norms = bool(self._new_only or (start and recipe.freeze_norms))
        if not isinstance(self.network, PDFNet) and recipe.train[0].per_batch < 2:
            raise PdfnetError("a baseline's batch norm needs two frames; raise train.0.per_batch")
        self.network.to(device)
        self._losses = [self._loss(frames.dataset, frames.counts.sum(0)) for frames in sources]
        self.painters: list[TargetPainter] = []
        self._keeper = None
        if self.box_head and not self._new_only:
            self.painters = [TargetPainter(shape, self.box_head, frames) for frames in sources]
            if start and start.boxes:
                self._keeper = BoxKeeper(
                    self._engine(start),
                    self.box_head,
                    {group for painter in self.painters for group in painter.boxed_groups},
                    keeps_ego=not any(source.ego_masks for source in recipe.train),
                )
        mixed, on_gpu = recipe.precision == "mixed", device.type == "cuda"
        modern = on_gpu and torch.cuda.get_device_capability(device) >= (8, 0)
        self._half = torch.bfloat16 if modern else torch.float16
        self._autocast = mixed and on_gpu
        self._scaler = torch.amp.GradScaler(device.type, enabled=self._autocast and not modern)
        self._votes: Callable[[Tensor], list[Tensor]]
        if isinstance(self.network, PDFNet) and can_fuse(self.network):
            self._votes = FusedVotes(self.network, torch.get_num_threads(), narrow=mixed)
        else:
            self._votes = _Votes(self.network.to(memory_format=torch.channels_last))  # type: ignore[call-overload]
        self._training_votes: Callable[[Tensor], list[Tensor]] = self._votes
        if on_gpu and isinstance(self.network, PDFNet):
            self._training_votes = CapturedVotes(partial(_Votes, self.network))
        elif torch.distributed.is_initialized() and not isinstance(self.network, PDFNet):
            self._training_votes = DistributedDataParallel(self._votes, find_unused_parameters=True)
        settings = recipe.optimizer
        if self._new_only:
            settings = replace(settings, weight_decay=0, norm_decay=0)
        self._optimizers = make_optimizers(self.network, settings)
        self._norm_decay = NormDecay(self.network, settings)
        self.average = Average(self.network, recipe.average)
        if resumed:
            self._load(resumed)

    def step(self, batch: Batch, rate: float) -> Tensor:
        """Learn from one batch, and return its loss."""
        # After each operation torch's threads spin, on the cores that the kernels' threads need.
        with one_torch_thread() if isinstance(self._votes, FusedVotes) else nullcontext():
            return self._step(batch, rate)

    def _step(self, batch: Batch, rate: float) -> Tensor:
        if self.network.training == self._keeps_norms:
            self.network.train(not self._keeps_norms)
        images = normalise(apply_effects(batch, self._device), *self._scaling)
        if self._keeper and batch.boxes:
            self._keeper.fill(batch.boxes, batch.images.numpy())
        if isinstance(self._votes, FusedVotes):
            # The loop says in one line that a run has diverged.
            with np.errstate(all="ignore"):
                of_boxes = partial(self._box_loss, batch.boxes) if batch.boxes else None
                loss = self._votes.learn(
                    images, batch, self._losses, self._recipe.loss.stride, of_boxes
                )
        else:
            loss = self._learn_in_torch(images, batch)
        if isinstance(self.network, PDFNet):
            average_gradients(self.network)
        if self._new_only:
            self._new_only.mask_gradients()
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate
            self._scaler.step(optimizer)
        self._scaler.update()
        self._norm_decay.step(rate)
        self.average.update()
        return loss

    def _learn_in_torch(self, images: Tensor, batch: Batch) -> Tensor:
        with torch.autocast(self._device.type, self._half, self._autocast, cache_enabled=False):
            votes = self._training_votes(images)
        maps = votes.pop() if self.box_head else None
        stride, labels = self._recipe.loss.stride, batch.labels.to(self._device)
        rows, columns = (slice(first, None, stride) for first in batch.lattice)
        logits = sample_logits(votes, labels.shape[1:], batch.lattice, stride).split(batch.sizes)
        times = torch.ones_like(labels) if batch.emphasis is None else batch.emphasis.to(labels)
        sampled = (plane[:, rows, columns].split(batch.sizes) for plane in (labels, times))
        labelled = batch.labelled()
        parts = zip(self._losses, labelled, logits, *sampled, strict=True)
        loss = torch.stack(
            [of(*own) * of.share(count, sum(labelled)) for of, count, *own in parts]
        ).sum()
        if batch.boxes and maps is not None:
            loss = loss + self._box_loss(batch.boxes, maps)
        self.network.zero_grad()
        self._scaler.scale(loss).backward()
        return loss.detach()

    def _box_loss(self, targets: BoxTargets, maps: Tensor) -> Tensor:
        assert self.box_head
        weights = group_weights(self.painters)
        return self._recipe.loss.boxes * box_loss(maps, targets, self.box_head, weights)

    def is_finite(self) -> bool:
        tensors = [tensor.flatten() for tensor in self.network.state_dict().values()]
        return bool(torch.cat(tensors).isfinite().all())

    @torch.no_grad()
    def logits(self, rgb: Pixels) -> Tensor:
        """Return the logits (1, classes, H, W) of a whole frame."""
        self.network.eval()
        image = torch.from_numpy(rgb).to(self._device).permute(2, 0, 1)[None].float()
        if min(rgb.shape[:2]) < MIN_SIDE:
            image = resize(image, [max(side, MIN_SIDE) for side in rgb.shape[:2]])
        votes = self._votes(normalise(image, *self._scaling))
        return sample_logits(votes[:-1] if self.box_head else votes, rgb.shape[:2])

    def predict(self, rgb: Pixels) -> Segmentation:
        labels, confidence = decide(self.logits(rgb))
        return Segmentation(labels.cpu().numpy(), confidence.cpu().numpy())

    def floor_variances(self) -> None:
        """A channel that training left silent has a variance near 0, so its batch norm multiplies
        by hundreds. When an unusual frame wakes it, the result swamps a large part of the labels.
        """
        for name, variance in self.network.named_buffers():
            if name.endswith("running_var") and not self._new_only:
                variance.clamp_(min=self._recipe.variance_floor * float(variance.median()))

    @torch.no_grad()
    def scale_logits(self, factor: float) -> None:
        """Change the confidence, and no label. A baseline is left alone, as it is never stored."""
        if isinstance(self.network, PDFNet):
            _log.info("calibration scales the logits by %.2f", factor)
            self.network.classifier.weight.mul_(factor)

    def predictor(self) -> Predict:
        """Return what runs today's weights fastest, box maps included."""
        if not (model := self.model({})):
            return self.predict
        on_gpu, threads = self._device.type == "cuda", torch.get_num_threads()
        # In fp32, since a half-trained model may not suit int16.
        engine = (
            self._engine(model)
            if on_gpu or not model.architecture.separable
            else CpuEngine(model, threads)
        )

        def predict(rgb: Pixels) -> Segmentation:
            fits = min(rgb.shape[:2]) >= MIN_SIDE
            return engine(np.ascontiguousarray(rgb)) if fits else self.predict(rgb)

        return predict

    def _engine(self, model: Model) -> Engine:
        # On a GPU, each frame is one launch of a graph.
        name = "cuda" if self._device.type == "cuda" else "auto"
        return open_engine(model, name, str(self._device), torch.get_num_threads())

    def mean_loss(self, dataset: Dataset) -> float:
        """Return the loss of an average frame, without class weights."""
        loss = self._loss(dataset, None)
        frames = (dataset.read(index) for index in range(len(dataset)))
        return sum(
            float(loss(self.logits(rgb), torch.from_numpy(labels)[None].to(self._device)))
            for rgb, labels in frames
        ) / len(dataset)

    def model(self, about: dict[str, Any]) -> Model | None:
        """Return the network as a model file holds it; a baseline has no such form."""
        if not isinstance(self.network, PDFNet):
            return None
        shape, tensors = self.network.architecture, self.network.tensors()
        return Model(shape, self.classes, tensors, *self._scaling, about, self.box_head)

    def state(self) -> dict[str, Any]:
        return {
            "classes": self.classes.names,
            "box_classes": self.box_head.classes if self.box_head else (),
            "network": self.network.state_dict(),
            "optimizers": [optimizer.state_dict() for optimizer in self._optimizers],
            "average": self.average.state(),
            "scaler": self._scaler.state_dict(),
            "random": torch.get_rng_state(),
        }

    def _load(self, state: dict[str, Any]) -> None:
        if tuple(state["classes"]) != self.classes.names:
            raise PdfnetError(
                f"{self._recipe.output} holds a run with other classes; choose another output"
            )
        self.network.load_state_dict(state["network"])
        for optimizer, saved in zip(self._optimizers, state["optimizers"], strict=True):
            load_optimizer(optimizer, saved)
        self.average.load(*state.get("average", (0, [])))
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])
        torch.set_rng_state(state["random"])

    def _loss(self, dataset: Dataset, counts: Any) -> SourceLoss:
        loss = SourceLoss(
            self._recipe.loss, self.classes.names, dataset.classes.names, counts, dataset.broader
        )
        return loss.to(self._device)


def _merged(start: Model, classes: LabelSet, frames: Frames) -> Model:
    owners = class_mapping(start.classes.names, classes.names, frames.dataset.broader)
    if not needs_merging(owners, len(classes.names)):
        return start
    warn_of_lost([start.classes.names[label] for label in np.flatnonzero(owners == VOID).tolist()])
    crops = map(frames.read, showing_every_class(frames.counts, FRAMES))
    return merged_model(start, classes, owners, ((crop.rgb, crop.labels) for crop in crops))


def _calibration(
    names: Sequence[str], start: Model | None
) -> tuple[tuple[float, float, float], ...]:
    known = start.boxes.calibration if start and start.boxes else ()
    return (*known, *[UNCALIBRATED] * len(names))[: len(names)]
