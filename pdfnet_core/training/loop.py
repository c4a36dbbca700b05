"""The training loop."""

import copy
import dataclasses
import itertools
import logging
import math
import os
import time
from collections.abc import Iterator
from contextlib import closing, nullcontext
from typing import Any

import torch
from tqdm import tqdm

from pdfnet_core.datasets import Dataset
from pdfnet_core.errors import PdfnetError
from pdfnet_core.evaluation.box_calibration import calibrate_boxes
from pdfnet_core.evaluation.box_scoring import box_scores, match_boxes
from pdfnet_core.evaluation.scoring import score
from pdfnet_core.files import exclusive
from pdfnet_core.model_file import write_model
from pdfnet_core.models.cost import measure_cost
from pdfnet_core.signals import uninterrupted
from pdfnet_core.training.batches import Batch, Batches
from pdfnet_core.training.calibration import fit_logit_scale
from pdfnet_core.training.frames import Frames
from pdfnet_core.training.learner import Learner
from pdfnet_core.training.monitor import Monitor
from pdfnet_core.training.process_group import ProcessGroup
from pdfnet_core.training.progress import Plan, Progress
from pdfnet_core.training.provenance import describe
from pdfnet_core.training.recipe import Recipe, Source
from pdfnet_core.training.run_folder import RunFolder
from pdfnet_core.training.store import Store

_log = logging.getLogger(__name__)
_REPORT_EVERY = 20


def train(recipe: Recipe) -> dict[str, Any]:
    """Start or resume the recipe's run, take it to its end, and return its results."""
    if recipe.threads:
        torch.set_num_threads(recipe.threads)
    folder = RunFolder(recipe)
    with (
        closing(ProcessGroup(recipe.device)) as group,
        exclusive(folder.path) if group.is_main else nullcontext(),
    ):
        return _Run(recipe, group, folder).complete()


def _checked(source: Source) -> Dataset:
    dataset = source.open()
    dataset.check()
    return dataset


class _Run:
    def __init__(self, recipe: Recipe, group: ProcessGroup, folder: RunFolder) -> None:
        self._recipe, self._group, self._folder = recipe, group, folder
        state = self._folder.resume()
        store = Store(folder.path, group.size)
        self._sources = [Frames(source, store) for source in recipe.train]
        self._validation = [_checked(source) for source in recipe.validate]
        self._test = [_checked(source) for source in recipe.test]
        held_out = zip((*recipe.validate, *recipe.test), self._validation + self._test, strict=True)
        self._boxed = {dataset.name: source.boxed_frames(dataset) for source, dataset in held_out}
        self._learner = Learner(recipe, self._sources, group.device, state)
        epoch = len(self._sources[0]) / (recipe.train[0].per_batch * group.size)
        self._plan = Plan(recipe, math.ceil(epoch))
        self._progress = Progress(**state["progress"]) if state else Progress()
        self._best = state["best"] if state else None
        if state:
            _log.info("resuming %s at step %d", self._folder.path, self._progress.step)

    def complete(self) -> dict[str, Any]:
        monitor = Monitor(self._folder.path, self._progress.step, self._group.is_main)
        if self._group.is_main:
            self._folder.begin()
            monitor.show_data(self._sources)
        try:
            self._learn(monitor)
        except KeyboardInterrupt:
            self._check_finite()
            self._save()
            raise
        if not self._group.is_main:
            return {}
        self._learner.average.apply()
        if self._best:
            self._learner.network.load_state_dict(self._best)
        self._learner.floor_variances()
        if self._recipe.calibrate and self._validation:
            self._calibrate()
        scores = self._score(monitor, self._validation + self._test)
        self._write_model(scores)
        height, width = self._sources[0].read(0).labels.shape
        results = {
            "frames": len(self._sources[0]),
            "steps": self._progress.step,
            "seconds": self._progress.seconds,
            **measure_cost(self._learner.network, width, height),
            "scores": scores,
        }
        self._folder.finish(results)
        _log.info("finished: %s", self._folder.path)
        return results

    def _learn(self, monitor: Monitor) -> None:
        progress, plan = self._progress, self._plan
        started, losses = time.monotonic() - progress.seconds, []
        hidden = None if self._group.is_main else True
        with tqdm(total=plan.steps, initial=progress.step, unit="step", disable=hidden) as bar:
            for batch in self._batches():
                rate = plan.rate(progress)
                with uninterrupted():
                    losses.append(self._learner.step(batch, rate))
                    progress.step += 1
                progress.seconds = self._group.broadcast(time.monotonic() - started)
                ended = plan.share_done(progress) >= 1
                saving = ended or progress.step % self._recipe.checkpoint_every == 0
                validating = progress.step % plan.validate_every == 0
                if saving or validating or progress.step % _REPORT_EVERY == 0:
                    self._check_finite(loss := float(torch.stack(losses).mean()))
                    monitor.scalars(progress.step, {"train/loss": loss, "train/rate": rate})
                    bar.set_postfix(loss=loss, refresh=False)
                    losses.clear()
                if validating:
                    if self._recipe.schedule.name == "plateau":
                        self._follow_validation_loss(monitor)
                    elif self._group.is_main and not ended:
                        with self._learner.average.applied():
                            self._score(monitor, self._validation)
                if saving:
                    self._save()
                bar.update()

    def _batches(self) -> Iterator[Batch]:
        group, workers = self._group, self._recipe.workers
        on_gpu = group.device.type == "cuda"
        batches = Batches(
            self._sources,
            self._recipe,
            group.rank,
            group.size,
            on_gpu,
            self._learner.target_builders,
        )
        if workers is None:
            workers = min(4, len(os.sched_getaffinity(0)) // group.size) * on_gpu
        ahead = (
            dataclasses.replace(self._progress, step=step)
            for step in itertools.count(self._progress.step)
        )
        loader = batches.load(((t.step, self._plan.is_final_phase(t)) for t in ahead), workers)
        return itertools.takewhile(lambda _: self._plan.share_done(self._progress) < 1, loader)

    def _check_finite(self, loss: float = 0) -> None:
        if not (math.isfinite(loss) and self._learner.is_finite()):
            raise PdfnetError(
                f"the run has diverged by step {self._progress.step}; lower optimizer.rate, "
                "and choose another output"
            )

    def _follow_validation_loss(self, monitor: Monitor) -> None:
        """When the loss stops falling, go back to the best weights at half the rate."""
        progress, network = self._progress, self._learner.network
        loss = self._group.broadcast(self._learner.mean_loss(self._validation[0]))
        monitor.scalars(progress.step, {"validation/loss": loss})
        progress.stale_validations += 1
        if loss < progress.best_loss:
            progress.best_loss, progress.stale_validations = loss, 0
            self._best = copy.deepcopy(network.state_dict())
        elif self._best and progress.stale_validations > self._recipe.schedule.patience:
            progress.halvings, progress.stale_validations = progress.halvings + 1, 0
            network.load_state_dict(self._best)

    def _score(self, monitor: Monitor, datasets: list[Dataset]) -> dict[str, Any]:
        results, predict, names = {}, self._learner.predictor(), self._learner.classes.names
        for dataset in datasets:
            scores = score(predict, names, dataset)
            monitor.show_scores(self._progress.step, dataset, scores, self._learner)
            results[dataset.name] = dataclasses.asdict(scores)
            if frames := self._boxed[dataset.name]:
                boxes = box_scores(match_boxes(predict, names, frames))
                monitor.show_box_scores(self._progress.step, dataset.name, boxes)
                results[dataset.name]["boxes"] = boxes
        return results

    def _calibrate(self) -> None:
        learner = self._learner
        learner.scale_logits(
            fit_logit_scale(learner.logits, learner.classes.names, self._validation)
        )
        frames = [frame for dataset in self._validation for frame in self._boxed[dataset.name]]
        if learner.box_head and frames:
            learner.box_head = calibrate_boxes(learner.predictor(), learner.box_head, frames)

    def _save(self) -> None:
        if not self._group.is_main:
            return
        run_state = {"progress": dataclasses.asdict(self._progress), "best": self._best}
        self._folder.save(self._learner.state() | run_state)
        with self._learner.average.applied():
            self._write_model({})

    def _write_model(self, scores: dict[str, Any]) -> None:
        about = describe(self._learner.inherited, self._sources, self._progress.step, scores)
        if model := self._learner.model(about):
            write_model(model, self._folder.model)
