import csv
import json
import shutil
import subprocess
import sys
import time
import tracemalloc

import cv2
import numpy as np
import pytest
import yaml

from helpers import ROOT, pdfnet, write_site
from pdfnet_core import Segmenter
from pdfnet_core.model_file import read_model
from pdfnet_core.training.store import Store

torch = pytest.importorskip("torch")
pytest.importorskip("tensorboard")
pytest.importorskip("matplotlib.figure")
from pdfnet_core.training.study import read_study

TRAIN = [sys.executable, "-m", "pdfnet_core.train"]


def results(recipe, run="run"):
    return json.loads((recipe.parent / run / "results.json").read_text())


def test_a_killed_run_resumes_to_the_same_weights_and_learns(recipe):
    options = [recipe, "steps=60", "checkpoint_every=5", "augment.final_crop=[64, 48]"]
    with subprocess.Popen([*TRAIN, *options]) as run:
        while not (recipe.parent / "run/checkpoint.pt").exists():
            assert run.poll() is None
            time.sleep(0.01)
        run.kill()
    assert not (recipe.parent / "run/results.json").exists()
    assert pdfnet("train", *options) == pdfnet("train", *options, "output=whole") == 0
    resumed, whole = (read_model(f"{run}/model.safetensors").tensors for run in ("run", "whole"))
    assert all(np.array_equal(resumed[name], whole[name]) for name in whole)
    assert results(recipe)["scores"]["site val"]["miou"] > 70
    assert (recipe.parent / "run/data-0.jpg").exists() and list(
        recipe.parent.glob("run/tensorboard/*")
    )


def test_calibration_changes_the_confidence_and_no_label(recipe):
    assert pdfnet("train", recipe, "steps=60") == 0
    assert pdfnet("train", recipe, "steps=60", "output=calibrated", "calibrate=true") == 0
    plain, scaled = (results(recipe, run)["scores"]["site val"] for run in ("run", "calibrated"))
    assert scaled["miou"] == pytest.approx(plain["miou"], abs=0.1)
    assert scaled["calibration_error"] < plain["calibration_error"]


def test_two_processes_train_one_model(recipe):
    script = recipe.with_name("each.py")
    script.write_text(
        "import glob, os, sys, torch\n"
        "from pdfnet_core.cli import main\n"
        "from pdfnet_core.training.learner import Learner\n"
        "step = Learner.step\n"
        "def noting(self, batch, rate):\n"
        "    loss = step(self, batch, rate)\n"
        "    torch.save([batch.images, *self.network.parameters()], os.environ['RANK'])\n"
        "    return loss\n"
        "Learner.step = noting\n"
        "assert main(sys.argv[1:]) == 0\n"
        "threads = [open(name).read() for name in glob.glob('/proc/self/task/*/comm')]\n"
        "assert 'gloo' not in str(threads)\n"
    )
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    subprocess.run(
        ["env", "GLOO_SOCKET_IFNAME=lo", *torchrun, *loopback, script, "train", recipe], check=True
    )
    (frames, *weights), (other_frames, *other_weights) = torch.load("0"), torch.load("1")
    assert not torch.equal(frames, other_frames) and all(map(torch.equal, weights, other_weights))
    stored = read_model("run/model.safetensors").tensors["classifier.weight"]
    assert np.array_equal(stored, weights[-1].detach())


def test_no_run_is_overwritten(recipe, capsys):
    assert pdfnet("train", recipe) == 0
    assert pdfnet("train", recipe) == 1 and "finished run" in capsys.readouterr().err
    (recipe.parent / "run/results.json").unlink()
    assert pdfnet("train", recipe, "seed=1") == 1 and "another seed" in capsys.readouterr().err
    assert pdfnet("train", "run/recipe.yaml", "steps=6") == 0 and results(recipe)["steps"] == 6


def test_a_full_disk_leaves_the_last_checkpoint_whole(recipe, capsys):
    pdfnet("train", recipe)
    run = recipe.parent / "run"
    before = (run / "checkpoint.pt").read_bytes()
    (run / "results.json").unlink()
    (run / ".checkpoint.pt.partial").symlink_to("/dev/full")
    assert pdfnet("train", recipe, "steps=6") == 1 and "No space left" in capsys.readouterr().err
    assert (run / "checkpoint.pt").read_bytes() == before
    assert pdfnet("train", recipe, "steps=6") == 0


@pytest.mark.parametrize(("content", "cause"), [(b"junk", "damaged"), ({"version": 2}, "format 2")])
def test_a_checkpoint_that_cannot_be_read_is_named(recipe, capsys, content, cause):
    (path := recipe.parent / "run/checkpoint.pt").parent.mkdir()
    path.write_bytes(content) if isinstance(content, bytes) else torch.save(content, path)
    assert pdfnet("train", recipe) == 1 and cause in capsys.readouterr().err


def test_a_time_budget_ends_the_run(recipe):
    assert pdfnet("train", recipe, "steps=null", "minutes=0.005") == 0
    assert results(recipe)["seconds"] >= 0.3


def test_awkward_data_trains(recipe, caplog):
    """Mixed sizes, a mask that is all void, an absent class, an odd last batch, and one image."""
    site = recipe.parent / "site"
    (site / "classes.txt").write_text("grass\nmud\nwater\nsnow\n")
    cv2.imwrite(str(site / "images/0.png"), np.zeros((9, 131, 3), np.uint8))
    cv2.imwrite(str(site / "masks/0.png"), np.full((9, 131), 255, np.uint8))
    (site / "one.txt").write_text("1\n")
    for number, options in enumerate(
        (["augment=null"], ["augment=null", "train.0.per_batch=1"], ["train.0.split=one"])
    ):
        assert pdfnet("train", recipe, f"output={number}", *options) == 0
        assert "snow" not in results(recipe, str(number))["scores"]["site val"]["class_iou"]
    assert "in no frame" in caplog.text


def test_bad_data_stops_the_run_before_its_first_step(recipe, capsys):
    (recipe.parent / "site/masks/4.png").write_text("not a picture")
    assert pdfnet("train", recipe) == 1 and "4.png" in capsys.readouterr().err
    assert not (recipe.parent / "run").exists()


def test_fine_tuning_keeps_what_fits_and_the_terms(recipe):
    default, tuning = (
        read_model("default"),
        ["architecture=null", "start_from=default", "optimizer.rate=0"],
    )
    assert pdfnet("train", recipe, *tuning) == 0
    tuned, name = read_model("run/model.safetensors"), "stages.2.1.mix.conv.weight"
    assert np.array_equal(tuned.tensors[name], default.tensors[name])
    assert Segmenter("run/model.safetensors").classes == ("grass", "mud", "water")
    assert tuned.about["terms"] == default.about["terms"]
    (recipe.parent / "site/classes.txt").write_text("\n".join(default.classes.names))
    assert pdfnet("train", recipe, *tuning, "output=same") == 0
    name = "classifier.weight"
    assert np.array_equal(read_model("same/model.safetensors").tensors[name], default.tensors[name])


def test_a_plateau_halves_the_rate_and_the_best_weights_are_kept(recipe):
    mask = "site/masks/4.png"
    cv2.imwrite(mask, (cv2.imread(mask, -1) + 1) % 3)
    options = ["schedule.name=plateau", "schedule.patience=1", "steps=null", "epochs=15"]
    assert pdfnet("train", recipe, *options) == 0
    state, name = torch.load("run/checkpoint.pt"), "classifier.weight"
    assert state["progress"]["step"] == 30 and state["progress"]["halvings"] >= 1
    assert np.array_equal(read_model("run/model.safetensors").tensors[name], state["best"][name])


def test_subsets_are_those_of_random_split(tmp_path):
    from pdfnet_core.training.frames import Frames
    from pdfnet_core.training.recipe import TrainingSource

    masks = write_site(tmp_path, frames=9)
    frames = Frames(TrainingSource("folder", str(tmp_path), "all", subset=3), Store(tmp_path))
    expected, _ = torch.utils.data.random_split(masks, [3, 6], torch.Generator().manual_seed(42))
    assert np.array_equal([frames.read(index)[1] for index in range(3)], list(expected))


def test_a_study_resumes_and_reports(recipe, capsys):
    pytest.importorskip("segmentation_models_pytorch")
    study = {"output": "study", "recipe": "recipe.yaml", "models": ["pdfnet3-2s", "mobilenet-v2"]}
    (recipe.parent / "study.yaml").write_text(yaml.safe_dump(study | {"subsets": [4, 2]}))
    (recipe.parent / "site/classes.txt").write_text("a|b\n<mud>\nwater\n")
    assert pdfnet("study", "study.yaml", "set.steps=2") == 0
    kept = recipe.parent / "study/pdfnet3-2s-4-seed0/results.json"
    written = kept.stat().st_mtime_ns
    shutil.rmtree(recipe.parent / "study/pdfnet3-2s-2-seed0")
    assert pdfnet("study", "study.yaml", "set.steps=2") == 0 and kept.stat().st_mtime_ns == written
    rows = list(csv.DictReader((recipe.parent / "study/results.csv").read_text().splitlines()))
    assert [(row["model"], row["frames"]) for row in rows] == [
        (m, n) for n in "42" for m in study["models"]
    ]
    assert r"| a\|b | \<mud\> |" in (recipe.parent / "study/results.md").read_text()
    assert pdfnet("study", "study.yaml", "set.steps=3") == 1
    assert "another steps" in capsys.readouterr().err


def test_the_papers_studies_hold_its_grids():
    runs = {path.stem: read_study(path)[1] for path in (ROOT / "config/studies").glob("table*")}
    assert {k: len(v) for k, v in runs.items()} == {
        "table1": 12,
        "table2-and-4": 80,
        "table3": 66,
        "table5": 20,
    }
    momentum = {recipe.architecture: recipe.optimizer.momentum for recipe in runs["table3"]}
    assert (momentum["unet"], momentum["pdfnet3"]) == (0.9, 0.7)


def test_no_batch_norm_is_left_with_a_vanishing_variance(recipe):
    pdfnet("train", recipe)
    state, name = torch.load("run/checkpoint.pt"), "stages.1.0.refine1.norm.running_var"
    state["network"][name][0] = 0
    torch.save(state, "run/checkpoint.pt")
    (recipe.parent / "run/results.json").unlink()
    assert pdfnet("train", recipe) == 0
    for model in ("run/model.safetensors", "default"):
        variances = [t for key, t in read_model(model).tensors.items() if key.endswith("_var")]
        assert all(t.min() > 0.0005 * np.median(t) for t in variances)


def test_the_average_is_what_a_run_leaves_and_workers_change_nothing(recipe):
    options = ["steps=25", "average=10", "schedule.decay_share=0.01", "augment.rain=0.5"]
    options += ["augment.dark=0.5", "augment.glare=0.5", "augment.stretch=1.3", "augment.roll=4"]
    for workers in (0, 2):
        assert pdfnet("train", recipe, *options, f"workers={workers}", f"output={workers}") == 0
    alone, helped = (read_model(f"{run}/model.safetensors").tensors for run in "02")
    state, name = torch.load("0/checkpoint.pt"), "classifier.weight"
    assert np.array_equal(alone[name], helped[name])
    assert np.array_equal(alone[name], state["average"][1][-1])
    assert 0 < np.abs(alone[name] - state["network"][name].numpy()).max() < 0.1


def test_tensorboard_reads_the_curves_and_pictures(recipe):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    assert pdfnet("train", recipe) == 0
    board = EventAccumulator("run/tensorboard").Reload()
    (point,), (picture,) = board.Scalars("site val/mIoU"), board.Images("site val")
    assert point.value == pytest.approx(results(recipe)["scores"]["site val"]["miou"])
    assert (point.step, picture.width) == (4, 96)


def test_ten_times_the_frames_take_no_more_memory(tmp_path):
    from pdfnet_core.training.frames import Frames
    from pdfnet_core.training.recipe import TrainingSource

    peaks = []
    for count in (4, 40):
        masks = write_site(tmp_path / str(count), count, (480, 320))
        tracemalloc.start()
        frames = Frames(TrainingSource("folder", str(count), "all"), Store(tmp_path))
        index, label, (x, y) = frames.rare_spot(np.random.default_rng(0))
        assert frames.read(index)[1][y, x] == masks[index][y, x] == label
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_the_processes_of_a_run_leave_half_of_the_disk_free(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=8000)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    stores = [Store(tmp_path, processes=4) for _ in range(4)]
    for store in stores:
        while not store.full:
            store.add(np.zeros(100, np.uint8))
    assert sum(store.file.tell() for store in stores) == 4000


def test_a_folders_terms_pass_to_the_model(recipe):
    (recipe.parent / "site/terms.txt").write_text("\ufeffOurs: CC0\r\n\r\nTheirs: CC BY\r\n")
    assert pdfnet("train", recipe) == 0
    assert read_model("run/model.safetensors").about["terms"] == ["Ours: CC0", "Theirs: CC BY"]
