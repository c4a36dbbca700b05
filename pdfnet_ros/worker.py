"""segment_node's threads. No queue lies between them, so results never grow old."""

import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any


class NewestFrameWorker:
    def __init__(self, work: Callable[[Any, float], None], max_rate: Callable[[], float]) -> None:
        """`work` gets a frame and the steady time at which it arrived."""
        self._work, self._max_rate = work, max_rate
        self._change = threading.Condition()
        self._newest: tuple[Any, float] | None = None
        self._closing = False
        self._last_turn = -float("inf")
        self._busy_since: float | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def offer(self, frame: Any) -> bool:
        """Hand a frame over, and say whether it displaced one that was still waiting."""
        with self._change:
            displaced, self._newest = self._newest, (frame, time.monotonic())
            self._change.notify()
        return displaced is not None

    def is_stuck(self, seconds: float) -> bool:
        since = self._busy_since
        return not self._thread.is_alive() or (
            since is not None and time.monotonic() > since + seconds
        )

    def close(self, seconds: float) -> None:
        with self._change:
            self._closing = True
            self._change.notify()
        self._thread.join(seconds)

    def _run(self) -> None:
        while taken := self._take():
            self._busy_since = time.monotonic()
            self._work(*taken)
            self._busy_since = None

    def _take(self) -> tuple[Any, float] | None:
        with self._change:
            while not self._closing:
                rate = self._max_rate()
                early = self._last_turn + 1 / rate - time.monotonic() if rate else 0
                if self._newest and early <= 0:
                    taken, self._newest, self._last_turn = self._newest, None, time.monotonic()
                    return taken
                self._change.wait(min(early, 1) if self._newest else None)
        return None


class JobThread:
    """A thread that does one job at a time. `submit` waits for the previous job to end.

    Unlike an executor's, the thread does not keep the process alive if a job hangs.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._idle = threading.Event()
        self._idle.set()
        threading.Thread(target=self._run, daemon=True).start()

    def submit(self, job: Callable[[], None]) -> None:
        self._idle.wait()
        self._idle.clear()
        self._jobs.put(job)

    def wait(self, seconds: float) -> None:
        self._idle.wait(seconds)

    def close(self) -> None:
        self._jobs.put(None)

    def _run(self) -> None:
        while job := self._jobs.get():
            try:
                job()
            finally:
                self._idle.set()
