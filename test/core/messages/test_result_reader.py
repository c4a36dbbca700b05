from types import SimpleNamespace

import numpy as np

from pdfnet_core.detection.detection import Detection
from pdfnet_core.frame import Placement
from pdfnet_core.messages.builder import Messages
from pdfnet_core.messages.result_reader import read_detections

BUILD = Messages(lambda _, **fields: SimpleNamespace(**fields), np.asarray)
DETECTIONS = [
    Detection("Sign", 0.5, (1, 2, 30, 40), "1", kind="stop", kind_score=0.9),
    Detection("traffic light", 0.6, (50, 2, 10, 30), "2", "red", state_score=0.8),
    Detection("traffic sign", 0.7, (90, 2, 30, 30), "3"),
]


def test_kinds_and_states_come_back_with_their_own_scores():
    assert read_detections(BUILD.detections(None, DETECTIONS)) == DETECTIONS


def test_they_are_in_the_3d_detections_and_the_markers():
    placed = [Placement(found, (0, 0, 9), (1, 1, 1)) for found in DETECTIONS]
    hypotheses = [
        [(result.hypothesis.class_id, result.hypothesis.score) for result in entry.results[1:]]
        for entry in BUILD.landmarks(None, placed).detections
    ]
    assert hypotheses == [[("stop", 0.9)], [("red", 0.8)], []]
    texts = [own.text for own in BUILD.markers(None, placed).markers if hasattr(own, "text")]
    assert texts == ["stop 1", "red traffic light 2", "traffic sign 3"]
