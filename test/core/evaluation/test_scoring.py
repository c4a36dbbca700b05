import json
import subprocess
import sys

import numpy as np
import pytest

from pdfnet_core.classes import CAMVID, CITYSCAPES, VOID, class_mapping
from pdfnet_core.engines.segmentation import Segmentation
from pdfnet_core.evaluation.metrics import Calibration, Confusion
from pdfnet_core.evaluation.objects import ObjectCounts
from pdfnet_core.evaluation.true_objects import true_objects
from pdfnet_core.model_file import read_model


def test_void_is_left_out_of_the_truth_and_is_a_miss_when_predicted():
    confusion = Confusion(["a", "b", "absent"])
    confusion.add(np.uint8([0, 0, 0, 1, 1, VOID]), np.uint8([0, VOID, 1, 1, 2, 0]))
    assert confusion.iou({n: [n] for n in confusion.names}) == pytest.approx(
        {"a": 100 / 3, "b": 100 / 3}
    )


def test_our_classes_merge_into_all_of_camvids():
    merged = class_mapping(CITYSCAPES.names, CAMVID.names)
    assert set(merged) == set(range(11))
    assert CAMVID.names[merged[CITYSCAPES.names.index("traffic light")]] == "sign"


def test_objects_match_at_a_box_iou_of_three_tenths():
    truth, predicted = np.zeros((2, 100, 100), np.uint8)
    truth[:, 10:14] = truth[:, 50:54] = truth[:, 90:94] = 1
    predicted[:30, 10:14] = predicted[:, 51:55] = predicted[:29, 90:94] = 1
    counts = ObjectCounts(["road", "pole"])
    counts.add(truth, Segmentation(predicted, np.full_like(truth, 255)))
    assert counts.scores()["pole"]["f1"] == pytest.approx(2 / 3)


def test_a_true_poles_pieces_are_joined_where_one_is_above_another():
    truth = np.zeros((200, 100), np.uint8)
    truth[:20, 10:14] = truth[40:90, 13:17] = truth[95:99, 14:16] = truth[180:, 10:14] = 1
    truth[:20, 50:54] = truth[25:45, 54:58] = 1
    assert sorted(found.box for found in true_objects(truth, ["road", "pole"])) == [
        (10, 0, 7, 99),
        (10, 180, 4, 20),
        (50, 0, 4, 20),
        (54, 25, 4, 20),
    ]


def test_the_curve_shows_what_each_threshold_keeps():
    truth, predicted = np.zeros((2, 100, 100), np.uint8)
    confidence = np.full_like(truth, 255)
    truth[:, 10:14] = predicted[:, 10:14] = 1
    predicted[:, 70:74], confidence[:, 70:74] = 1, 150
    counts = ObjectCounts(["road", "pole"])
    counts.add(truth, Segmentation(predicted, confidence))
    f1 = {point["min_chance"]: point["f1"] for point in counts.curve()}
    assert [f1[0.1], f1[0.9]] == pytest.approx([2 / 3, 1])


def test_too_much_and_too_little_confidence_do_not_cancel():
    calibration = Calibration()
    calibration.add(np.uint8([255, 255, 51, 51]), np.array([True, False, True, False]))
    assert calibration.error() == pytest.approx((50 + 30) / 2)


@pytest.mark.parametrize(("model", "least"), [("default", 50), ("fast", 44)])
def test_a_shipped_model_scores_what_its_file_says(data, tmp_path, model, least):
    pytest.importorskip("matplotlib")
    split = ["--dataset", "kitti", "--root", data / "kitti_semantics", "--split", "val"]
    options = ["--model", model, "--json", tmp_path / "scores.json", "--pictures", tmp_path]
    # As in training, since `auto` differs between processors.
    options += ["--precision", "fp32"]
    subprocess.run([sys.executable, "-m", "pdfnet_core.evaluate", *split, *options], check=True)
    scores = json.loads((tmp_path / "scores.json").read_text())
    stated = read_model(model).about["scores"]["kitti val"]
    assert scores["miou"] >= least
    assert scores["class_iou"] == pytest.approx(stated["class_iou"], abs=0.2)
    assert (tmp_path / "objects.jpg").exists()
    assert (tmp_path / "confusion.png").exists() and len(list(tmp_path.glob("worst-*"))) == 5
