"""Handing the recordings to a pool of threads or to Dask, and reporting on them all."""

import logging
import os
import pickle
from argparse import Namespace
from collections.abc import Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

from pdfnet_core import __version__
from pdfnet_core.commands.batch.board import BOARD, Board
from pdfnet_core.commands.batch.cluster import cluster_executor
from pdfnet_core.commands.batch.fingerprints import named_files, settings_of
from pdfnet_core.commands.batch.job import Job
from pdfnet_core.commands.batch.process import run_in_process
from pdfnet_core.commands.one_recording import pipeline_settings
from pdfnet_core.engines import Choice
from pdfnet_core.errors import PdfnetError, explain, one_line
from pdfnet_core.files import exclusive
from pdfnet_core.outputs.job_folders import choose_folders
from pdfnet_core.outputs.job_record import read_record
from pdfnet_core.recordings.bag.parts import METADATA

_log = logging.getLogger(__name__)
_REFRESH_SECONDS = 0.2
_BAR = "{percentage:3.0f}%|{bar}| {n:.1f}/{total} recordings [{elapsed}<{remaining}]"
Outcome = Future[tuple[str, list[str], str]]


@dataclass
class Summary:
    total: int
    done: int = 0
    skipped: int = 0
    frames: int = 0
    failures: list[str] = field(default_factory=list)

    def fail(self, job: Job, cause: str) -> None:
        path = str(job.options.input)
        self.failures.append(f"failed: {cause}" if path in cause else f"failed: {path}: {cause}")

    def show(self, out: Path) -> None:
        for line in sorted(self.failures):
            _log.error("%s", line)
        counts = f"{self.done} done ({self.frames} frames), {self.skipped} already finished"
        left = self.total - self.done - self.skipped - len(self.failures)
        unfinished = f", {left} unfinished" if left else ""
        print(f"{counts}, {len(self.failures)} failed{unfinished}: {out}")


def segment_many(options: Namespace) -> None:
    pipeline_settings(options)  # A bad flag is reported once, not for every recording.
    Choice(options.engine, options.device, options.threads, options.precision)
    out = options.out.absolute()
    with exclusive(out):
        board = Board(out / BOARD)
        jobs = _jobs(options, board)
        summary = Summary(len(jobs))
        pending = _pending(jobs, summary)
        with _executor(options) as executor:
            try:
                _run(executor, pending, _threads(options, len(pending)), board, summary)
            finally:
                summary.show(options.out)
    if summary.failures:
        raise PdfnetError(
            f"{len(summary.failures)} of {summary.total} recordings failed; "
            "the same command tries only those again"
            + " if you leave out --overwrite"
            * options.overwrite
        )


def _jobs(options: Namespace, board: Board) -> list[Job]:
    out, settings, distinct = board.folder.parent, settings_of(options), {}
    for path in options.inputs:
        path = (path.parent if path.name == METADATA else path).absolute()
        distinct[os.path.realpath(path)] = path
    recordings = list(distinct.values())
    if len(options.inputs) > 1:
        folders = choose_folders(recordings, out)
    else:
        _log.info("there is only one recording, so its results go straight into %s", options.out)
        folders = [out]
    # A worker has another working folder, and finds a shipped model in its own installation.
    shared = vars(options) | {"inputs": None}
    for key, path in named_files(options).items():
        if key == "from_map":
            shared[key] = path.parent
            if any(own.resolve() in path.resolve().parents for own in folders):
                raise PdfnetError(
                    f"the results would replace the map in {path.parent}; choose another --out"
                )
        elif path == Path(getattr(options, key)).expanduser().absolute():
            shared[key] = str(path)
    return [
        Job(Namespace(**shared | {"input": recording, "out": folder}), settings, board)
        for recording, folder in zip(recordings, folders, strict=True)
    ]


def _pending(jobs: Sequence[Job], summary: Summary) -> list[Job]:
    pending = []
    for job in jobs:
        try:
            if job.folder.resolve().is_relative_to(os.path.realpath(job.options.input)):
                raise PdfnetError("its results would be written inside it; choose another --out")
            if job.is_finished():
                summary.skipped += 1
            else:
                pending.append(job)
        except (PdfnetError, OSError) as error:
            summary.fail(job, explain(error))
    return pending


def _threads(options: Namespace, pending: int) -> int:
    """Return each job's threads. On a cluster, each of a worker's threads takes a job."""
    if options.threads or options.cluster:
        return options.threads or 1
    at_once = max(1, min(options.jobs or 1, pending))
    return max(1, min(len(os.sched_getaffinity(0)) // at_once, Choice().thread_count))


def _executor(options: Namespace) -> AbstractContextManager[Executor]:
    if options.cluster:
        return cluster_executor(options.cluster)
    return ThreadPoolExecutor(options.jobs or 1)


def _run(
    executor: Executor, jobs: Sequence[Job], threads: int, board: Board, summary: Summary
) -> None:
    running: dict[Outcome, Job] = {}
    board.open()
    try:
        for job in jobs:
            job.options.threads = threads
            running[executor.submit(run_in_process, __version__, pickle.dumps(job), threads)] = job
        bar = tqdm(total=len(jobs), bar_format=_BAR, smoothing=0, disable=None if jobs else True)
        with logging_redirect_tqdm(), bar:
            while running:
                for outcome in wait(running, _REFRESH_SECONDS, "FIRST_COMPLETED").done:
                    _collect(outcome, running.pop(outcome), summary)
                done = len(jobs) - len(running) + min(board.progress(), len(running))
                bar.update(max(0, done - bar.n))
    finally:
        for outcome in running:
            outcome.cancel()
        board.close()


def _collect(outcome: Outcome, job: Job, summary: Summary) -> None:
    try:
        error, log, host = outcome.result()
    except Exception as lost:
        # Dask gives up on a task whose workers keep dying, or that it cannot unpack.
        fix = "check that the cluster runs, and has this release of pdfnet on every machine"
        cause = one_line(lost)[:300] or "the job was cancelled"
        summary.fail(job, f"{cause}; {fix}" if job.options.cluster else cause)
        return
    for line in log:
        _log.info("%s: %s", job.folder.name, line)
    if error:
        summary.fail(job, f"on {host}: {error}" if job.options.cluster else error)
    else:
        record = read_record(job.folder)
        summary.done += 1
        summary.frames += record.frames if record else 0
