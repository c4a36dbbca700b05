"""A job's own process, so that even a crash in a decoder costs only that recording."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
import time

from pdfnet_core import __version__
from pdfnet_core.commands.batch.board import Board
from pdfnet_core.commands.batch.job import Job
from pdfnet_core.errors import PdfnetError, run_command

_ERROR = "error: "
_START = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import main; main()"
_THREAD_VARIABLES = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FFMPEG_THREADS"
_WATCH_SECONDS, _GRACE_SECONDS = 0.1, 30


def run_in_process(release: str, job: bytes, threads: int) -> tuple[str, list[str], str]:
    """Run a pickled job. Return its error, which is empty if all is well, its log, and the host.

    This is the task that a worker gets. It takes plain values, which any release can unpack.
    """
    host = socket.gethostname()
    if release != __version__:
        fix = "install the same release on every machine"
        return f"the worker has pdfnet {__version__}, not {release}; {fix}", [], host
    # multiprocessing cannot be used, since Dask's workers are daemons.
    ended = subprocess.run(
        [sys.executable, "-c", _START, str(os.getpid()), *sys.path],
        input=job,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | dict.fromkeys(_THREAD_VARIABLES, str(threads)),
        # Ctrl-C reaches only the run, which then stops its jobs.
        start_new_session=True,
    )
    log, status = ended.stdout.decode(errors="replace").splitlines(), ended.returncode
    if not status:
        return "", log, host
    if errors := [line for line in log if line.startswith(_ERROR)]:
        log.remove(errors[-1])
        return errors[-1].removeprefix(_ERROR), log, host
    cause = f"signal {-status}, {signal.strsignal(-status)}" if status < 0 else f"status {status}"
    return f"its process ended early ({cause}); run it alone to see why", log, host


def main() -> None:
    job = pickle.load(sys.stdin.buffer)
    sys.exit(run_command(lambda: _run(job, parent=int(sys.argv[1]))))


def _run(job: Job, parent: int) -> None:
    if not job.board.is_open():
        raise PdfnetError(
            f"the worker does not share {job.board.folder.parent} with this machine; "
            "mount it at that path on every machine"
        )
    threading.Thread(target=_watch, args=(job.board, parent), daemon=True).start()
    with job.board.lock(job.folder.name):
        # The run may have ended while this waited.
        if not job.board.is_open():
            raise KeyboardInterrupt
        job.run()


def _watch(board: Board, parent: int) -> None:
    """End this process once its run is over or its worker is dead."""
    while board.is_open() and os.getppid() == parent:
        time.sleep(_WATCH_SECONDS)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    time.sleep(_GRACE_SECONDS)
    os._exit(1)
