"""What each `pdfnet` command does with its arguments."""

from argparse import Namespace

from pdfnet_core.segmenter import Segmenter


def segmenter_from(options: Namespace) -> Segmenter:
    return Segmenter(
        options.model,
        options.engine,
        options.threads,
        device=options.device,
        max_pixels=options.max_pixels,
        precision=options.precision,
    )
