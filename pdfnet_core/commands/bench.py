"""`pdfnet bench`."""

import time
from argparse import Namespace

import numpy as np

from pdfnet_core.commands import segmenter_from

_WARM_UP_FRAMES = 3


def bench(options: Namespace) -> None:
    segmenter, (width, height) = segmenter_from(options), options.size
    frame = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    times = []
    for _ in range(_WARM_UP_FRAMES + options.frames):
        started = time.perf_counter()
        segmenter(frame)
        times.append(1000 * (time.perf_counter() - started))
    best, median, slow = np.percentile(times[_WARM_UP_FRAMES:], [0, 50, 95])
    print(
        f"{width}x{height} on {segmenter.engine}: median {median:.1f} ms ({1000 / median:.1f} Hz), "
        f"best {best:.1f} ms, 95th percentile {slow:.1f} ms"
    )
