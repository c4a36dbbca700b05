import json

import numpy as np
import pytest

from helpers import pdfnet, street
from pdfnet_core import Segmenter
from pdfnet_core.detection.detection import Detection
from pdfnet_core.detection.objects import find_objects
from pdfnet_core.evaluation.matching import ANY_SIZE, SIZES, Matches, Truth
from pdfnet_core.images import write_image

LIGHT = "traffic light"


def coco(frames, size=(400, 400)):
    """`frames` holds the truths of 0.png, 1.png and so on, all of one class."""
    truths = [(index, truth) for index, own in enumerate(frames) for truth in own]
    images = [{"id": index, "file_name": f"a\\{index}.png"} for index in range(len(frames))]
    return {
        "images": [image | {"width": size[0], "height": size[1]} for image in images],
        "categories": [{"id": 1, "name": truths[0][1].name}],
        "annotations": [
            {"id": number, "image_id": index, "category_id": 1, "iscrowd": int(truth.is_crowd)}
            | {"bbox": list(truth.box), "area": truth.box[2] * truth.box[3]}
            for number, (index, truth) in enumerate(truths, 1)
        ],
    }


def test_a_tiny_truth_is_neither_hit_nor_miss_and_its_detection_is_not_false():
    truths = [
        Truth(LIGHT, (x, 0, side, 30)) for x, side in ((0, 12), (50, 11), (99, 11), (150, 20))
    ]
    found = [Detection(LIGHT, 0.9, (x, 0, 11, 30)) for x in (0, 1, 50, 300)]
    (matches := Matches()).add(truths, found)
    ranking = matches.rankings()[LIGHT]
    assert ranking.rates(0.5) == pytest.approx({"precision": 1 / 3, "recall": 1 / 2, "f1": 2 / 5})
    assert ranking.false(0.5) == [(0, found[1]), (0, found[3])]
    assert ranking.missed(0.5) == [(0, truths[3])]


def test_average_precision_is_that_of_pycocotools():
    oracle = pytest.importorskip("pycocotools.cocoeval")
    rng, matches, results = np.random.default_rng(0), Matches(excuse_tiny=False), []
    for frame in range(30):
        boxes = np.c_[rng.integers(0, 200, (8, 2)), 2 ** rng.uniform(2.5, 7.5, (8, 2)) // 1]
        moved = (boxes[rng.integers(0, 8, 12)] * rng.normal(1, 0.12, (12, 4))).round().tolist()
        found = [Detection(LIGHT, round(rng.random(), 2), tuple(box)) for box in moved]
        matches.add([Truth(LIGHT, tuple(b), rng.random() < 0.05) for b in boxes.tolist()], found)
        entry = {"image_id": frame, "category_id": 1}
        results += [entry | {"bbox": list(d.box), "score": d.score} for d in found]
    truth = pytest.importorskip("pycocotools.coco").COCO()
    truth.dataset = coco([truths for truths, _ in matches.frames]) | {"info": {}}
    truth.createIndex()
    theirs = oracle.COCOeval(truth, truth.loadRes(results), "bbox")
    theirs.params.iouThrs = np.array([0.3])
    theirs.evaluate()
    theirs.accumulate()
    ours = [matches.rankings(a)[LIGHT].average_precision() for a in (ANY_SIZE, *SIZES.values())]
    assert ours == pytest.approx(theirs.eval["precision"][0, :, 0, :, -1].mean(0).tolist())
    assert min(ours) > 0 and max(ours) < 1


@pytest.fixture
def site(tmp_path):
    """One frame, whose boxes are the model's cars and one that is not there."""
    pytest.importorskip("matplotlib.figure")
    write_image(tmp_path / "images/0.png", rgb := street(640, 192))
    found = (segmenter := Segmenter())(rgb)
    cars = find_objects(
        found.labels, found.confidence, segmenter.classes, ["car"], box_maps=found.box_maps
    )
    truths = [Truth("car", box) for box in (*(car.box for car in cars), (0, 0, 40, 40))]
    (tmp_path / "boxes.json").write_text(json.dumps(coco([truths], (640, 192))), "utf-8-sig")
    return sum(not truth.is_tiny for truth in truths[:-1])


def test_the_command_needs_no_masks(tmp_path, site, capsys):
    outputs = ["--json", "scores.json", "--pictures", "pictures"]
    assert pdfnet("evaluate", "--dataset", "folder", "--root", tmp_path, *outputs) == 0
    cars = json.loads((tmp_path / "scores.json").read_text())["boxes"]["car"]["all"]
    assert site and (cars["precision"], cars["recall"]) == (1, site / (site + 1))
    assert "max_pixels 524288" in capsys.readouterr().out
    assert {p.name for p in tmp_path.glob("pictures/*")} == {"objects.jpg", "precision-recall.png"}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"car"', '"auto"', "none of the boxes' (auto)"),
        ("0.png", "9.png", "none of the split's images"),
        ('"bbox"', '"box"', "lacks 'bbox'"),
        ("40, 40", "NaN, 40", "is no left, top"),
        ('"width": 640', '"width": 640000', "past the limit"),
    ],
)
def test_wrong_boxes_are_named(tmp_path, site, capsys, old, new, cause):
    path = tmp_path / "boxes.json"
    path.write_text(path.read_text().replace(old, new))
    assert pdfnet("evaluate", "--dataset", "folder", "--root", tmp_path) == 1
    assert cause in capsys.readouterr().err
