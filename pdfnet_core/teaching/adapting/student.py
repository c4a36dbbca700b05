"""The recipe of the new model, and its card."""

import dataclasses
import logging
from typing import Any

from pdfnet_core.model_file import Model, read_model
from pdfnet_core.teaching.adapting.job import Job
from pdfnet_core.teaching.adapting.material import LABELLED, TAUGHT
from pdfnet_core.teaching.adapting.site import Site
from pdfnet_core.training.loop import train
from pdfnet_core.training.recipe import Recipe, parse_recipe
from pdfnet_core.training.run_folder import RunFolder

_log = logging.getLogger(__name__)
_ARCHITECTURE = "pdfnet3-2s"
_BATCH = 8
# Beyond this a model only learns its frames by heart.
_STEPS_A_FRAME, _LEAST_STEPS = 250, 1500
_LEAST_MINUTES = 0.02
_AUGMENT = {
    "crop": [192, 160],
    "final_crop": [384, 288],
    "final_share": 0.06,
    "paste": 0.1,
    "stretch": 1.1,
    "roll": 3,
}
# A trained model relies on what lies around a thing, and would unlearn that in small crops.
_LARGER_CROPS = {"crop": [320, 240], "final_crop": [480, 352], "final_share": 0.1}


def train_student(job: Job, site: Site, start: Model | None, reserve: float) -> Model:
    """`reserve` is the seconds that are needed after the last step."""
    if "minutes" not in job.state:
        job.save(minutes=max((job.left - reserve) / 60, _LEAST_MINUTES))
    recipe = _recipe(job, site, start)
    if not (run := RunFolder(recipe)).results.exists():
        _log.info("training for up to %.1f minutes", recipe.minutes)
        train(recipe)
    model = read_model(run.model)
    return dataclasses.replace(model, classes=site.classes, about=_card(job, site, start, model))


def _recipe(job: Job, site: Site, start: Model | None) -> Recipe:
    taught, frames = job.state["taught"], len(site.learnt)
    own = (
        _BATCH
        if not taught
        else max(2, min(_BATCH - 1, round(_BATCH * 3 * frames / (3 * frames + taught))))
    )
    sources = [
        {"dataset": "folder", "root": str(job.work / LABELLED), "split": "all", "per_batch": own}
    ]
    if taught:
        sources.append(sources[0] | {"root": str(job.work / TAUGHT), "per_batch": _BATCH - own})
    keys: dict[str, Any] = {
        "output": str(job.work / "run"),
        "train": sources,
        "steps": max(_LEAST_STEPS, _STEPS_A_FRAME * (frames + taught)),
        "minutes": job.state["minutes"],
        "device": job.request.device,
        "average": 300,
        "augment": _AUGMENT,
        "loss": {"iou": 1, "balance": 1.3},
        "schedule": {"warmup": 30, "decay_share": 0.8},
    }
    if not start:
        return parse_recipe(keys | {"architecture": _ARCHITECTURE, "optimizer": {"rate": 0.01}})
    keys["start_from"] = job.request.model
    if site.only_adds_to(start.classes):
        return parse_recipe(
            keys | {"learn": "new_classes", "optimizer": {"name": "adamw", "rate": 0.01}}
        )
    return parse_recipe(keys | {"augment": _AUGMENT | _LARGER_CROPS, "optimizer": {"rate": 0.003}})


def _card(job: Job, site: Site, start: Model | None, trained: Model) -> dict[str, Any]:
    inherited, teacher, request = start.about if start else {}, job.state["teacher"], job.request
    data = [f"{request.labelled.resolve().name} ({len(site.learnt)} labelled frames)"]
    if job.state["taught"]:
        names = ", ".join(path.resolve().name for path in request.unlabelled or [request.labelled])
        data.append(f"{names} ({job.state['taught']} model-labelled frames)")
    own = {"training_data": data, "terms": (site.learnt.terms or "").splitlines()}
    return {
        key: list(dict.fromkeys([*inherited.get(key, []), *teacher.get(key, []), *lines]))
        for key, lines in own.items()
    } | {"steps": trained.about["steps"]}
