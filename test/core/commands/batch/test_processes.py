"""Jobs in real processes, on this machine and on a Dask cluster on loopback."""

import json
import pickle
import shutil
import signal
import subprocess
import sys
import time
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

import pytest

from helpers import pdfnet, street
from pdfnet_core import __version__
from pdfnet_core.commands.batch.board import Board
from pdfnet_core.commands.batch.job import Job
from pdfnet_core.commands.batch.process import run_in_process
from pdfnet_core.images import write_image
from pdfnet_core.outputs.job_record import read_record

psutil = pytest.importorskip("psutil")
QUICK = "--model", "fast", "--threads", "1"


@pytest.fixture
def start():
    def launch(program, *arguments, **options):
        command = [Path(sys.executable).with_name(program), *arguments]
        process = stack.enter_context(subprocess.Popen(command, text=True, **options))
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        yield launch


@pytest.fixture(autouse=True)
def recordings(drive):
    write_image(Path("long/0.png"), street(64, 32))
    for number in range(1, 80):
        shutil.copy("long/0.png", f"long/{number}.png")
    Path("street").symlink_to(drive)


def wait_for(find):
    deadline = time.monotonic() + 120
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found


def job_that_writes(folder, parents):
    """Return the job's process, once it has written a frame."""
    wait_for((folder / "labels/0.png").exists)
    jobs = (job for parent in parents for job in psutil.Process(parent.pid).children())
    return next(job for job in jobs if any(str(folder) in own.path for own in job.open_files()))


def results(out):
    """Return every file's bytes, without the hidden ones at the top."""
    paths = (path for path in Path(out).glob("[!.]*/**/*") if path.is_file())
    return {path.relative_to(out): path.read_bytes() for path in paths}


def test_a_cluster_that_loses_a_worker_gives_the_results_of_a_local_run(start, tmp_path):
    pytest.importorskip("distributed")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    private = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    private += "--scheduler-file", tmp_path / "scheduler.json"
    scheduler = start("dask", "scheduler", "--port", "0", *private, cwd=elsewhere)
    alone = "--nthreads", "1", "--no-nanny", "--local-directory", elsewhere
    workers = [start("dask", "worker", *alone, *private, cwd=elsewhere) for _ in range(2)]
    Path("bad.mp4").write_text("no video")
    assert pdfnet("segment", "bad.mp4", "long", "street", "--out", "here", "--jobs", 2, *QUICK) == 1

    wait_for(lambda: (file := Path("scheduler.json")).exists() and file.read_text().endswith("}"))
    address = json.loads(Path("scheduler.json").read_text())["address"]
    flags = "--out", "there", "--cluster", address, *QUICK
    run = start("pdfnet", "segment", "long", "street", *flags, stdout=subprocess.PIPE)
    job = job_that_writes(Path("there/long"), workers)
    job.suspend()
    try:
        assert not read_record(Path("there/long")).finished
        everyone = [job, *(psutil.Process(own.pid) for own in (run, scheduler, *workers))]
        sockets = [socket for process in everyone for socket in process.net_connections()]
        assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}
        job.parent().kill()
    finally:
        job.resume()
    assert run.communicate(timeout=120)[0].startswith("2 done (86 frames)")
    assert run.returncode == 0
    assert Path("street/map.json") in results("there")
    assert results("there") == results("here")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_ends_the_jobs_and_nothing_counts_as_finished(stop, start, capsys):
    arguments = "segment", "long", "street", "--out", "out", "--no-bag", *QUICK
    for number in range(80, 1000):
        shutil.copy("long/0.png", f"long/{number}.png")
    run = start("pdfnet", *arguments, stdout=subprocess.PIPE)
    job = job_that_writes(Path("out/long"), [run])
    assert pdfnet(*arguments) == 1
    assert "another run is writing" in capsys.readouterr().err
    run.send_signal(stop)
    assert "0 failed, 2 unfinished" in run.communicate(timeout=60)[0]
    assert run.returncode == 128 + stop
    assert not job.is_running()
    assert not read_record(Path("out/long")).finished
    assert not Path("out/street").exists()


def test_a_crash_costs_only_its_own_recording(start):
    arguments = "segment", "long", "long/1.png", "--out", "out", "--no-bag", *QUICK
    run = start("pdfnet", *arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    job_that_writes(Path("out/long"), [run]).kill()
    printed = run.communicate(timeout=60)[0]
    assert "long: its process ended early (signal 9" in printed
    assert "1 done (1 frames), 0 already finished, 1 failed" in printed
    assert run.returncode == 1


def test_a_worker_with_another_release_or_disk_writes_nothing(tmp_path):
    job = pickle.dumps(Job(Namespace(), {}, Board(tmp_path / "out/.jobs")))
    assert f"has pdfnet {__version__}, not 0.0.1" in run_in_process("0.0.1", job, 1)[0]
    assert "does not share" in run_in_process(__version__, job, 1)[0]
    assert not Path("out").exists()
