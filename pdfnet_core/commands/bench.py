"""`pdfnet bench`."""

import itertools
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from pdfnet_core.arrays import Pixels
from pdfnet_core.commands import segmenter_from
from pdfnet_core.commands.one_recording import open_recording, segment_recording
from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry import Geometry
from pdfnet_core.recordings.recording import RecordedFrame, Recording
from pdfnet_core.segmenter import Segmenter
from pdfnet_core.stopwatch import take_times

_WARM_UP_FRAMES, _NOISE_FRAMES, _RECORDED_FRAMES, _RUN = 3, 50, 300, 30
_SIZE = 1242, 375


def bench(options: Namespace) -> None:
    if options.input and options.size:
        raise PdfnetError("a recording is timed at its own size; drop --size, or use --max-pixels")
    (_time_stages if options.input else _time_network)(options)


def _time_network(options: Namespace) -> None:
    segmenter, (width, height) = segmenter_from(options), options.size or _SIZE
    frame = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    frames = itertools.repeat(frame, _WARM_UP_FRAMES + (options.frames or _NOISE_FRAMES))
    times = _network_times(segmenter, frames)[_WARM_UP_FRAMES:]
    best, median, slow = np.percentile(times, [0, 50, 95])
    print(
        f"{width}x{height} on {segmenter.engine}: median {median:.1f} ms ({1000 / median:.1f} Hz), "
        f"best {best:.1f} ms, 95th percentile {slow:.1f} ms"
    )


def _time_stages(options: Namespace) -> None:
    """Do what `pdfnet segment` does, into a folder that is then removed."""
    recording = _beginning(open_recording(options), options.frames or _RECORDED_FRAMES)
    with tempfile.TemporaryDirectory(prefix="pdfnet_bench_") as folder:
        options.out, options.overwrite = Path(folder), False
        take_times()
        started, used = time.perf_counter(), time.process_time()
        frames = segment_recording(options, recording)
        whole, used = time.perf_counter() - started, time.process_time() - used
    stages = take_times()
    stages["the rest"] = used - sum(stages.values())
    print(f"{'Processor time a frame':28}{'ms':>7}{'share':>7}")
    for stage, seconds in (*stages.items(), ("all", used)):
        print(f"{stage:28}{1000 * seconds / frames:7.1f}{seconds / used:7.0%}")
    segmenter = segmenter_from(options)
    alone, each = np.mean(_network_times(segmenter, _pictures(recording))), 1000 * whole / frames
    print(
        f"By the clock, each of {frames} frames took {each:.1f} ms ({1000 / each:.1f} Hz). That is "
        f"{each / alone:.2f} times the {alone:.1f} ms of the network alone, on {segmenter.engine}."
    )


def _network_times(segmenter: Segmenter, frames: Iterable[Pixels]) -> list[float]:
    """Return each frame's milliseconds."""
    times = []
    for frame in frames:
        started = time.perf_counter()
        segmenter(frame)
        times.append(1000 * (time.perf_counter() - started))
    return times


def _beginning(recording: Recording, frames: int) -> Recording:
    def items() -> Iterator[RecordedFrame | Geometry]:
        numbers = itertools.count()
        return itertools.takewhile(
            lambda item: not isinstance(item, RecordedFrame) or next(numbers) < frames,
            recording.items(),
        )

    return replace(recording, items=items, frame_count=min(recording.frame_count or frames, frames))


def _pictures(recording: Recording) -> Iterator[Pixels]:
    """Yield the frames in runs, since a video's decoder works on in threads after each read."""
    frames = (item for item in recording.items() if isinstance(item, RecordedFrame))
    while run := list(itertools.islice(frames, _RUN)):
        for frame in run:
            with suppress(PdfnetError):
                yield frame.read()
