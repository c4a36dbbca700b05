"""A network with its losses and optimisers, on the fastest path that the device has."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdfnet_core.architecture import MIN_SIDE
from pdfnet_core.arrays import Pixels
from pdfnet_core.datasets import Dataset
from pdfnet_core.engines import Choice, open_engine
from pdfnet_core.engines.reference import decide
from pdfnet_core.engines.segmentation import Engine, Segmentation
from pdfnet_core.errors import PdfnetError
from pdfnet_core.evaluation.scoring import Predict
from pdfnet_core.model_file import IMAGENET_MEAN, IMAGENET_STD, Model
from pdfnet_core.models import build
from pdfnet_core.models.devices import one_torch_thread
from pdfnet_core.models.pdfnet import PDFNet, normalise, resize
from pdfnet_core.training.averaging import WeightAverage
from pdfnet_core.training.batches import Batch
from pdfnet_core.training.box_distillation import BoxDistiller
from pdfnet_core.training.box_loss import box_loss
from pdfnet_core.training.box_targets import BoxTargets, TargetBuilder, group_weights
from pdfnet_core.training.cpu_kernels.backend import FusedBackend, can_fuse
from pdfnet_core.training.effects import apply_effects
from pdfnet_core.training.frames import Frames
from pdfnet_core.training.inheritance import NewClassesOnly, inherit
from pdfnet_core.training.initialisation import (
    box_classes,
    box_head,
    starting_model,
    without_other_boxes,
)
from pdfnet_core.training.losses import SourceLoss, sample_logits
from pdfnet_core.training.optimizers import NormDecay, load_optimizer, make_optimizers
from pdfnet_core.training.process_group import average_gradients
from pdfnet_core.training.recipe import Recipe
from pdfnet_core.training.torch_backend import TorchBackend

_log = logging.getLogger(__name__)


class Learner:
    """Trains a network to predict the classes of the first source."""

    def __init__(
        self,
        recipe: Recipe,
        sources: Sequence[Frames],
        device: torch.device,
        resumed: dict[str, Any] | None = None,
    ) -> None:
        """`resumed` is what `state` returned for a checkpoint."""
        self._recipe, self._device = recipe, device
        classes = sources[0].dataset.classes
        self.classes = classes.with_void() if recipe.loss.learn_void else classes
        torch.manual_seed(recipe.seed)
        start = starting_model(recipe, self.classes, sources[0])
        names = resumed.get("box_classes", ()) if resumed else box_classes(recipe, sources, start)
        start = without_other_boxes(start, names)
        self.box_head = box_head(names, start)
        self.inherited = start.about if start else {}
        self._scaling = start.scaling if start else (IMAGENET_MEAN, IMAGENET_STD, "rgb")
        self._build_network(start, sources[0].dataset)
        self._build_losses(start, sources)
        self._build_optimizers()
        if resumed:
            self._load(resumed)

    def _build_network(self, start: Model | None, dataset: Dataset) -> None:
        recipe, names = self._recipe, self.classes.names
        self.network = network = build(
            start.architecture.name if start else str(recipe.architecture),
            len(names),
            pretrained=recipe.pretrained,
            box_planes=self.box_head.planes if self.box_head else 0,
        )
        if not isinstance(network, PDFNet) and recipe.train[0].per_batch < 2:
            raise PdfnetError("a baseline's batch norm needs two frames; raise train.0.per_batch")
        self._new_only = None
        if start and isinstance(network, PDFNet):
            is_new = inherit(network, start, names, dataset.broader)
            if recipe.learn == "new_classes":
                self._new_only = NewClassesOnly(network, is_new, len(start.classes.names))
        self._freezes_norms = bool(self._new_only or (start and recipe.freeze_norms))
        network.to(self._device)
        self._backend: FusedBackend | TorchBackend
        mixed = recipe.precision == "mixed"
        if isinstance(network, PDFNet) and can_fuse(network):
            self._backend = FusedBackend(network, torch.get_num_threads(), narrow=mixed)
            self._scaler = torch.amp.GradScaler("cpu", enabled=False)
        else:
            self._backend = TorchBackend(network, self._device, mixed)
            self._scaler = self._backend.scaler

    def _build_losses(self, start: Model | None, sources: Sequence[Frames]) -> None:
        self._losses = [self._loss(frames.dataset, frames.counts.sum(0)) for frames in sources]
        self.target_builders: list[TargetBuilder] = []
        self._distiller = None
        if not (head := self.box_head) or self._new_only:
            return
        assert isinstance(self.network, PDFNet)
        self.target_builders = [TargetBuilder(self.network.architecture, head, s) for s in sources]
        if start and start.boxes:
            taught = {label for builder in self.target_builders for label in builder.boxed_classes}
            keeps_ego = not any(source.ego_masks for source in self._recipe.train)
            self._distiller = BoxDistiller(self._engine(start), head, taught, keeps_ego)

    def _build_optimizers(self) -> None:
        settings = self._recipe.optimizer
        if self._new_only:
            settings = replace(settings, weight_decay=0, norm_decay=0)
        self._optimizers = make_optimizers(self.network, settings)
        self._norm_decay = NormDecay(self.network, settings)
        self.average = WeightAverage(self.network, self._recipe.average)

    def step(self, batch: Batch, rate: float) -> Tensor:
        """Learn from one batch at this learning rate, and return its loss."""
        # After each operation torch's threads spin, on the cores that the kernels' threads need.
        with one_torch_thread() if isinstance(self._backend, FusedBackend) else nullcontext():
            loss = self._set_gradients(batch)
            for optimizer in self._optimizers:
                for group in optimizer.param_groups:
                    group["lr"] = rate
                self._scaler.step(optimizer)
            self._scaler.update()
            self._norm_decay.step(rate)
            self.average.update()
        return loss

    def _set_gradients(self, batch: Batch) -> Tensor:
        if self.network.training == self._freezes_norms:
            self.network.train(not self._freezes_norms)
        images = normalise(apply_effects(batch, self._device), *self._scaling)
        if self._distiller and batch.boxes:
            self._distiller.fill(batch.boxes, batch.images.numpy())
        box_term = partial(self._box_loss, batch.boxes) if batch.boxes else None
        loss = self._backend.learn(images, batch, self._losses, self._recipe.loss.stride, box_term)
        if isinstance(self.network, PDFNet):
            average_gradients(self.network)
        if self._new_only:
            self._new_only.mask_gradients()
        return loss

    def _box_loss(self, targets: BoxTargets, maps: Tensor) -> Tensor:
        assert self.box_head
        weights = group_weights(self.target_builders)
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
        outputs = self._backend(normalise(image, *self._scaling))
        return sample_logits(outputs[:-1] if self.box_head else outputs, rgb.shape[:2])

    def predict(self, rgb: Pixels) -> Segmentation:
        labels, confidence = decide(self.logits(rgb))
        return Segmentation(labels.cpu().numpy(), confidence.cpu().numpy())

    def floor_variances(self) -> None:
        """Raise batch norm variances that are near 0, as those of unused channels are.

        Such a norm multiplies by hundreds, so an unusual frame that activates the channel would get
        many wrong labels.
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
        """Return the fastest way to run the current weights, box maps included."""
        if not (model := self.model({})):
            return self.predict
        # On a CPU in fp32, since a half-trained model may not suit int16.
        engine = self._engine(model, cpu_precision="fp32")

        def predict(rgb: Pixels) -> Segmentation:
            fits = min(rgb.shape[:2]) >= MIN_SIDE
            return engine(np.ascontiguousarray(rgb)) if fits else self.predict(rgb)

        return predict

    def _engine(self, model: Model, cpu_precision: str = "auto") -> Engine:
        device, threads = str(self._device), torch.get_num_threads()
        if self._device.type == "cuda":  # There each frame is one launch of a graph.
            return open_engine(model, Choice("cuda", device, threads))
        return open_engine(model, Choice("auto", device, threads, cpu_precision))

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
