"""Running the pipeline over a whole input."""

import logging
from collections import deque
from collections.abc import Iterator

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from pdfnet_core.errors import PdfnetError
from pdfnet_core.media.source import Frame, Recording
from pdfnet_core.outputs.results import ResultWriter
from pdfnet_core.perception.locate import Placement, locate
from pdfnet_core.perception.scene import MAX_WAITING_FRAMES, Scene
from pdfnet_core.pipeline import Pipeline, Result

_log = logging.getLogger(__name__)
_WARNINGS_SHOWN = 5


def segment_source(source: Recording, pipeline: Pipeline, writer: ResultWriter, every: int) -> None:
    """Write the results of every `every`-th frame; then raise if some of the input was lost."""
    scene, skipped, unplaced = Scene(), 0, 0
    total = source.frame_count and -(-source.frame_count // every)
    frames = tqdm(_frames(source, scene, every), total=total, unit="frame", disable=None)
    with logging_redirect_tqdm(), frames:
        for frame in frames:
            try:
                rgb = frame.read()
            except PdfnetError as error:
                if (skipped := skipped + 1) <= _WARNINGS_SHOWN:
                    _log.warning("skipped: %s", error)
                continue
            result, landmarks = pipeline(rgb, frame.header.stamp_ns), None
            try:
                landmarks = _locate(scene, frame, result) if source.has_geometry else None
            except PdfnetError as error:
                if (unplaced := unplaced + 1) <= _WARNINGS_SHOWN:
                    _log.warning("no 3D positions in frame %s: %s", frame.name, error)
            writer.write(frame, result, landmarks)
    if skipped or not writer.written:
        raise PdfnetError(f"{skipped} frames could not be read, and {writer.written} were written")


def _locate(scene: Scene, frame: Frame, result: Result) -> list[Placement]:
    sighting = scene.sight(frame.header, result.labels.shape)
    return locate(result.detections, result.labels, result.classes.names, sighting)


def _frames(source: Recording, scene: Scene, every: int) -> Iterator[Frame]:
    """Feed the scene, and hold each frame back until its scan has been read."""
    waiting: deque[Frame] = deque()
    count, patience = 0, MAX_WAITING_FRAMES * source.has_geometry
    try:
        for item in source.items():
            if isinstance(item, Frame):
                if count % every == 0:
                    waiting.append(item)
                count += 1
            else:
                scene.add(item)
            while len(waiting) > patience or (
                waiting and scene.is_settled(waiting[0].header.stamp_ns)
            ):
                yield waiting.popleft()
    except PdfnetError:
        yield from waiting
        raise
    yield from waiting
