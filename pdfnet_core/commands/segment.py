"""`pdfnet segment`."""

from argparse import Namespace
from dataclasses import fields

from pdfnet_core.commands import segmenter_from
from pdfnet_core.media.inputs import open_input
from pdfnet_core.offline import segment_source
from pdfnet_core.outputs.folder import claim_folder
from pdfnet_core.outputs.results import ResultWriter
from pdfnet_core.perception.locator import LocateSettings, Locator
from pdfnet_core.pipeline import DetectionSettings, Pipeline
from pdfnet_core.settings import convert


def segment(options: Namespace) -> None:
    thresholds = {key: getattr(options, key) for key in ("classes", "min_area", "min_score")}
    tracking = {"track": not options.no_track and options.every == 1}
    settings = convert(DetectionSettings, thresholds | tracking)
    locating = convert(
        LocateSettings, {f.name: getattr(options, f.name) for f in fields(LocateSettings)}
    )
    source = open_input(options.input, options.topic, not options.no_3d, options.cloud)
    pipeline = Pipeline(segmenter_from(options), settings)
    rate, bag = source.rate / options.every, not options.no_bag
    claim_folder(options.out, options.input, options.overwrite, options.save_frames, bag)
    with ResultWriter(options.out, pipeline.classes, rate, bag, options.save_frames) as writer:
        segment_source(
            source, pipeline, writer, options.every, Locator(locating, bool(source.ranging))
        )
    print(f"{writer.written} frames: {options.out}")
