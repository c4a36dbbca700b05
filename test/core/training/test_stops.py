"""Whatever stops a run, nothing is lost, and the same command goes on."""

import json
import multiprocessing
import os
import resource
import signal
import time
from pathlib import Path

import numpy as np
import pytest

from helpers import pdfnet
from pdfnet_core.files import exclusive
from pdfnet_core.model_file import read_model

torch = pytest.importorskip("torch")
pytest.importorskip("tensorboard")

MOMENTS = int(os.environ.get("PDFNET_STOPS", "1"))
OPTIONS = ["steps=12", "checkpoint_every=2", "average=5"]


def start(recipe, output, room=resource.RLIM_INFINITY):
    """Through a fork server, since importing torch takes longer than the run."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pdfnet_core.training.loop", "torch._dynamo"])
    arguments = ["train", str(recipe), *OPTIONS, f"output={output}"]
    code = f"""import resource, pdfnet_core.cli
resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
raise SystemExit(pdfnet_core.cli.main({arguments}))"""
    (process := context.Process(target=exec, args=[code, {}])).start()
    return process


def wait(process):
    process.join()
    return process.exitcode


@pytest.mark.parametrize("stop", ["SIGTERM", "SIGKILL", "full disk"])
def test_a_stopped_run_ends_with_the_weights_of_an_unbroken_one(recipe, stop):
    started, rng = time.monotonic(), np.random.default_rng(len(stop))
    assert pdfnet("train", recipe, *OPTIONS, "output=whole") == 0
    seconds, whole = time.monotonic() - started, read_model("whole/model.safetensors").tensors
    for moment in range(MOMENTS):
        (run := Path(str(moment))).mkdir()
        (run / "notes.txt").write_text("mine")
        if stop == "full disk":
            assert wait(start(recipe, run, room=int(10 ** rng.uniform(2, 6)))) == 1
        else:
            process = start(recipe, run)
            while process.is_alive() and not (run / ".lock").exists():
                time.sleep(0.002)
            time.sleep(rng.uniform(0, 0.6) * seconds)
            process.terminate() if stop == "SIGTERM" else process.kill()
            assert wait(process) in (0, 143, -getattr(signal, stop))
        for path in run.glob("model.safetensors"):
            read_model(path)
        if not (run / "results.json").exists():
            assert pdfnet("train", recipe, *OPTIONS, f"output={run}") == 0
        resumed = read_model(run / "model.safetensors").tensors
        assert all(np.array_equal(resumed[name], whole[name]) for name in whole)
        assert json.loads((run / "results.json").read_text())["steps"] == 12
        assert (run / "notes.txt").read_text() == "mine"


def test_two_runs_cannot_share_a_folder(recipe, capsys):
    with exclusive(Path("run")):
        assert pdfnet("train", recipe) == 1 and "another run is writing" in capsys.readouterr().err
    assert pdfnet("train", recipe) == 0


@pytest.mark.parametrize("steps", [2, 30])
@pytest.mark.filterwarnings("error")
def test_a_diverging_run_says_so_and_leaves_no_model(recipe, capsys, steps):
    options = ["optimizer.name=sgd", "optimizer.rate=1e30", f"steps={steps}", "validate_every=3"]
    assert pdfnet("train", recipe, *options) == 1 and "diverged" in capsys.readouterr().err
    assert not Path("run/model.safetensors").exists()
