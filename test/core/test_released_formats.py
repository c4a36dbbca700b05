"""Files in every format that has been released, as that release wrote them.

Their weights are rounded to one bit, or repeat, so that the archives are small.
"""

import json
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest

from helpers import ROOT, pdfnet
from pdfnet_core import Segmenter
from pdfnet_core.detection.boxes import find_boxes
from pdfnet_core.detection.reader import Reader
from pdfnet_core.images import read_rgb
from pdfnet_core.model_file import read_model_or_teacher
from pdfnet_core.recordings.inputs import open_input


@pytest.fixture(autouse=True)
def unpacked(outside_the_checkout):
    subprocess.run(["tar", "-xf", ROOT / "test/released/formats-1.tar.xz"], check=True)


def test_a_model_file_gives_the_same_result():
    segmenter = Segmenter("run/model.safetensors", "cpu")
    confidence = segmenter(read_rgb(Path("site/images/0.png"))).confidence
    assert segmenter.classes == ("grass", "mud", "open water")
    assert np.abs(confidence.astype(int) - cv2.imread("confidence.png", -1)).max() <= 1


def test_a_model_file_with_boxes_gives_the_same_boxes():
    subprocess.run(["tar", "-xf", ROOT / "test/released/model-2.tar.xz"], check=True)
    found = Segmenter("model-2.safetensors", "cpu", precision="fp32")(read_rgb(Path("frame.png")))
    boxes = find_boxes(found.box_maps, found.labels.shape, ["car"])
    stored = json.loads(Path("boxes.json").read_text())
    assert stored and [list(own.box) for own in boxes] == [box for box, _ in stored]
    assert [own.score for own in boxes] == pytest.approx([score for _, score in stored], abs=1e-3)


def test_a_reader_gives_the_same_readings_and_its_run_resumes(caplog):
    subprocess.run(["tar", "-xf", ROOT / "test/released/reader-1.tar.xz"], check=True)
    rgb = read_rgb(Path("crops/dead end/0.png"))
    readings = Reader("reader.safetensors")(rgb, [(4, 4, 16, 16)] * 2, [False, True])
    for own, stored in zip(readings, json.loads(Path("readings.json").read_text()), strict=True):
        assert [own.real, *own.chances] == pytest.approx(stored, abs=1e-3)
    pytest.importorskip("torch")
    assert pdfnet("train", "reader-recipe.yaml") == 0 and "carrying on from step 3" in caplog.text
    assert Reader("added/reader.safetensors").kinds == ("stop", "yield", "dead end")


def test_a_teachers_head_gives_the_same_result():
    torch = pytest.importorskip("torch")
    from pdfnet_core.models.teacher import restore_head

    subprocess.run(["tar", "-xf", ROOT / "test/released/teacher-1.tar.xz"], check=True)
    teacher, frame = read_model_or_teacher("teacher.safetensors"), np.load("teacher-frame.npz")
    features = torch.from_numpy(frame["features"])
    found = restore_head(teacher, 4).probabilities(features, frame["rgb"], (8, 8))
    assert teacher.classes.names == ("grass", "mud", "open water")
    assert np.allclose(found, frame["probabilities"], atol=0.01)


@pytest.mark.parametrize("recipe", ["recipe.yaml", "run/recipe.yaml"])
def test_a_run_resumes_on_its_data_folder(recipe, caplog):
    pytest.importorskip("torch")
    assert pdfnet("train", recipe, "steps=5") == 0 and "resuming run at step 3" in caplog.text
    assert json.loads(Path("run/results.json").read_text())["steps"] == 5


def test_a_study_reads():
    pytest.importorskip("torch")
    from pdfnet_core.training.study import read_study

    assert [run.train[0].subset for run in read_study(Path("study.yaml"))[1]] == [1, 2]


def test_a_result_folder_opens_and_can_be_overwritten(tmp_path):
    pytest.importorskip("rosbags")
    subprocess.run(["tar", "-xf", ROOT / "test/released/results-1.tar.xz"], check=True)
    out = tmp_path / "results"
    labels = cv2.imread("results/labels/0.png", -1)
    (recorded,) = open_input(out / "bag", "/pdfnet/labels").items()
    assert np.array_equal(recorded.read()[..., 0], labels)
    assert pdfnet("segment", "site/images/1.png", "--out", out, "--overwrite") == 0
    assert [path.name for path in (out / "labels").iterdir()] == ["1.png"]
    pytest.importorskip("pycocotools")
    from pdfnet_core.datasets import open_dataset

    assert np.array_equal(open_dataset("folder", out, "all").read(0)[1], labels)
