"""The entry points. They take over the signals before the slow imports, so any Ctrl-C is quiet."""

import importlib
import os
import signal
from collections.abc import Callable

from pdfnet_ros.fastdds import use_our_profile
from pdfnet_ros.usage import NODES, answer_help

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def segment_node() -> int:
    return _run_nodes("segment_node", "segment_node")


def locate_node() -> int:
    return _run_nodes("locate_node", "locate_node")


def map_node() -> int:
    return _run_nodes("map_node", "map_node")


def locate_and_map() -> int:
    return _run_nodes("locate_and_map", "locate_node", "map_node")


def play() -> int:
    return _run(lambda stopping: importlib.import_module("pdfnet_ros.play").main(stopping))


def _run_nodes(program: str, *nodes: str) -> int:
    answer_help(program, nodes)

    def main(stopping: Callable[[], bool]) -> None:
        from pdfnet_ros.managed_node import run_nodes

        modules = {node: importlib.import_module(f"pdfnet_ros.{node}") for node in nodes}
        run_nodes([getattr(modules[node], NODES[node].kind) for node in nodes], stopping)

    return _run(main)


def _run(main: Callable[[Callable[[], bool]], None]) -> int:
    # An Event has a lock, on which the handlers of two signals could deadlock.
    received: list[int] = []
    for number in _SIGNALS:
        signal.signal(number, lambda number, _: received.append(number))
    _configure_libraries()
    from pdfnet_ros.runtime import run_executable

    try:
        return run_executable(lambda: main(lambda: bool(received)))
    finally:
        # Python would restore the default action, which kills, before it has finished exiting.
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_IGN)


def _configure_libraries() -> None:
    # BLAS has no work here, and its idle threads would spin on the engine's cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    use_our_profile()
