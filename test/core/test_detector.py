import json
import subprocess
import sys

import numpy as np
import pytest

from helpers import pdfnet, street
from pdfnet_core import Detector, PdfnetError
from pdfnet_core.images import write_image


def test_it_gives_what_pdfnet_segment_gives(tmp_path):
    frames = [np.roll(street(1242, 375), 3 * step, axis=1) for step in range(4)]
    for step, rgb in enumerate(frames):
        write_image(tmp_path / f"in/{step}.png", rgb)
    assert pdfnet("segment", tmp_path / "in", "--out", tmp_path / "out", "--no-bag") == 0
    lines = (tmp_path / "out/detections.jsonl").read_text().splitlines()
    detector = Detector()
    for rgb, line in zip(frames, lines, strict=True):
        written = [
            (d["id"], d["class"], d["score"], d["box"]) for d in json.loads(line)["detections"]
        ]
        found = [(d.id, d.name, round(d.score, 3), list(d.box)) for d in detector(rgb).detections]
        assert found and found == written


def test_one_photograph_has_detections_with_masks_and_an_overlay():
    rgb = street(1242, 375).copy()
    result = Detector()(rgb)
    assert result.labels.shape == result.confidence.shape == rgb.shape[:2]
    assert result.detections and all(d.mask.shape == d.box[:1:-1] for d in result.detections)
    overlay = result.overlay()
    rgb[:] = 0
    assert overlay.shape == rgb.shape and np.array_equal(result.overlay(), overlay)


def test_it_takes_the_nodes_parameters(tmp_path):
    rgb = street(1242, 375)
    assert {d.name for d in Detector(classes=["Car"])(rgb).detections} == {"car"}
    write_image(tmp_path / "mask.png", np.full((375, 1242), 255, np.uint8))
    assert not Detector(ignore_mask=tmp_path / "mask.png")(rgb).detections


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [({"min_chanse": 0.5}, "min_chance"), ({"min_chance": 2}, "min_chance")],
)
def test_a_wrong_parameter_is_named(parameters, cause):
    with pytest.raises(PdfnetError, match=cause):
        Detector(**parameters)


def test_it_needs_neither_torch_nor_ros():
    program = """
import sys
import numpy as np
from pdfnet_core import Detector
assert not Detector(engine="cpu")(np.zeros((90, 160, 3), np.uint8)).detections
assert not {"torch", "rclpy", "rosbags"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
