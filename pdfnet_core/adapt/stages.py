"""The whole job, a stage a line."""

import dataclasses
import logging
import os
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import cv2
import torch

from pdfnet_core.adapt.choosing import SHARES, choose
from pdfnet_core.adapt.covers import (
    count_overlaps,
    describe_covers,
    describe_lookalikes,
    find_covers,
)
from pdfnet_core.adapt.job import ADAPTED, MODEL, NEXT, REPORT, Job, Request
from pdfnet_core.adapt.judging import MOST_JUDGED, calibrated, evenly_spaced, judge
from pdfnet_core.adapt.material import LABELLED, TAUGHT, prepare
from pdfnet_core.adapt.report import Report, Row
from pdfnet_core.adapt.site import Site, open_site
from pdfnet_core.adapt.student import train_student
from pdfnet_core.adapt.unlabelled import NearDuplicates
from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import LabelSet
from pdfnet_core.datasets import open_dataset
from pdfnet_core.drawing.overlay import overlay
from pdfnet_core.engines import MAX_THREADS
from pdfnet_core.files import exclusive, write_atomically
from pdfnet_core.images import list_images, read_rgb
from pdfnet_core.model_file import Model, read_model, write_model
from pdfnet_core.outputs.drafts import Drafts
from pdfnet_core.outputs.frame_choice import FrameSelector
from pdfnet_core.recordings.inputs import open_input
from pdfnet_core.segmenter import Segmenter
from pdfnet_core.settings import read_yaml

_log = logging.getLogger(__name__)
_SURVEYED, _SHOWN, _TO_LABEL, _CANDIDATES = 60, 4, 6, 60
# What a frame costs after training, and before its first step, in times of one inference.
_CALIBRATING_COST, _FINISHING_COST, _SURVEYING_COST = 150, 1.5, 0.5


def adapt(request: Request, started: float) -> None:
    """Run or resume a job. `started` is the `time.monotonic()` at which the command began."""
    request = _within_threads(request)
    start = read_model(request.model) if request.model else None
    sources = [open_input(path, request.topic) for path in request.unlabelled]
    site = open_site(request, start)
    options = site.is_partial, len(site.learnt), site.classes, len(sources), start and start.about
    covers = repr(sorted(site.learnt.broader.items())) if request.covers else ""
    with exclusive(request.out):
        job = Job(request, started, site.fingerprint + f"{options!r}{covers}".encode())
        if job.state.get("done"):
            _log.info("its %.3g minutes are done; give more --minutes to go on", job.minutes_done)
            for note in job.state["notes"]:
                _log.warning("%s", note)
            return
        try:
            site = _with_covers(job, site, start) if start else site
            prepare(job, site, start, sources)
            trained = train_student(job, site, start, _reserve(job, site))
            _finish(job, site, start, choose(job, site, start, trained))
        finally:
            job.save()
        job.save(done=True, minutes_done=request.minutes)
        for name in ("features", "frames", LABELLED):
            shutil.rmtree(job.work / name, ignore_errors=True)


def _within_threads(request: Request) -> Request:
    """Give torch and OpenCV the same number of threads. torch's default is OMP_NUM_THREADS."""
    threads = request.threads or min(torch.get_num_threads(), len(os.sched_getaffinity(0)))
    torch.set_num_threads(threads)
    cv2.setNumThreads(threads)
    return dataclasses.replace(request, threads=min(threads, MAX_THREADS))


def _with_covers(job: Job, site: Site, start: Model) -> Site:
    """Return the site with the model classes that each of its own classes includes.

    With partial labels the model keeps its classes, so these are only reported.
    """
    if "covers" not in job.state:
        segmenter, known = job.segmenter(start), start.classes.names
        overlaps = count_overlaps(site.examples(_SURVEYED), lambda rgb: segmenter(rgb).labels)
        settled = (
            list(map(str, read_yaml(job.request.covers.expanduser()))) if job.request.covers else []
        )
        covers = {**find_covers(overlaps, site.learnt, known, settled), **site.learnt.broader}
        describe = describe_lookalikes if site.is_partial else describe_covers
        job.save(covers=covers, said=describe(overlaps, site.covering(covers).learnt, known))
    for line in job.state["said"]:
        job.note(line)
    return site if site.is_partial else site.covering(job.state["covers"])


def _reserve(job: Job, site: Site) -> float:
    """Estimate the seconds that are needed outside the training steps, the report included."""
    segmenter, rgb = job.segmenter(read_model(job.request.model or "default")), site.read(0)[0]
    _log.info("engine %s", segmenter.engine)
    segmenter(rgb)
    started = time.monotonic()
    segmenter(rgb)
    compared = (
        len(site.held_back) if site.held_back else len(site.learnt) + job.state.get("set_aside", 0)
    )
    judged = (
        2 * min(len(site.held_back or ()), MOST_JUDGED)
        + (len(SHARES) + 1) * min(compared, MOST_JUDGED)
        + 2 * _SHOWN
        + _CANDIDATES * bool(job.request.unlabelled)
    )
    learnt = len(site.learnt) + job.state["taught"]
    cost = _CALIBRATING_COST + _FINISHING_COST * judged + _SURVEYING_COST * learnt
    return float((time.monotonic() - started) * cost + 0.02 * job.seconds + 4)


def _finish(job: Job, site: Site, start: Model | None, chosen: Model | None) -> None:
    """Write the model and the report. If `chosen` is None, the model written is `start`."""
    model = _calibrated(job, site, start, chosen) if chosen else read_model(job.work / ADAPTED)
    old, new = job.segmenter(start) if start else None, job.segmenter(model)
    judgement = judge(site, site.held_back, old, new) if site.held_back else None
    if judgement and judgement.after:
        scores = {"miou": fmean(judgement.after.values()), "class_iou": judgement.after}
        about = model.about | {"scores": {f"{judgement.frames} held-back frames": scores}}
        model = dataclasses.replace(model, about=about)
    write_model(start if start and not chosen else model, path := job.request.out / MODEL)
    frames = list_images(job.work / "frames")
    rows, to_label = _comparisons(site, frames, old, new), _to_label(job, site, model, frames, new)
    report = Report(
        model, path, judgement, rows, to_label, site.rare, job.state["notes"], bool(chosen)
    )
    write_atomically(job.request.out / REPORT, report.html().encode(errors="replace"))


def _calibrated(job: Job, site: Site, start: Model | None, model: Model) -> Model:
    if site.held_back and not site.is_partial:
        return calibrated(model, site.held_back)
    if start and site.only_adds_to(start.classes):
        return model
    job.note("No frames were held back to calibrate on, so the confidence may be too high.")
    # Frames that were learnt from can only show that it is too high.
    folder = job.work / (TAUGHT if job.state["taught"] else LABELLED)
    return calibrated(model, open_dataset("folder", folder, "all"), most=1)


def _comparisons(
    site: Site, frames: Sequence[Path], old: Segmenter | None, new: Segmenter
) -> list[Row]:
    if site.held_back or not frames:
        dataset = site.held_back or site.learnt
        kind = "held back" if site.held_back else "learnt from"
        shown = [
            (f"your labels of {dataset.pairs[i][0].name}, {kind}", *dataset.read(i))
            for i in evenly_spaced(len(dataset), _SHOWN)
        ]
        firsts = [(name, rgb, overlay(rgb, truth, dataset.classes)) for name, rgb, truth in shown]
    else:
        firsts = [
            (f"{frames[i].stem}, unlabelled", rgb := read_rgb(frames[i]), rgb)
            for i in evenly_spaced(len(frames), _SHOWN)
        ]

    def labelled(rgb: Pixels, model: Segmenter) -> Pixels:
        return overlay(rgb, model(rgb).labels, LabelSet(model.classes, model.palette))

    models = [(title, model) for title, model in (("before", old), ("after", new)) if model]
    return [
        [(name, first), *((title, labelled(rgb, model)) for title, model in models)]
        for name, rgb, first in firsts
    ]


def _to_label(job: Job, site: Site, model: Model, frames: Sequence[Path], new: Segmenter) -> Row:
    if job.round > 1 and (job.request.out / NEXT).exists():
        return []  # Its masks may have been corrected since.
    choice = FrameSelector[Path](_TO_LABEL)
    drafts = Drafts(job.request.out / NEXT, model.classes.distinct())
    row = []
    labelled = NearDuplicates(site.learnt if frames else None)
    for path in (frames[index] for index in evenly_spaced(len(frames), _CANDIDATES)):
        if (rgb := read_rgb(path)) not in labelled:
            found = new(rgb)
            choice.offer(path, rgb, found.labels, found.confidence)
    for path in choice.chosen():
        labels = new(rgb := read_rgb(path)).labels
        drafts.write(path.stem, rgb, labels)
        row.append((path.stem, overlay(rgb, labels, model.classes)))
    return row
