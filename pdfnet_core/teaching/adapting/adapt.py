"""The whole job, a stage a line."""

import dataclasses
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from pdfnet_core.classes import LabelSet
from pdfnet_core.datasets import open_dataset
from pdfnet_core.files import exclusive, write_atomically
from pdfnet_core.media.images import list_images, read_rgb
from pdfnet_core.media.inputs import open_input
from pdfnet_core.model_file import Model, read_model, write_model
from pdfnet_core.outputs.drafts import Drafts
from pdfnet_core.perception.choice import Choice
from pdfnet_core.perception.draw import overlay
from pdfnet_core.segmenter import CPU_MAX_PIXELS, Segmenter
from pdfnet_core.teaching.adapting.job import MODEL, NEXT, REPORT, Job, Request
from pdfnet_core.teaching.adapting.judging import MOST_JUDGED, calibrated, judge, spread
from pdfnet_core.teaching.adapting.material import LABELLED, TAUGHT, prepare
from pdfnet_core.teaching.adapting.report import Report, Row
from pdfnet_core.teaching.adapting.site import Site, open_site
from pdfnet_core.teaching.adapting.student import train_student
from pdfnet_core.teaching.adapting.unlabelled import Twins

_SHOWN, _TO_LABEL, _CANDIDATES = 4, 6, 60
# What a frame costs after training, and before its first step, in times of one inference.
_CALIBRATING_COST, _FINISHING_COST, _SURVEYING_COST = 150, 1.5, 0.5


def adapt(request: Request, started: float) -> None:
    """`started` is the steady time at which the command began."""
    start = read_model(request.model) if request.model else None
    sources = [open_input(path, request.topic) for path in request.unlabelled]
    site = open_site(request, start.classes if start else None)
    options = site.is_partial, len(site.learnt), site.classes, len(sources), start and start.about
    with exclusive(request.out):
        job = Job(request, started, site.fingerprint + repr(options).encode())
        if job.state.get("done"):
            return
        try:
            prepare(job, site, start, sources)
            model = train_student(job, site, start, _reserve(job, site))
            _finish(job, site, model)
        finally:
            job.save()
        job.save(done=True)
        for name in ("features", "frames", LABELLED):
            shutil.rmtree(job.work / name, ignore_errors=True)


def _reserve(job: Job, site: Site) -> float:
    """Return the seconds that training takes beside its steps, and those that the report takes."""
    segmenter, rgb = Segmenter(job.request.model or "default", device="cpu"), site.read(0)[0]
    segmenter(rgb)
    started = time.monotonic()
    segmenter(rgb)
    judged = (
        2 * min(len(site.held_back or ()), MOST_JUDGED)
        + 2 * _SHOWN
        + _CANDIDATES * bool(job.request.unlabelled)
    )
    learnt = len(site.learnt) + job.state["taught"]
    cost = _CALIBRATING_COST + _FINISHING_COST * judged + _SURVEYING_COST * learnt
    return float((time.monotonic() - started) * cost + 0.02 * job.seconds + 4)


def _finish(job: Job, site: Site, model: Model) -> None:
    request, path = job.request, job.request.out / MODEL
    if site.held_back and not site.is_partial:
        model = calibrated(model, site.held_back)
    elif not (request.model and site.only_adds_to(read_model(request.model).classes)):
        model = calibrated(
            model,
            open_dataset("folder", job.work / (TAUGHT if job.state["taught"] else LABELLED), "all"),
        )
        job.note(
            "The confidence was calibrated on frames learnt from, so it is too high elsewhere."
        )
    write_model(model, path)
    new = Segmenter(path, device=request.device, max_pixels=CPU_MAX_PIXELS)
    old = (
        Segmenter(request.model, device=request.device, max_pixels=CPU_MAX_PIXELS)
        if request.model
        else None
    )
    judgement = judge(site, site.held_back, old, new) if site.held_back else None
    if judgement and judgement.after:
        scores = {"miou": fmean(judgement.after.values()), "class_iou": judgement.after}
        about = model.about | {"scores": {f"{judgement.frames} held-back frames": scores}}
        write_model(dataclasses.replace(model, about=about), path)
    frames = list_images(job.work / "frames")
    rows, to_label = _comparisons(site, frames, old, new), _to_label(job, site, model, frames, new)
    report = Report(model, path, judgement, rows, to_label, site.rare, job.state["notes"])
    write_atomically(request.out / REPORT, report.html().encode(errors="replace"))


def _comparisons(
    site: Site, frames: Sequence[Path], old: Segmenter | None, new: Segmenter
) -> list[Row]:
    if site.held_back or not frames:
        dataset = site.held_back or site.learnt
        kind = "held back" if site.held_back else "learnt from"
        shown = [
            (f"your labels of {dataset.pairs[i][0].name}, {kind}", *dataset.read(i))
            for i in spread(len(dataset), _SHOWN)
        ]
        firsts = [(name, rgb, overlay(rgb, truth, dataset.classes)) for name, rgb, truth in shown]
    else:
        firsts = [
            (f"{frames[i].stem}, unlabelled", rgb := read_rgb(frames[i]), rgb)
            for i in spread(len(frames), _SHOWN)
        ]
    models = [(title, own) for title, own in (("before", old), ("after", new)) if own]
    return [
        [
            (name, first),
            *(
                (title, overlay(rgb, own(rgb).labels, LabelSet(own.classes, own.palette)))
                for title, own in models
            ),
        ]
        for name, rgb, first in firsts
    ]


def _to_label(job: Job, site: Site, model: Model, frames: Sequence[Path], new: Segmenter) -> Row:
    choice, drafts, row = (
        Choice[Path](_TO_LABEL),
        Drafts(job.request.out / NEXT, model.classes.distinct()),
        [],
    )
    labelled = Twins(site.learnt if frames else None)
    for path in (frames[index] for index in spread(len(frames), _CANDIDATES)):
        if (rgb := read_rgb(path)) not in labelled:
            found = new(rgb)
            choice.offer(path, rgb, found.labels, found.confidence)
    for path in choice.chosen():
        labels = new(rgb := read_rgb(path)).labels
        drafts.write(path.stem, rgb, labels)
        row.append((path.stem, overlay(rgb, labels, model.classes)))
    return row
