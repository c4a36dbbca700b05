"""`pdfnet adapt`."""

import time
from argparse import Namespace

from pdfnet_core.errors import PdfnetError


def adapt(options: Namespace) -> None:
    # The time that importing torch takes counts towards --minutes.
    started = time.monotonic()
    if options.from_scratch and options.model:
        raise PdfnetError("--from-scratch starts from no model; leave it or --model out")
    if not 0 < options.minutes < 1e6:
        raise PdfnetError(f"--minutes is {options.minutes}; give a number above 0")
    from pdfnet_core.adapt.job import MODEL, REPORT, Request
    from pdfnet_core.adapt.report import run_line
    from pdfnet_core.adapt.stages import adapt

    request = Request(
        labelled=options.labelled,
        out=options.out,
        unlabelled=tuple(options.unlabelled),
        topic=options.topic,
        minutes=options.minutes,
        model=None if options.from_scratch else options.model or "default",
        unpainted=options.unpainted,
        covers=options.covers,
        device=options.device,
        threads=options.threads,
    )
    adapt(request, started)
    print(f"see {options.out / REPORT}, and run the model with:\n{run_line(options.out / MODEL)}")
