"""The data folders that the new model learns from: the labelled frames, and the taught ones."""

import logging
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import VOID
from pdfnet_core.datasets import Dataset, open_dataset
from pdfnet_core.datasets.dataset import resize_labels
from pdfnet_core.datasets.masks import read_mask
from pdfnet_core.errors import PdfnetError, missing_package
from pdfnet_core.media.data_folder import CLASSES, MASKS, read_classes, write_classes, write_frame
from pdfnet_core.media.images import list_images, read_rgb
from pdfnet_core.media.source import Recording
from pdfnet_core.model_file import Model
from pdfnet_core.segmenter import Segmenter
from pdfnet_core.teaching.adapting.job import Job
from pdfnet_core.teaching.adapting.site import Site
from pdfnet_core.teaching.adapting.site_teacher import SiteTeacher
from pdfnet_core.teaching.adapting.unlabelled import take_frames
from pdfnet_core.teaching.labelling import write_labelled_folder
from pdfnet_core.teaching.lessons import Example

LABELLED, TAUGHT = "labelled", "model-labelled"
_log = logging.getLogger(__name__)
_FRAMES_WITHOUT_TEACHER = 200
Guess = Callable[[Pixels], Pixels]


def prepare(job: Job, site: Site, start: Model | None, sources: Sequence[Recording]) -> None:
    """Fill the two folders, and note what the teacher adds to the model's card."""
    if "taught" in job.state:
        return
    teaching = _teacher(job, site, start, sources)
    old = _old_guess(job, site, start, teaching)
    labelled = _write_labelled(job, site, old)
    count = teaching.frames_to_label if teaching else _FRAMES_WITHOUT_TEACHER
    frames, about = take_frames(job, sources, count, site.held_back), {}
    if teaching:
        _log.info("fitting a teacher to %d frames", len(labelled))
        teacher, bits = teaching.fit(labelled), teaching.bits
        job.save()
        evidence = (
            partial(_held_to_old, site, teaching, old)
            if old
            else lambda _, shape: bits.blank(shape)
        )
        examples = [Example(p.stem, partial(read_rgb, p), partial(evidence, p)) for p in frames]
        if site.is_partial and not old:
            examples = teaching.examples(labelled) + examples
        _log.info("labelling up to %d frames", len(examples))
        until, about = time.monotonic() + teaching.labelling_seconds, teacher.about
        write_labelled_folder(
            job.work / TAUGHT, examples, teacher, teaching.cache, [], 1 << 30, until
        )
    masks = list_images(folder) if (folder := job.work / TAUGHT / MASKS).is_dir() else []
    if masks and not any(_has_labels(mask) for mask in masks):
        job.note("The teacher was sure of no pixel, so no unlabelled frame was used.")
        masks = []
    job.save(taught=len(masks), teacher=about)


def _has_labels(mask: Path) -> bool:
    return bool(np.any(read_mask(mask)[0] != VOID))


def _teacher(
    job: Job, site: Site, start: Model | None, sources: Sequence[Recording]
) -> SiteTeacher | None:
    if not sources and (start or not site.is_partial):
        job.note(
            "No teacher was used, for lack of frames to label. --unlabelled gives a better model."
        )
        return None
    try:
        return SiteTeacher(job, site, start)
    except (ModuleNotFoundError, PdfnetError) as error:
        cause = missing_package(error) if isinstance(error, ModuleNotFoundError) else error
        job.note(f"No teacher was used, and so no unlabelled frame: {cause}")
        return None


def _old_guess(
    job: Job, site: Site, start: Model | None, teaching: SiteTeacher | None
) -> Guess | None:
    """Return what fills in the unpainted pixels. Its labels are the new model's first ones."""
    if not (start and site.is_partial):
        return None
    if (
        teaching
        and (shipped := teaching.shipped)
        and shipped.classes.names == start.classes.names
        and teaching.can_encode(len(site.learnt))
    ):
        return teaching.guesser(shipped)
    segmenter = Segmenter(str(job.request.model), device=job.request.device)
    return lambda rgb: segmenter(rgb).labels


def _write_labelled(job: Job, site: Site, old: Guess | None) -> Dataset:
    folder, classes = job.work / LABELLED, site.classes.distinct()
    if not job.state.get("labelled"):
        write_classes(folder, classes)
        if read_classes(folder) != classes:
            raise PdfnetError(f"a class's name would be misread in {folder / CLASSES}; rename it")
        for index in tqdm(range(len(site.learnt)), "labelled frames", leave=False, disable=None):
            rgb, labels = site.read(index)
            write_frame(
                folder,
                f"labelled-{index}",
                rgb,
                site.fill(labels, old(rgb)) if old else labels,
                classes,
            )
        job.save(labelled=True)
    return open_dataset("folder", folder, "all")


def _held_to_old(
    site: Site, teaching: SiteTeacher, old: Guess, path: Path, shape: Sequence[int]
) -> Array:
    """The site's teacher decides on the painted classes, and the old guess among the others."""
    bits, names = teaching.bits, site.classes.names
    painted = bits.of(
        name
        for name, own in zip(names, site.learnt.merging(names), strict=True)
        if own != VOID and site.painted[own]
    )
    guessed = np.left_shift(1, resize_labels(old(read_rgb(path)), shape), dtype=np.int32)
    return np.where(guessed & painted, bits.anything, guessed | painted).astype(np.int32)
