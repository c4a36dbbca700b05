"""Running the pipeline over a whole input."""

import logging
from collections import Counter, deque
from collections.abc import Iterable

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from pdfnet_core.errors import PdfnetError
from pdfnet_core.media.source import Frame, Recording
from pdfnet_core.outputs.results import ResultWriter
from pdfnet_core.perception.locator import Located, LocateSettings, Locator
from pdfnet_core.pipeline import Pipeline, Result

_log = logging.getLogger(__name__)
_WARNINGS_SHOWN = 5


def segment_source(
    source: Recording,
    pipeline: Pipeline,
    writer: ResultWriter,
    every: int,
    locator: Locator | None = None,
) -> None:
    """Write the results of every `every`-th frame; then raise if some of the input was lost."""
    locator = locator or Locator(LocateSettings(), bool(source.ranging))
    run = _Run(pipeline, locator if source.has_geometry else None, writer)
    total, count = source.frame_count and -(-source.frame_count // every), 0
    with logging_redirect_tqdm(), tqdm(total=total, unit="frame", disable=None) as progress:
        try:
            for item in source.items():
                if not isinstance(item, Frame):
                    run.write(locator.add(item))
                    continue
                if count % every == 0:
                    run.label(item)
                    progress.update()
                count += 1
        except PdfnetError:
            run.write(locator.flush())
            raise
        run.write(locator.flush())
    if (skipped := run.warnings["skipped"]) or not writer.written:
        raise PdfnetError(f"{skipped} frames could not be read, and {writer.written} were written")


class _Run:
    """Holds each frame's result until the locator has done with it."""

    def __init__(self, pipeline: Pipeline, locator: Locator | None, writer: ResultWriter) -> None:
        self._pipeline, self._locator, self._writer = pipeline, locator, writer
        self._waiting: deque[tuple[Frame, Result]] = deque()
        self.warnings: Counter[str] = Counter()

    def label(self, frame: Frame) -> None:
        try:
            rgb = frame.read()
        except PdfnetError as error:
            self._warn("skipped", f"skipped: {error}")
            return
        result = self._pipeline(rgb, *frame.header)
        if self._locator:
            self._waiting.append((frame, result))
            self.write(self._locator.add(result.labelled(frame.header)))
        else:
            self._writer.write(frame, result, None)

    def write(self, frames: Iterable[Located]) -> None:
        done = [(*self._waiting.popleft(), located) for located in frames]
        for frame, result, located in done:
            if located.problem:
                self._warn("unplaced", f"no 3D positions in frame {frame.name}: {located.problem}")
            self._writer.write(frame, result, located if located.points else None)

    def _warn(self, kind: str, message: str) -> None:
        self.warnings[kind] += 1
        if self.warnings[kind] <= _WARNINGS_SHOWN:
            _log.warning("%s", message)
