"""Running the pipeline over a whole recording."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from pdfnet_core.errors import PdfnetError
from pdfnet_core.frame import Frame
from pdfnet_core.outputs.results import ResultWriter
from pdfnet_core.pipeline import ImagePipeline, SpatialPipeline
from pdfnet_core.recordings.recording import RecordedFrame, Recording

_log = logging.getLogger(__name__)
_WARNINGS_SHOWN = 5


class OfflineRun:
    """Feeds a recording through the pipelines. `spatial` is None if it has no geometry.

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
        try:
            self._read(recording, every)
        except PdfnetError:
            self._flush()
            raise
        else:
            self._flush()
        finally:
            self._write_map()
        skipped, written = self._warnings["skipped"], self._writer.written
        if skipped or not written:
            raise PdfnetError(f"{skipped} frames could not be read, and {written} were written")

    def _read(self, recording: Recording, every: int) -> None:
        total, count = recording.frame_count and -(-recording.frame_count // every), 0
        with logging_redirect_tqdm(), tqdm(total=total, unit="frame", disable=None) as progress:
            for item in recording.items():
                if isinstance(item, RecordedFrame):
                    if count % every == 0:
                        self._label(item)
                        progress.update()
                    count += 1
                    if self._on_progress and recording.frame_count:
                        self._on_progress(min(1, count / recording.frame_count))
                elif self._spatial:
                    self._write(self._spatial.add(item))

    def _label(self, recorded: RecordedFrame) -> None:
        try:
            rgb = recorded.read()
        except PdfnetError as error:
            self._warn("skipped", f"skipped: {error}")
            return
        frame = self._image(Frame(recorded.header, rgb, recorded.name, recorded.time_ns))
        self._write(self._spatial.add(frame) if self._spatial else [frame])

    def _flush(self) -> None:
        if self._spatial:
            self._write(self._spatial.flush())

    def _write(self, frames: Iterable[Frame]) -> None:
        for frame in frames:
            if frame.unlocated:
                self._warn("unlocated", f"no 3D positions in frame {frame.name}: {frame.unlocated}")
            if frame.blind and self._spatial:
                self._warn("blind", f"frame {frame.name} frees no ground, since {frame.blind}")
            self.unmapped = frame.unmapped or frame.blind
            self._writer.write(frame)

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
