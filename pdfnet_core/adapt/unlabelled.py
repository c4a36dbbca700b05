"""Taking a few hundred frames, evenly, from recordings of any length."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from pdfnet_core.adapt.job import Job
from pdfnet_core.adapt.site import working_size
from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.datasets import Dataset
from pdfnet_core.errors import PdfnetError
from pdfnet_core.images import list_images, write_image
from pdfnet_core.recordings.recording import RecordedFrame, Recording
from pdfnet_core.tracking.likeness import thumbnail

_log = logging.getLogger(__name__)
_READING_SHARE = 0.1
_MIN_CORRELATION = 0.9
_GOLDEN = (5**0.5 - 1) / 2


class NearDuplicates:
    """`rgb in duplicates` says whether a frame looks the same as one of the data set's."""

    def __init__(self, dataset: Dataset | None) -> None:
        self._patterns = (
            [_pattern(dataset.read(i)[0]) for i in range(len(dataset))] if dataset else []
        )

    def __contains__(self, rgb: Pixels) -> bool:
        return bool(
            self._patterns and np.max(np.array(self._patterns) @ _pattern(rgb)) > _MIN_CORRELATION
        )


def take_frames(
    job: Job, sources: Sequence[Recording], count: int, held_back: Dataset | None
) -> list[Path]:
    """Save up to about `count` frames, and return their paths.

    Any prefix of the list is spread over all the recordings. Near-duplicates of held-back frames
    are left out, or the model would be validated on what it has learnt.
    """
    folder = job.work / "frames"
    if "frames" not in job.state:
        folder.mkdir(exist_ok=True)
        kept_out = NearDuplicates(held_back)
        for number, source in enumerate(sources):
            seconds = _READING_SHARE * job.seconds / len(sources)
            _take(
                job, number, source, -(-count // len(sources)), kept_out, time.monotonic() + seconds
            )
        job.save(frames=True)
    paths = list_images(folder)
    return [paths[index] for index in np.argsort(np.arange(len(paths)) * _GOLDEN % 1)]


def _take(
    job: Job, number: int, source: Recording, count: int, kept_out: NearDuplicates, until: float
) -> None:
    name, step = job.request.unlabelled[number], max(1, (source.frame_count or 10 * count) / count)
    frames = (item for item in source.items() if isinstance(item, RecordedFrame))
    due, taken = 0.0, 0
    try:
        for index, frame in enumerate(
            tqdm(frames, name.name, source.frame_count, leave=False, disable=None)
        ):
            if time.monotonic() > until or taken == count:
                if taken < count:
                    job.note(f"There was time to read only the first {index} frames of {name}.")
                break
            if index >= due:
                due, taken = due + step, taken + 1
                _save(job, frame, f"{number}-{frame.name}"[:200], kept_out)
    except PdfnetError as error:
        job.note(f"Only a part of {name} was read: {error}")


def _save(job: Job, frame: RecordedFrame, name: str, kept_out: NearDuplicates) -> None:
    try:
        rgb = working_size(frame.read())
    except PdfnetError as error:
        _log.warning("skipped: %s", error)
        return
    if rgb in kept_out:
        job.note("Unlabelled frames that look the same as one that is held back were left out.")
    else:
        write_image(job.work / "frames" / f"{name}.jpg", rgb)


def _pattern(rgb: Pixels) -> Array:
    pattern = thumbnail(rgb).ravel()
    return np.asarray(pattern / (np.linalg.norm(pattern) + 1e-6))
