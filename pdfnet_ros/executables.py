"""The entry points. They take over the signals before the slow imports, so any Ctrl-C is quiet."""

import ctypes
import importlib
import os
import signal

from pdfnet_ros.fastdds import use_our_profile
from pdfnet_ros.usage import answer_help

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _KEPT_BYTES = -1, -3, 32 << 20


def segment_node() -> int:
    answer_help("segment_node")
    return _run("segment_node")


def locate_node() -> int:
    answer_help("locate_node")
    return _run("locate_node")


def map_node() -> int:
    answer_help("map_node")
    return _run("map_node")


def play() -> int:
    # glibc would give each frame's megabytes back, and fresh pages cost a third of the time.
    for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
        ctypes.CDLL(None).mallopt(option, _KEPT_BYTES)
    return _run("play")


def _run(module: str) -> int:
    # A list, since a handler that took an Event's lock could meet a second signal's handler.
    received: list[int] = []
    for number in _SIGNALS:
        signal.signal(number, lambda number, _: received.append(number))
    _configure_libraries()
    from pdfnet_ros.runtime import run_executable

    try:
        return run_executable(
            lambda: importlib.import_module(f"pdfnet_ros.{module}").main(lambda: bool(received))
        )
    finally:
        # Python would restore the default action, which kills, before it has finished exiting.
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_IGN)


def _configure_libraries() -> None:
    # BLAS has no work here, and its idle threads would spin on the engine's cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    use_our_profile()
