"""Stopping a command so that what it has written stays whole."""

import os
import signal
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType


class Terminated(KeyboardInterrupt):
    """Raised on SIGTERM, so that the stack unwinds as it does on Ctrl-C."""


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """Raise `Terminated` on SIGTERM, unless the program has a handler of its own."""
    owner = os.getpid()
    # Further signals must not break into the unwinding, but must act if the first was swallowed.
    under_way: weakref.WeakSet[Terminated] = weakref.WeakSet()

    def noted(error: Terminated) -> Terminated:
        under_way.add(error)
        return error

    def terminate(number: int, _: FrameType | None) -> None:
        if os.getpid() != owner:
            # A forked worker must not close its parent's files.
            os._exit(128 + number)
        if not under_way:
            raise noted(Terminated())

    is_free = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    with _handled([signal.SIGTERM] if is_free else [], terminate):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C and SIGTERM back until the block has ended."""
    held: list[int] = []
    try:
        with _handled([signal.SIGINT, signal.SIGTERM], lambda number, _: held.append(number)):
            yield
    finally:
        if held:
            signal.raise_signal(held[0])


@contextmanager
def _handled(
    numbers: Iterable[int], handler: Callable[[int, FrameType | None], None]
) -> Iterator[None]:
    # Python gives signals to the main thread alone.
    is_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, handler) for number in numbers if is_main}
    try:
        yield
    finally:
        for number, own in earlier.items():
            signal.signal(number, own)
