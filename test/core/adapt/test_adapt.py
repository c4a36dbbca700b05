"""`pdfnet adapt` from end to end, on stripes, and with an encoder of random weights."""

import json
import re
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from helpers import pdfnet, random_model, street, write_site
from pdfnet_core import Segmenter
from pdfnet_core.classes import CITYSCAPES, MOVABLE, VOID
from pdfnet_core.files import exclusive
from pdfnet_core.images import read_rgb, write_image
from pdfnet_core.model_file import read_model, read_model_or_teacher, write_model
from pdfnet_core.signals import Terminated
from pdfnet_core.tensor_file import checksum
from stop_helpers import MOMENTS, in_every_way, stopped

torch = pytest.importorskip("torch")
pytest.importorskip("tensorboard")
pytest.importorskip("transformers")
from pdfnet_core.adapt import choosing, site_teacher, student
from pdfnet_core.adapt.job import Request
from pdfnet_core.adapt.site import open_site
from pdfnet_core.teacher import labelling
from pdfnet_core.training import merging
from pdfnet_core.training.loop import train

CLASSES = "grass\n<b>mud</b>\nwater\n"


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr(site_teacher, "_MOST_STEPS", 30)
    monkeypatch.setattr(site_teacher, "_CROPS", 2)
    monkeypatch.setattr(student, "_STEPS_A_FRAME", 0)
    monkeypatch.setattr(student, "_LEAST_STEPS", 40)
    monkeypatch.setattr(student, "_AUGMENT", {"crop": [48, 48], "grey": 0, "color": 0.1})
    monkeypatch.setattr(student, "_LARGER_CROPS", {})
    monkeypatch.setattr(merging, "_STEPS", 100)
    threads = torch.get_num_threads(), cv2.getNumThreads()
    yield
    torch.set_num_threads(threads[0])
    cv2.setNumThreads(threads[1])


def write_cones(frames):
    """Streets with an orange square, which alone is painted."""
    Path("site").mkdir()
    Path("site/classes.txt").write_text("background\ncone\n")
    for index in range(frames):
        rgb, mask = street().copy(), np.zeros((96, 320), np.uint8)
        mask[60:84, 40 * index + 20 :][:, :24] = 1
        rgb[mask == 1] = 255, 0, 255
        write_image(Path(f"site/images/{index}.png"), rgb)
        write_image(Path(f"site/masks/{index}.png"), mask)


def test_from_scratch_through_a_teacher_after_a_stop(encoder, monkeypatch, capsys):
    write_site(Path("site"), frames=6, classes=CLASSES)
    Path("site/val.txt").write_text("3\n4\n5\n")
    for index in range(4):
        write_image(
            Path(f"drive/{index}.png"),
            np.rot90(read_rgb(Path(f"site/images/{index % 3}.png"))).copy(),
        )
    write_image(Path("drive/twin.png"), read_rgb(Path("site/images/4.png")))
    write_image(Path("drive/labelled.png"), read_rgb(Path("site/images/1.png")))
    arguments = ["adapt", "site", "--unlabelled", "drive", "--out", "my site's", "--from-scratch"]
    with monkeypatch.context() as patch:
        patch.setattr(student, "train", lambda _: (_ for _ in ()).throw(Terminated))
        assert pdfnet(*arguments) == 143
    with monkeypatch.context() as patch:
        patch.setattr(site_teacher, "Encoder", None)
        assert pdfnet(*arguments) == 0
    assert "model:='" in capsys.readouterr().out
    about, page = (
        read_model("my site's/model.safetensors").about,
        Path("my site's/report.html").read_text(),
    )
    assert about["training_data"] == ["site (3 labelled frames)", "drive (5 model-labelled frames)"]
    assert about["terms"] == [site_teacher.ENCODER_TERMS]
    assert about["scores"]["3 held-back frames"]["miou"] > 60
    assert "&lt;b&gt;mud" in page and "<b>mud" not in page and "look the same" in page
    assert all(own.startswith("data:") for own in re.findall(r'src="(.*?)"', page))
    assert len(list(Path("my site's/label-next/masks").iterdir())) == 4
    before = Path("my site's/model.safetensors").read_bytes()
    assert pdfnet(*arguments) == 0 and pdfnet(*arguments[:-1]) == 1
    assert Path("my site's/model.safetensors").read_bytes() == before


def test_a_class_is_added_and_nothing_is_forgotten(capsys):
    write_cones(4)
    assert pdfnet("adapt", "site", "--out", "out") == 1
    assert "--unpainted unlabelled" in capsys.readouterr().err and not Path("out").exists()
    assert pdfnet("adapt", "site", "--out", "out", "--unpainted", "unlabelled") == 0
    rgb, cone = read_rgb(Path("site/images/2.png")), cv2.imread("site/masks/2.png", -1) == 1
    old, new = (Segmenter(own, precision="fp32") for own in ("default", "out/model.safetensors"))
    labels = new(rgb).labels
    assert new.classes == (*CITYSCAPES.names, "cone")
    assert (cone & (labels == 19)).sum() > 0.5 * (cone | (labels == 19)).sum()
    assert (labels == old(rgb).labels)[labels != 19].mean() > 0.999
    page = Path("out/report.html").read_text()
    assert "too few labelled frames" in page and "No teacher was used" in page
    assert set(read_model("default").about["terms"]) <= set(
        read_model("out/model.safetensors").about["terms"]
    )


def test_without_the_teachers_extra_it_fine_tunes_and_says_so(monkeypatch, caplog):
    write_cones(2)
    monkeypatch.setitem(sys.modules, "transformers", None)
    monkeypatch.setattr(student, "_LEAST_STEPS", 2)
    assert (
        pdfnet(
            "adapt",
            "site",
            "--unlabelled",
            "site/images",
            "--out",
            "out",
            "--unpainted",
            "background",
        )
        == 0
    )
    assert "pip install transformers" in caplog.text
    assert Segmenter("out/work/adapted.safetensors").classes == ("background", "cone")


def write_streets(covering):
    """Streets that `start.safetensors`, a model with boxes, labels perfectly once it is merged."""
    start = read_model("fast")
    boxed = random_model(start.architecture.name, len(start.classes.names), boxes=("person", "car"))
    boxes = {name: own for name, own in boxed.tensors.items() if name.startswith("boxes.")}
    start = replace(start, tensors=start.tensors | boxes, boxes=boxed.boxes)
    write_model(start, Path("start.safetensors"))
    names = list(dict.fromkeys(map(covering, start.classes.names)))
    table = np.array([names.index(covering(name)) for name in start.classes.names], np.uint8)
    segmenter = Segmenter("start.safetensors", threads=1)
    for index, rgb in enumerate((street(), street()[:, ::-1].copy())):
        write_image(Path(f"site/images/{index}.png"), rgb)
        write_image(Path(f"site/masks/{index}.png"), table[segmenter(rgb).labels])
    Path("site/classes.txt").write_text("\n".join(names))
    return start


def test_a_worse_model_is_not_handed_over(monkeypatch, caplog):
    start = write_streets(lambda name: "<hazard>" if name in MOVABLE else name)
    monkeypatch.setattr(student, "_LEAST_STEPS", 1)
    arguments = ["adapt", "site", "--out", "out", "--model", "start.safetensors"]
    assert pdfnet(*arguments) == 0
    assert re.search("'<hazard>' covers the model's .*car, truck, bus", caplog.text)
    result, adapted = map(read_model, ("out/model.safetensors", "out/work/adapted.safetensors"))
    assert (result.classes, checksum(result.tensors)) == (start.classes, checksum(start.tensors))
    assert adapted.classes.names[-1] == "<hazard>" and adapted.boxes == start.boxes
    page = Path("out/report.html").read_text()
    assert "scores higher" in page and "&lt;hazard&gt;" in page and "<hazard>" not in page
    caplog.clear()
    assert pdfnet(*arguments) == 0
    assert "give more --minutes" in caplog.text and "is worse" in caplog.text


def test_more_minutes_go_on_within_the_threads_given(monkeypatch, caplog):
    write_site(Path("site"), frames=2)
    write_model(start := random_model(boxes=("person", "car")), Path("start.safetensors"))
    monkeypatch.setattr(student, "_LEAST_STEPS", 10)
    threads = []
    monkeypatch.setattr(
        student,
        "train",
        lambda recipe: (
            threads.append((torch.get_num_threads(), cv2.getNumThreads())) or train(recipe)
        ),
    )
    torch.set_num_threads(2)
    for minutes in (5, 6):
        options = ["--model", "start.safetensors", "--minutes", minutes, "--threads", 1]
        assert pdfnet("adapt", "site", "--out", "out", *options) == 0
    assert "resuming out/work/run-2 at step 10" in caplog.text
    assert threads == [(1, 1)] * 2 and set(re.findall(r"(\d+) threads?\)", caplog.text)) == {"1"}
    assert read_model("out/work/run-2/model.safetensors").about["steps"] == 20
    result = read_model("out/model.safetensors")
    assert result.classes.names == ("grass", "mud", "water") and result.boxes == start.boxes


@pytest.fixture
def judged(monkeypatch):
    """The names of the frames that each round judges by. The rounds themselves are short."""
    rounds, to_judge_by = [], choosing._to_judge_by

    def record(job, site):
        datasets = to_judge_by(job, site)
        unlearnt = datasets.get("held-back") or datasets.get("model-labelled")
        rounds.append({image.stem for image, _ in unlearnt.pairs} if unlearnt else set())
        return datasets

    monkeypatch.setattr(choosing, "_to_judge_by", record)
    monkeypatch.setattr(choosing, "SHARES", (1,))
    monkeypatch.setattr(student, "_LEAST_STEPS", 1)
    monkeypatch.setattr(site_teacher, "_MOST_STEPS", 2)
    write_model(random_model(), Path("start.safetensors"))
    return rounds


def write_noise(folder, numbers):
    for number in numbers:
        rgb = np.random.default_rng(number).integers(256, size=(64, 96, 3), dtype=np.uint8)
        write_image(Path(f"{folder}/{number}.png"), rgb)


@pytest.mark.parametrize(
    ("first_count", "out", "minutes"),
    [(20, "out", 6), (30, "out", 20), (30, "next", 5)],
    ids=["none were set aside", "a new teacher", "a new job"],
)
def test_no_round_judges_by_what_an_earlier_one_was_taught(
    encoder, judged, monkeypatch, first_count, out, minutes
):
    write_site(Path("site"), frames=2)
    write_noise("drive", range(50))
    monkeypatch.setattr(labelling, "_LEAST_SURE", 0)
    monkeypatch.setattr(site_teacher, "_MOST_FRAMES", first_count)
    arguments = ["adapt", "site", "--unlabelled", "drive", "--model"]
    assert pdfnet(*arguments, "start.safetensors", "--out", "out", "--minutes", 5) == 0
    listed = Path("out/work/model-labelled/train.txt").read_text().split()
    monkeypatch.setattr(site_teacher, "_MOST_FRAMES", 50)
    model = "start.safetensors" if out == "out" else "out/work/adapted.safetensors"
    assert pdfnet(*arguments, model, "--out", out, "--minutes", minutes) == 0
    assert len(judged[1]) >= 3 and not judged[1] & {Path(name).stem for name in listed}


def test_a_model_is_not_judged_by_labelled_frames_that_it_has_learnt(judged):
    write_site(Path("site"), frames=15)
    write_noise("site/images", range(15))
    Path("site/train.txt").write_text("0\n")
    Path("site/val.txt").write_text("3\n4\n5\n6\n")
    first = ["adapt", "site", "--model", "start.safetensors", "--out", "out"]
    assert pdfnet(*first) == 0
    Path("site/val.txt").write_text("4\n5\n6\n7\n")
    assert pdfnet(*first, "--minutes", 40) == 1
    second = ["adapt", "site", "--model", "out/work/adapted.safetensors", "--out"]
    assert pdfnet(*second, "with a list") == 0
    for name in ("train.txt", "val.txt"):
        Path("site", name).unlink()
    assert pdfnet(*second, "without one") == 0
    assert judged[1:] == [{"4", "5", "6"}] * 2


def test_a_class_that_only_the_last_frames_show_is_learnt():
    masks = write_site(Path("site"), frames=20)
    Path("site/classes.txt").write_text("grass\nmud\nwater\nwalker\n")
    masks[18][:4, :4] = 3
    write_image(Path("site/masks/18.png"), masks[18])
    site = open_site(Request(Path("site"), Path("out")), None)
    assert [image.stem for image, _ in site.held_back.pairs] == ["16", "17", "19"]
    assert any((labels == 3).any() for _, labels in site.examples(2))


def test_frames_are_held_back_though_labelme_has_corrected_one():
    write_site(Path("site"), frames=15)
    cone = {"label": "cone", "points": [[30, 10], [39, 19]], "shape_type": "rectangle"}
    Path("site/images/0.json").write_text(json.dumps({"imagePath": "0.png", "shapes": [cone]}))
    site = open_site(Request(Path("site"), Path("out")), None)
    assert "cone" in site.classes.names
    assert [image.stem for image, _ in site.held_back.pairs] == ["12", "13", "14"]


def test_the_teacher_decides_only_on_what_is_painted(encoder, monkeypatch):
    write_cones(2)
    monkeypatch.setattr(student, "_LEAST_STEPS", 2)
    monkeypatch.setattr(site_teacher, "_MOST_STEPS", 2)
    monkeypatch.setattr(site_teacher, "_shipped_teacher", lambda _: None)
    write_image(Path("drive/a.png"), street())
    assert (
        pdfnet(
            "adapt", "site", "--unlabelled", "drive", "--out", "out", "--unpainted", "unlabelled"
        )
        == 0
    )
    (taught,) = (
        cv2.imread(str(path), -1) for path in Path("out/work/model-labelled/masks").iterdir()
    )
    others = (taught != 19) & (taught != VOID)
    write_image(Path("as taken.jpg"), street())
    old = Segmenter()(read_rgb(Path("as taken.jpg"))).labels
    assert others.any() and np.array_equal(taught[others], old[others])


def test_a_users_files_and_a_running_job_are_left_alone(capsys):
    write_site(Path("site"))
    write_image(Path("out/work/mine.png"), street())
    assert pdfnet("adapt", "site", "--out", "out") == 1 and "is kept" in capsys.readouterr().err
    with exclusive(Path("other")):
        assert pdfnet("adapt", "site", "--out", "other") == 1
    assert [path.name for path in Path("out").rglob("*.*")] == ["mine.png"]


@in_every_way
def test_a_stopped_job_goes_on(encoder, stop, monkeypatch):
    write_site(Path("site"), frames=2)
    monkeypatch.setattr(student, "_LEAST_STEPS", 4)
    monkeypatch.setattr(site_teacher, "_MOST_STEPS", 2)
    setup = f"""from pdfnet_core.adapt import site_teacher, student
os.environ["PDFNET_ENCODER"], site_teacher._MOST_STEPS = "my encoder", 2
student._STEPS_A_FRAME, student._LEAST_STEPS, student._AUGMENT = 0, 4, {student._AUGMENT}"""
    for moment in range(MOMENTS):
        (out := Path(str(moment))).mkdir()
        (out / "notes.txt").write_text("mine")
        arguments = ["adapt", "site", "--unlabelled", "site/images", "--out", out, "--from-scratch"]
        stopped(arguments, stop, moment, out / "work/features", 3, setup)
        assert all(map(read_model_or_teacher, out.rglob("[!.]*.safetensors")))
        assert pdfnet(*arguments) == 0 and (out / "notes.txt").read_text() == "mine"
        assert read_model(out / "model.safetensors").about["steps"] == 4


def test_a_test_split_is_neither_learnt_nor_judged_by():
    write_site(Path("site"), frames=20)
    Path("site/test.txt").write_text("0\n19\n")
    site = open_site(Request(Path("site"), Path("out")), None)
    used = [image.stem for image, _ in (*site.learnt.pairs, *site.held_back.pairs)]
    assert sorted(used, key=int) == [str(number) for number in range(1, 19)]
