import cv2
import numpy as np
import pytest

from pdfnet_core.perception.detect import detect, paint_instances


def test_boxes_scores_and_thresholds():
    labels, confidence = np.zeros((50, 80), np.uint8), np.full((50, 80), 255, np.uint8)
    labels[0:40, 3:5], labels[10:16, 74:80], labels[45:47, 20:22] = 1, 2, 1
    confidence[10:16, 74:80] = 153
    wanted = {"pole": 1, "sign": 2}
    pole, sign = detect(labels, confidence, wanted, 5, 0.5)
    assert (pole.name, pole.box, pole.center, pole.score) == ("pole", (3, 0, 2, 40), (4, 20), 1)
    assert (sign.box, sign.score) == ((74, 10, 6, 6), pytest.approx(0.6))
    assert (
        detect(labels, confidence, wanted, 37, 0.5)
        == detect(labels, confidence, wanted, 5, 0.7)
        == [pole]
    )


def test_regions_are_the_connected_components():
    mask = (np.random.default_rng(0).random((60, 90)) < 0.45).astype(np.uint8)
    stats = cv2.connectedComponentsWithStats(mask)[2][1:].tolist()
    found = detect(mask, mask, {"pole": 1}, 4, 0)
    assert sorted(d.box for d in found) == sorted(tuple(s[:4]) for s in stats if s[4] >= 4)


def test_instances_hold_each_detections_own_pixels():
    labels = np.zeros((20, 30), np.uint8)
    labels[2:18, 3], labels[2, 3:20], labels[8:12, 8:12] = 1, 1, 2
    found = detect(labels, 255 - labels, {"pole": 1, "sign": 2}, 1, 0)
    instances = paint_instances(found, labels.shape)
    assert instances.dtype == np.uint16
    assert (instances == labels).all()
