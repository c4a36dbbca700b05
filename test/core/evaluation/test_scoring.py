import json
import subprocess
import sys

import numpy as np
import pytest

from pdfnet_core.classes import CAMVID, CITYSCAPES, VOID, class_mapping
from pdfnet_core.evaluation.metrics import Calibration, Confusion
from pdfnet_core.evaluation.objects import ObjectCounts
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


def test_objects_match_once_at_a_box_iou_of_three_tenths():
    truth, predicted = np.zeros((2, 100, 100), np.uint8)
    truth[:, 10:14] = truth[:, 50:54] = truth[:, 90:94] = 1
    predicted[:45, 10:14] = predicted[55:, 10:14] = predicted[:, 51:55] = predicted[:25, 90:94] = 1
    counts = ObjectCounts(["road", "pole"])
    counts.add(truth, predicted, np.full_like(truth, 255))
    assert counts.scores() == {
        "pole": pytest.approx({"precision": 1 / 2, "recall": 2 / 3, "f1": 4 / 7})
    }


def test_the_curve_shows_what_each_threshold_keeps():
    truth, predicted = np.zeros((2, 100, 100), np.uint8)
    confidence = np.full_like(truth, 255)
    truth[:, 10:14] = predicted[:, 10:14] = truth[:5, 30:33] = predicted[:5, 30:33] = 1
    predicted[:, 70:74], confidence[:, 70:74] = 1, 115
    counts = ObjectCounts(["road", "pole"])
    counts.add(truth, predicted, confidence)
    f1 = {(point["min_area"], point["min_score"]): point["f1"] for point in counts.curve()}
    assert [f1[10, 0.5], f1[10, 0.4], f1[20, 0.5]] == pytest.approx([1, 4 / 5, 2 / 3])


def test_too_much_and_too_little_confidence_do_not_cancel():
    calibration = Calibration()
    calibration.add(np.uint8([255, 255, 51, 51]), np.array([True, False, True, False]))
    assert calibration.error() == pytest.approx((50 + 30) / 2)


def test_the_default_model_scores_what_its_file_says(data, tmp_path):
    pytest.importorskip("matplotlib")
    split = ["--dataset", "kitti", "--root", data / "kitti_semantics", "--split", "val"]
    outputs = ["--json", tmp_path / "scores.json", "--pictures", tmp_path]
    subprocess.run([sys.executable, "-m", "pdfnet_core.evaluate", *split, *outputs], check=True)
    scores = json.loads((tmp_path / "scores.json").read_text())
    stated = read_model("default").about["scores"]["kitti val"]
    assert scores["miou"] >= 45 and scores["class_iou"] == pytest.approx(
        stated["class_iou"], abs=0.2
    )
    assert (tmp_path / "confusion.png").exists() and len(list(tmp_path.glob("worst-*"))) == 5
