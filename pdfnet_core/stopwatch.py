"""The processor time that each stage of a frame has taken in this process, for `pdfnet bench`."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_seconds: dict[str, float] = {}
_lock = threading.Lock()


@contextmanager
def timed(stage: str) -> Iterator[None]:
    """Add this thread's time to the stage. It also works as a decorator. Stages must not nest."""
    started = time.thread_time()
    try:
        yield
    finally:
        with _lock:
            _seconds[stage] = _seconds.get(stage, 0) + time.thread_time() - started


def take_times() -> dict[str, float]:
    """Return each stage's seconds since the last call, in the order in which they first ran."""
    with _lock:
        times = dict(_seconds)
        _seconds.clear()
    return times
