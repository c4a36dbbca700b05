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
from pdfnet_core.pipeline import Pipeline, Result, Survey

_log = logging.getLogger(__name__)
_WARNINGS_SHOWN = 5


def segment_source(
    source: Recording,
    pipeline: Pipeline,
    writer: ResultWriter,
    every: int,
    survey: Survey | None = None,
) -> None:
    """Write the results of every `every`-th frame; then raise if some of the input was lost."""
    survey = survey or Survey(Locator(LocateSettings(), bool(source.ranging)))
    run = _Run(pipeline, survey if source.has_geometry else None, writer)
    total, count = source.frame_count and -(-source.frame_count // every), 0
    with logging_redirect_tqdm(), tqdm(total=total, unit="frame", disable=None) as progress:
        try:
            for item in source.items():
                if not isinstance(item, Frame):
                    run.write(survey.add(item))
                    continue
                if count % every == 0:
                    run.label(item)
                    progress.update()
                count += 1
        except PdfnetError:
            run.write(survey.flush())
            raise
        else:
            run.write(survey.flush())
        finally:
            run.write_map()
    if (skipped := run.warnings["skipped"]) or not writer.written:
        raise PdfnetError(f"{skipped} frames could not be read, and {writer.written} were written")


class _Run:
    """Holds each frame's result until the locator has done with it."""

    def __init__(self, pipeline: Pipeline, survey: Survey | None, writer: ResultWriter) -> None:
        self._pipeline, self._survey, self._writer = pipeline, survey, writer
        self._unmapped = ""
        self._waiting: deque[tuple[Frame, Result]] = deque()
        self.warnings: Counter[str] = Counter()

    def label(self, frame: Frame) -> None:
        try:
            rgb = frame.read()
        except PdfnetError as error:
            self._warn("skipped", f"skipped: {error}")
            return
        result = self._pipeline(rgb, *frame.header)
        if self._survey:
            self._waiting.append((frame, result))
            self.write(self._survey.add(result.labelled(frame.header)))
        else:
            self._writer.write(frame, result, None)

    def write(self, frames: Iterable[Located]) -> None:
        done = [(*self._waiting.popleft(), located) for located in frames]
        for frame, result, located in done:
            if located.problem:
                self._warn("unplaced", f"no 3D positions in frame {frame.name}: {located.problem}")
            if located.blind:
                self._warn("blind", f"frame {frame.name} frees no ground, since {located.blind}")
            self._unmapped = (located.unposed or located.blind) if located.lens else located.problem
            self._writer.write(frame, result, located if located.points else None)

    def write_map(self) -> None:
        """Also after a stop, of the frames so far."""
        if self._survey and self._survey.mapper:
            maps = [own for own in self._survey.mapper.maps().values() if own.path]
            if maps:
                longest, *others = sorted(maps, key=lambda own: -len(own.path))
                self._writer.write_map(longest, others)
            elif self._unmapped:
                _log.info("no map: %s", self._unmapped)

    def _warn(self, kind: str, message: str) -> None:
        self.warnings[kind] += 1
        if self.warnings[kind] <= _WARNINGS_SHOWN:
            _log.warning("%s", message)
