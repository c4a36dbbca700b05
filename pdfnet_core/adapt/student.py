"""Training the adapted model: its starting weights, its recipe and its model card."""

import dataclasses
import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from pdfnet_core.adapt.job import Job
from pdfnet_core.adapt.judging import evenly_spaced
from pdfnet_core.adapt.material import LABELLED, TAUGHT
from pdfnet_core.adapt.site import LEARNT_FRAMES, RARE, RARITY, Site
from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import VOID, class_mapping
from pdfnet_core.images import list_images, read_rgb
from pdfnet_core.model_file import Model, read_model, write_model
from pdfnet_core.models.devices import torch_device
from pdfnet_core.models.pdfnet import PDFNet
from pdfnet_core.training.inheritance import inherit
from pdfnet_core.training.loop import train
from pdfnet_core.training.merging import FRAMES, merged_model, needs_merging
from pdfnet_core.training.recipe import Recipe, parse_recipe
from pdfnet_core.training.run_folder import RunFolder

_log = logging.getLogger(__name__)
_ARCHITECTURE = "pdfnet3-2s"
_INHERITED = "inherited.safetensors"
_BATCH, _MOST_LOADERS = 8, 4
# Beyond this a model only learns its frames by heart.
_STEPS_A_FRAME, _LEAST_STEPS = 250, 1500
_LEAST_MINUTES = 0.02
_VARIED_FRAMES = 50
# The labels and the boxes share the network, and at the usual weight the boxes of signs fade.
_BOX_WEIGHT = 4
_AUGMENT = {
    "crop": [192, 160],
    "final_crop": [384, 288],
    "final_share": 0.06,
    "paste": 0.1,
    "stretch": 1.1,
    "roll": 3,
    "rare": RARE,
}
# A trained model relies on what lies around a thing, and would unlearn that in small crops.
_LARGER_CROPS = {"crop": [320, 240], "final_crop": [480, 352], "final_share": 0.1}


def train_student(job: Job, site: Site, start: Model | None, reserve: float) -> Model:
    """Train for the job's remaining time, less `reserve` seconds, and return the model."""
    if start:
        inherited_model(job, site, start)  # Before the minutes that are left are counted.
    if "budget" not in job.state:
        job.save(minutes=(job.left - reserve) / 60, budget=job.seconds)
    if job.round > 1 and not job.state.get("carried_over"):
        _carry_over(job, _recipe(job, site, start))
    recipe = _recipe(job, site, start)
    if not (run := RunFolder(recipe)).results.exists():
        _log.info("training for up to %.1f minutes", recipe.minutes)
        train(recipe)
    model = read_model(run.model)
    return dataclasses.replace(model, classes=site.classes, about=_card(job, site, start, model))


def _carry_over(job: Job, recipe: Recipe) -> None:
    """Begin this round's run with the last round's weights and optimisers, and a new clock."""
    if (checkpoint := job.work / f"run-{job.round - 1}/checkpoint.pt").exists():
        state = torch.load(checkpoint, "cpu", weights_only=True)
        del state["recipe"]
        state["progress"]["seconds"] = 0.0
        RunFolder(recipe).save(state)
        job.state["steps_done"] = state["progress"]["step"]
    job.save(carried_over=True)


def inherited_model(job: Job, site: Site, start: Model) -> Model:
    """Return the starting model in the site's classes, as it is before the first step."""
    if not (path := job.work / _INHERITED).exists():
        names = site.classes.names
        owners = class_mapping(start.classes.names, names, site.broader)
        if needs_merging(owners, len(names)):
            model = merged_model(start, site.classes, owners, _to_merge_on(job, site))
        else:
            torch.manual_seed(0)
            network = PDFNet(start.architecture, len(names), start.box_planes)
            inherit(network, start, names, site.broader)
            model = dataclasses.replace(start, classes=site.classes, tensors=network.tensors())
        write_model(model, path)
    return read_model(path)


def _to_merge_on(job: Job, site: Site) -> Iterator[tuple[Pixels, Pixels]]:
    yield from site.examples(FRAMES)
    others = list_images(job.work / "frames")
    for index in evenly_spaced(len(others), FRAMES):
        rgb = read_rgb(others[index])
        yield rgb, np.full(rgb.shape[:2], VOID, np.uint8)


def _recipe(job: Job, site: Site, start: Model | None) -> Recipe:
    taught, frames = job.state["taught"], len(site.learnt)
    labelled_per_batch = (
        _BATCH
        if not taught
        else max(2, min(_BATCH - 1, round(_BATCH * 3 * frames / (3 * frames + taught))))
    )
    sources = [
        {
            "dataset": "folder",
            "root": str(job.work / LABELLED),
            "split": "all",
            "per_batch": labelled_per_batch,
            "rarity": RARITY,
        }
    ]
    if taught:
        sources.append(
            sources[0]
            | {
                "root": str(job.work / TAUGHT),
                "split": "train",
                "per_batch": _BATCH - labelled_per_batch,
            }
        )
    steps = max(_LEAST_STEPS, _STEPS_A_FRAME * (frames + taught))
    # A stopped job may be given other minutes.
    minutes = job.state["minutes"] + (job.seconds - job.state["budget"]) / 60
    on_gpu, threads = torch_device(job.request.device).type == "cuda", torch.get_num_threads()
    keys: dict[str, Any] = {
        "output": str(job.work / f"run-{job.round}"),
        "train": sources,
        "steps": job.state.get("steps_done", 0) + steps,
        "minutes": max(minutes, _LEAST_MINUTES),
        "workers": min(_MOST_LOADERS, threads - 1) if on_gpu else 0,
        "device": job.request.device,
        "average": 300,
        "augment": _AUGMENT,
        "loss": {"iou": 1, "balance": 1.3},
        "schedule": {"warmup": 30, "decay_share": 0.8},
    }
    if not start:
        return parse_recipe(keys | {"architecture": _ARCHITECTURE, "optimizer": {"rate": 0.01}})
    if site.only_adds_to(start.classes):
        keys |= {"start_from": job.request.model, "learn": "new_classes"}
        return parse_recipe(keys | {"optimizer": {"name": "adamw", "rate": 0.01}})
    keys |= {"start_from": str(job.work / _INHERITED), "augment": _AUGMENT | _LARGER_CROPS}
    if inherited_model(job, site, start).boxes:
        keys["loss"]["boxes"] = _BOX_WEIGHT
    optimizer = {"rate": 0.003, "weight_decay": 0, "norm_decay": 0}
    if frames + taught < _VARIED_FRAMES:
        # A few frames show little of what the model knows, and small things only from afar.
        keys |= {"freeze_norms": True, "augment": keys["augment"] | {"scale": [0.7, 3]}}
        optimizer["rate"] = 0.0015 if site.has_new_classes(start.classes) else 0.0005
    return parse_recipe(keys | {"optimizer": optimizer})


def _card(job: Job, site: Site, start: Model | None, trained: Model) -> dict[str, Any]:
    inherited = start.about if start else {}
    teacher = job.state.get("teacher", {})
    request = job.request
    data = [f"{request.labelled.resolve().name} ({len(site.learnt)} labelled frames)"]
    if job.state["taught"]:
        names = ", ".join(path.resolve().name for path in request.unlabelled or [request.labelled])
        data.append(f"{names} ({job.state['taught']} model-labelled frames)")
    added = {"training_data": data, "terms": (site.learnt.terms or "").splitlines()}
    return {
        key: list(dict.fromkeys([*inherited.get(key, []), *teacher.get(key, []), *lines]))
        for key, lines in added.items()
    } | {"steps": trained.about["steps"], LEARNT_FRAMES: job.state.get(LEARNT_FRAMES, [])}
