"""Writing the new model's training data: a folder of labelled frames, and a model-labelled one."""

import logging
import shutil
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from pdfnet_core.adapt.covers import Guess
from pdfnet_core.adapt.job import TEACHER, Job
from pdfnet_core.adapt.rare_classes import RareClassGuard, richest_first
from pdfnet_core.adapt.site import LEARNT_FRAMES, LEAST_JUDGED, Site, frame_digest
from pdfnet_core.adapt.site_teacher import SiteTeacher
from pdfnet_core.adapt.unlabelled import take_frames
from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import VOID
from pdfnet_core.data_folder import CLASSES, IMAGES, MASKS, read_classes, write_classes, write_frame
from pdfnet_core.datasets import Dataset, open_dataset
from pdfnet_core.datasets.dataset import resize_labels
from pdfnet_core.datasets.masks import read_mask
from pdfnet_core.errors import PdfnetError, missing_package
from pdfnet_core.files import write_atomically
from pdfnet_core.images import list_images, read_rgb
from pdfnet_core.model_file import Model
from pdfnet_core.models.devices import one_torch_thread
from pdfnet_core.models.teacher import restore_head
from pdfnet_core.recordings.recording import Recording
from pdfnet_core.segmenter import Segmenter
from pdfnet_core.teacher.labelling import write_labelled_folder
from pdfnet_core.teacher.samples import Example

LABELLED, TAUGHT = "labelled", "model-labelled"
_log = logging.getLogger(__name__)
_FRAMES_WITHOUT_TEACHER = 200
_CHOICE = 2
"""Frames that are taken, for each one that there is time to label."""
_EVERY, _MOST_ASIDE = 10, 12


def prepare(job: Job, site: Site, start: Model | None, sources: Sequence[Recording]) -> None:
    """Fill the two folders, and note what the teacher adds to the model's card."""
    if "taught" in job.state:
        return
    teaching = _teacher(job, site, start, sources)
    if teaching:
        _drop_hasty_teacher(job)
    old = _old_guess(job, site, start, teaching)
    labelled = _write_labelled(job, site, old)
    count = _CHOICE * teaching.frames_to_label if teaching else _FRAMES_WITHOUT_TEACHER
    count += len(_masks(job))
    frames = take_frames(job, sources, max(count, 1), site.held_back)
    if teaching:
        _log.info("fitting a teacher to %d frames", len(labelled))
        teacher = teaching.fit(labelled)
        job.save(teacher=teacher.about)
        examples = _to_teach(job, site, start, teaching, old, frames)
        if site.is_partial and not old:
            examples = teaching.examples(labelled) + examples
        _log.info("labelling up to %d frames", len(examples))
        until = time.monotonic() + teaching.labelling_seconds
        write_labelled_folder(
            job.work / TAUGHT, examples, teacher, teaching.cache, [], 1 << 30, until
        )
    masks = _masks(job)
    names = [mask.stem for mask in masks if _has_labels(mask)]
    if masks and not names:
        job.note("The teacher was sure of no pixel, so no unlabelled frame was used.")
    # With partial labels they are held to the old model's guess, so they cannot judge against it.
    can_judge = bool(start) and not (site.held_back or site.is_partial)
    folder, learnt = job.work / TAUGHT, {*site.digests, *job.state.get(LEARNT_FRAMES, ())}
    digests = {name: frame_digest(read_rgb(folder / IMAGES / f"{name}.jpg")) for name in names}
    # The weights go on from those of earlier rounds, so what any of them learnt cannot judge.
    unlearnt = [name for name in names if digests[name] not in learnt]
    aside = _to_set_aside(unlearnt, len(names)) if can_judge else []
    taught = [name for name in names if name not in aside]
    if names:
        _write_list(folder / "val.txt", aside)
        _write_list(folder / "train.txt", taught)
    job.state[LEARNT_FRAMES] = sorted(learnt | {digests[name] for name in taught})
    job.save(taught=len(taught), set_aside=len(aside))


def _masks(job: Job) -> list[Path]:
    return list_images(folder) if (folder := job.work / TAUGHT / MASKS).is_dir() else []


def _drop_hasty_teacher(job: Job) -> None:
    """Delete the teacher and its labels if this round has the time to make better ones."""
    is_longer = job.round > 1 and job.seconds > 60 * job.state["earlier_minutes"]
    if is_longer and not job.state.get("labelled"):
        shutil.rmtree(job.work / TAUGHT, ignore_errors=True)
        (job.work / TEACHER).unlink(missing_ok=True)


def _to_teach(
    job: Job,
    site: Site,
    start: Model | None,
    teaching: SiteTeacher,
    old: Guess | None,
    frames: Sequence[Path],
) -> list[Example]:
    """Return the frames without a mask, the most useful first, with what is known of them."""
    done = {mask.stem for mask in _masks(job)}
    frames = [path for path in frames if path.stem not in done]
    evidence: Callable[[Path, Sequence[int]], Array] = partial(_unknown, teaching)
    if old:
        evidence = partial(_held_to_old, site, teaching, old)
    elif start:
        merged, segmenter = site.learnt.merging(start.classes.names), _beside_teacher(job, start)

        def quick(rgb: Pixels) -> Pixels:
            return merged[segmenter(rgb).labels]

        frames = richest_first(frames, quick, site.counts.sum(0))
        guess = teaching.guesser(teaching.inherited) if teaching.inherited else quick
        evidence = RareClassGuard(teaching.bits, guess, teaching.overlaps(guess)).evidence
    return [
        Example(path.stem, partial(read_rgb, path), partial(evidence, path))
        for path in frames[: teaching.frames_to_label]
    ]


def _unknown(teaching: SiteTeacher, _: Path, shape: Sequence[int]) -> Array:
    return teaching.bits.blank(shape)


def _beside_teacher(job: Job, start: Model) -> Segmenter:
    """Return a one-thread segmenter, since the teacher gives each thread a frame of its own."""
    with one_torch_thread():
        return job.segmenter(start, threads=1)


def _to_set_aside(unlearnt: list[str], total: int) -> list[str]:
    """Return frames to compare models on: about a tenth of all `total`, evenly from `unlearnt`."""
    step = max(1, max(_EVERY, total // _MOST_ASIDE) * len(unlearnt) // max(total, 1))
    aside = unlearnt[min(step, _EVERY) // 2 :: step]
    return aside if len(aside) >= LEAST_JUDGED else []


def _write_list(path: Path, names: Sequence[str]) -> None:
    write_atomically(path, "".join(f"{name}.jpg\n" for name in names).encode())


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
        and teaching.shipped
        and teaching.shipped.classes.names == start.classes.names
        and teaching.can_encode(len(site.learnt))
    ):
        return teaching.guesser(restore_head(teaching.shipped, teaching.cache.encoder.channels))
    segmenter = _beside_teacher(job, start)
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
    """Return `Evidence` bits that let the teacher choose a painted class, or else the old label."""
    bits, names = teaching.bits, site.classes.names
    painted = bits.of(
        name
        for name, label in zip(names, site.learnt.merging(names), strict=True)
        if label != VOID and site.painted[label]
    )
    guessed = np.left_shift(1, resize_labels(old(read_rgb(path)), shape), dtype=np.int32)
    return np.where(guessed & painted, bits.anything, guessed | painted).astype(np.int32)
