"""Running the pipeline over a whole recording."""

import itertools
import logging
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import NamedTuple

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from pdfnet_core.commands.in_order import in_order
from pdfnet_core.errors import PdfnetError
from pdfnet_core.frame import Frame
from pdfnet_core.geometry import Geometry
from pdfnet_core.outputs.results import DrawnFrame, ResultWriter
from pdfnet_core.pipeline import ImagePipeline, SpatialPipeline
from pdfnet_core.recordings.recording import RecordedFrame, Recording
from pdfnet_core.stopwatch import timed

_log = logging.getLogger(__name__)
_WARNINGS_SHOWN = 5


class _Skipped(NamedTuple):
    cause: str


_Item = Frame | Geometry | _Skipped


class OfflineRun:
    """Feeds a recording through the pipelines. `spatial` is None if it has no geometry.

    Several frames are decoded, labelled and drawn at once, on the segmenter's number of threads.
    `on_progress` gets the share of the frames that is done, if their number is known.
    """

    def __init__(
        self,
        image: ImagePipeline,
        spatial: SpatialPipeline | None,
        writer: ResultWriter,
        on_progress: Callable[[float], None] | None = None,
    ) -> None:
        self._on_progress = on_progress
        self._image, self._spatial, self._writer = image, spatial, writer
        self.unmapped = ""
        """Why the last frame added nothing to the map."""
        self._warnings: Counter[str] = Counter()

    def process(self, recording: Recording, every: int) -> None:
        """Write the results of every `every`-th frame; then raise if some of the input was lost."""
        threads = self._image.segmenter.threads
        self._image.segmenter.work_side_by_side()
        labelled: Generator[_Item, None, None] = in_order(
            self._labelling(recording, every), threads
        )
        drawing = (partial(self._writer.draw, frame) for frame in self._follow(labelled))
        drawn: Generator[DrawnFrame, None, None] = in_order(drawing, threads)
        total = recording.frame_count and -(-recording.frame_count // every)
        try:
            with closing(labelled), closing(drawn), logging_redirect_tqdm():
                for own in tqdm(drawn, total=total, unit="frame", disable=None):
                    self._write(own)
                    if self._on_progress and total:
                        self._on_progress(min(1, self._writer.written / total))
        finally:
            self._write_map()
        skipped, written = self._warnings["skipped"], self._writer.written
        if skipped or not written:
            raise PdfnetError(f"{skipped} frames could not be read, and {written} were written")

    def _labelling(self, recording: Recording, every: int) -> "Iterator[partial[_Item] | _Item]":
        """Yield a job for each frame that is taken, and the geometry between them."""
        items, frames = recording.items(), itertools.count()
        while (item := timed("decoding")(next)(items, None)) is not None:
            if not isinstance(item, RecordedFrame):
                yield item
            elif next(frames) % every == 0:
                yield partial(self._label, item)

    def _label(self, recorded: RecordedFrame) -> _Item:
        try:
            with timed("decoding"):
                rgb = recorded.read()
        except PdfnetError as error:
            return _Skipped(str(error))
        self._image.label(frame := Frame(recorded.header, rgb, recorded.name, recorded.time_ns))
        return frame

    def _follow(self, items: Iterable[_Item]) -> Iterator[Frame]:
        """Take the steps that depend on the frames before, and yield the finished frames."""
        spatial = self._spatial
        try:
            for item in items:
                if isinstance(item, _Skipped):
                    self._warn("skipped", f"skipped: {item.cause}")
                elif isinstance(item, Frame):
                    self._image.track(item)
                    yield from spatial.add(item) if spatial else [item]
                elif spatial:
                    yield from spatial.add(item)
        except PdfnetError:
            yield from spatial.flush() if spatial else []
            raise
        yield from spatial.flush() if spatial else []

    def _write(self, drawn: DrawnFrame) -> None:
        frame = drawn.frame
        if frame.unlocated:
            self._warn("unlocated", f"no 3D positions in frame {frame.name}: {frame.unlocated}")
        if frame.blind and self._spatial:
            self._warn("blind", f"frame {frame.name} frees no ground, since {frame.blind}")
        self.unmapped = frame.unmapped or frame.blind
        self._writer.write(drawn)

    @timed("saving the map")
    def _write_map(self) -> None:
        """Write the map of the frames so far, also after a stop."""
        if not (self._spatial and self._spatial.mapper):
            return
        mapper = self._spatial.mapper
        maps, poses = mapper.maps(), mapper.trajectories
        if mapper.is_localizing:
            numbers = [number for number in maps if poses[number]]
        else:
            numbers = [number for number in maps if maps[number].path]
        if numbers:
            numbers.sort(key=lambda number: -len(maps[number].path))
            longest, *others = (maps[number] for number in numbers)
            self._writer.write_map(longest, others, [poses[number] for number in numbers])
        elif self.unmapped and not mapper.is_localizing:
            _log.info("no map: %s", self.unmapped)

    def _warn(self, kind: str, message: str) -> None:
        self._warnings[kind] += 1
        if self._warnings[kind] <= _WARNINGS_SHOWN:
            _log.warning("%s", message)
