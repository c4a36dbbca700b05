"""`pdfnet segment` on one recording."""

import logging
from argparse import Namespace
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import TypeVar

from pdfnet_core.classes import LabelSet
from pdfnet_core.commands import segmenter_from
from pdfnet_core.commands.offline import OfflineRun
from pdfnet_core.detection.settings import DetectionSettings
from pdfnet_core.errors import PdfnetError
from pdfnet_core.locating.settings import LocateSettings
from pdfnet_core.mapping.mapper import Mapper, MapSettings
from pdfnet_core.outputs.drafts import Drafts
from pdfnet_core.outputs.folder import claim_folder
from pdfnet_core.outputs.frame_choice import MAX_CHOSEN
from pdfnet_core.outputs.job_record import JobRecord
from pdfnet_core.outputs.map_folder import MAP, further_maps, load_map
from pdfnet_core.outputs.results import ResultWriter
from pdfnet_core.outputs.trajectory import TRAJECTORY
from pdfnet_core.pipeline import ImagePipeline, SpatialPipeline
from pdfnet_core.recordings.bag.topics import TopicChoices
from pdfnet_core.recordings.inputs import open_input
from pdfnet_core.recordings.recording import Recording
from pdfnet_core.segmenter import Segmenter
from pdfnet_core.settings import convert
from pdfnet_core.tuning import tune_for_frames

T = TypeVar("T", DetectionSettings, LocateSettings, MapSettings)
_log = logging.getLogger(__name__)


def pipeline_settings(options: Namespace) -> tuple[DetectionSettings, LocateSettings, MapSettings]:
    def settings(kind: type[T]) -> T:
        return convert(kind, {field.name: getattr(options, field.name) for field in fields(kind)})

    options.track = not options.no_track and options.every == 1
    return settings(DetectionSettings), settings(LocateSettings), settings(MapSettings)


def open_recording(options: Namespace) -> Recording:
    chosen = {key: getattr(options, key) for key in TopicChoices._fields}
    return open_input(options.input, options.topic, not options.no_3d, **chosen)


def segment_recording(
    options: Namespace,
    source: Recording,
    record: JobRecord | None = None,
    drafts_folder: Path | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> int:
    """Write the results of `source` into `options.out`, and return the number of frames.

    A job gives the record that marks the folder as begun, and another folder for saved frames.
    """
    tune_for_frames()
    detecting, locating, mapping = pipeline_settings(options)
    maps = source.has_geometry and not options.no_map
    if not source.has_geometry and (mapping.map_frame or mapping.camera_only):
        _log.warning("no map: it takes a bag or a KITTI drive with a calibration and poses")
    uses_scans = bool(source.ranging) and not mapping.camera_only
    if options.from_map and not maps:
        raise PdfnetError(
            "--from-map needs a bag or a KITTI drive with a calibration and poses, and neither "
            "--no-map nor --no-3d"
        )
    spatial, mapper = None, _mapper(options, mapping) if maps else None
    if source.has_geometry:
        spatial = SpatialPipeline(locating, uses_scans, mapper)
    pipeline = ImagePipeline(segmenter_from(options), detecting)
    out, rate, bag = options.out, source.rate / options.every, not options.no_bag
    drafts = _drafts(options, pipeline, drafts_folder or out)
    claim_folder(out, options.input, options.overwrite, bool(drafts), bag, maps, record)
    with ResultWriter(out, pipeline.classes, rate, bag, drafts, source.is_photographs) as writer:
        run = OfflineRun(pipeline, spatial, writer, on_progress)
        run.process(source, options.every)
    if mapper and options.from_map:
        _report_localizing(options, mapper, run.unmapped, writer.written)
    return writer.written


def _mapper(options: Namespace, settings: MapSettings) -> Mapper:
    if not (folder := options.from_map):
        return Mapper(settings, keeps_trajectory=True)
    from pdfnet_core.mapping.localization.mapper import LocalizingMapper

    if not (folder / MAP).is_file():
        raise PdfnetError(f"{folder} has no {MAP}; give --from-map the folder of an earlier run")
    if folder.resolve() in (own.resolve() for own in (options.out, *further_maps(options.out))):
        raise PdfnetError(f"the results would replace the map in {folder}; choose another --out")
    return LocalizingMapper(settings, load_map(folder), keeps_trajectory=True)


def _report_localizing(options: Namespace, mapper: Mapper, reason: str, frames: int) -> None:
    if not (posed := len(mapper.trajectories[0])):
        raise PdfnetError(
            f"the drive's place in {options.from_map} is not found ({reason}), so no map is "
            "written; give a map of the same street, or a longer drive"
        )
    _log.info("%d of %d frames have a pose: %s", posed, frames, options.out / TRAJECTORY)
    if changes := mapper.map().changes:
        counts = map(len, (changes.new, changes.gone, changes.confirmed, changes.not_passed))
        _log.info("landmarks: %d new, %d gone, %d confirmed, %d not passed", *counts)


def _drafts(options: Namespace, pipeline: ImagePipeline, folder: Path) -> Drafts | None:
    if not (options.save_frames or options.pick or options.draft_with or options.draft_for):
        return None
    if (options.pick or 0) > MAX_CHOSEN:
        raise PdfnetError(f"--pick is {options.pick}; make it at most {MAX_CHOSEN}, or use --every")
    other, classes = None, pipeline.classes
    if options.draft_with:
        other = Segmenter(options.draft_with, threads=options.threads, device=options.device)
        classes = LabelSet(other.classes, other.palette)
    return Drafts(folder, classes, options.draft_for, options.pick, other)
