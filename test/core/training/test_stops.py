"""Whatever stops a run, nothing is lost, and the same command goes on."""

import json
import time
from pathlib import Path

import numpy as np
import pytest

from helpers import pdfnet
from pdfnet_core.files import exclusive
from pdfnet_core.model_file import read_model
from stop_helpers import MOMENTS, in_every_way, stopped

torch = pytest.importorskip("torch")
pytest.importorskip("tensorboard")

OPTIONS = ["steps=12", "checkpoint_every=2", "average=5"]


@in_every_way
def test_a_stopped_run_ends_with_the_weights_of_an_unbroken_one(recipe, stop):
    started = time.monotonic()
    assert pdfnet("train", recipe, *OPTIONS, "output=whole") == 0
    seconds, whole = time.monotonic() - started, read_model("whole/model.safetensors").tensors
    for moment in range(MOMENTS):
        (run := Path(str(moment))).mkdir()
        (run / "notes.txt").write_text("mine")
        arguments = ["train", recipe, *OPTIONS, f"output={run}"]
        assert stopped(arguments, stop, moment, run / ".lock", 0.6 * seconds) or stop != "full disk"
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
