"""`pdfnet segment`."""

from argparse import Namespace

from pdfnet_core.commands.batch.run import segment_many
from pdfnet_core.commands.one_recording import open_recording, segment_recording
from pdfnet_core.errors import PdfnetError


def segment(options: Namespace) -> None:
    if options.jobs and options.cluster:
        raise PdfnetError("a cluster runs as many jobs as its workers have threads; drop --jobs")
    if len(options.inputs) > 1 or options.jobs or options.cluster:
        segment_many(options)
    else:
        options.input = options.inputs[0]
        print(f"{segment_recording(options, open_recording(options))} frames: {options.out}")
