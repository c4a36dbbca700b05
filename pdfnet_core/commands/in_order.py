"""Working on several frames at once, while their results keep their order."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from pdfnet_core.errors import PdfnetError

T = TypeVar("T")
# Between two frames lie scans and many small transforms, which wait their turn too.
_MOST_WAITING = 256


def in_order(jobs: "Iterable[partial[T] | T]", threads: int) -> Generator[T, None, None]:
    """Yield the result of each `partial`, and any other item as it is.

    If `jobs` raises a PdfnetError, the results before it still come first.
    """
    if threads == 1:
        yield from (job() if isinstance(job, partial) else job for job in jobs)
        return
    pool, running = ThreadPoolExecutor(threads), 0
    waiting: deque[Future[T] | T] = deque()
    failure = None
    try:
        for job in _until_failure(jobs):
            if isinstance(job, PdfnetError):
                failure = job
                break
            waiting.append(pool.submit(job) if isinstance(job, partial) else job)
            running += isinstance(job, partial)
            # Spare jobs keep the threads busy while the caller works on a result.
            while running > 2 * threads or len(waiting) > _MOST_WAITING:
                running -= isinstance(waiting[0], Future)
                yield _result(waiting.popleft())
        while waiting:
            yield _result(waiting.popleft())
    finally:
        pool.shutdown(cancel_futures=True)
    if failure:
        raise failure


def _until_failure(jobs: Iterable[T]) -> Iterator[T | PdfnetError]:
    try:
        yield from jobs
    except PdfnetError as error:
        yield error


def _result(waiting: Future[T] | T) -> T:
    return waiting.result() if isinstance(waiting, Future) else waiting
