"""Learning boxes, on frames of red cars that touch each other above a blue bonnet."""

import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from box_helpers import BONNET, SIZE, scene, write_cars
from helpers import pdfnet, random_model
from pdfnet_core import Segmenter
from pdfnet_core.architecture import find_architecture
from pdfnet_core.box_maps import UNCALIBRATED, BoxHead, BoxMaps
from pdfnet_core.classes import VOID
from pdfnet_core.datasets.boxes import Box, BoxedFrame
from pdfnet_core.detection.settings import DetectionSettings
from pdfnet_core.engines.segmentation import Segmentation
from pdfnet_core.frame import Frame
from pdfnet_core.geometry.header import Header
from pdfnet_core.images import write_image
from pdfnet_core.model_file import read_model, write_model
from pdfnet_core.pipeline import ImagePipeline

torch = pytest.importorskip("torch")
pytest.importorskip("tensorboard")
from pdfnet_core.evaluation.box_calibration import calibrate_boxes
from pdfnet_core.training.batches import Batches
from pdfnet_core.training.box_distillation import BoxDistiller
from pdfnet_core.training.box_targets import BoxTargets, TargetBuilder
from pdfnet_core.training.crops import Boxes, Crop, cut, paste
from pdfnet_core.training.frames import EGO_LABEL, Frames
from pdfnet_core.training.learner import Learner
from pdfnet_core.training.recipe import Augment, read_recipe
from pdfnet_core.training.store import Store


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    recipe = write_cars(tmp_path_factory.mktemp("cars"))
    assert pdfnet("train", recipe) == 0
    return recipe.parent


def assert_finds_each_car(model):
    pipeline = ImagePipeline(Segmenter(model), DetectionSettings(("car",), track=False))
    for seed in range(100, 106):
        rgb, _, boxes = scene(seed)
        result = pipeline(Frame(Header(0, ""), rgb))
        assert np.abs(np.subtract(sorted(d.box for d in result.detections), boxes)).max() <= 5
        ignored = result.usable_labels == VOID
        assert ignored[BONNET + 4 :].all() and not ignored[: BONNET - 4].any()


def test_touching_cars_get_a_box_each_and_the_bonnet_is_known(trained):
    assert_finds_each_car(trained / "run/model.safetensors")
    head = read_model(trained / "run/model.safetensors").boxes
    assert head.classes == ("car",) and head.calibration != (UNCALIBRATED,)
    scores = json.loads((trained / "run/results.json").read_text())["scores"]
    assert next(iter(scores.values()))["boxes"]["car"]["all"]["f1"] > 0.9


def test_boxes_outlast_training_on_other_classes_without_boxes(trained):
    site = Path("site")
    write_cars(site)
    (site / "classes.txt").write_text("ground\nobstacle\n")
    onward = ["architecture=null", f"start_from={trained}/run/model.safetensors", "steps=80"]
    unboxed = ["train.0.boxes=null", "train.0.ego_masks=null", "validate=[]"]
    assert pdfnet("train", site / "recipe.yaml", *onward, *unboxed, "optimizer.rate=0.004") == 0
    assert read_model(site / "run/model.safetensors").classes.names == ("ground", "obstacle")
    assert_finds_each_car(site / "run/model.safetensors")


def test_the_fused_step_with_boxes_is_torchs(trained, monkeypatch):
    recipe, grads = read_recipe(trained / "recipe.yaml", ["precision=fp32"]), []
    sources = [Frames(recipe.train[0], Store(Path()))]
    for is_fused in (True, False):
        monkeypatch.setattr("pdfnet_core.training.learner.can_fuse", lambda _, f=is_fused: f)
        learner = Learner(recipe, sources, torch.device("cpu"))
        # Few values near a ReLU's kink, where rounding alone would change the gradient.
        for name, bias in learner.network.named_parameters():
            bias.data += 3 * name.endswith("bias")
        learner.step(
            Batches(sources, recipe, 0, 1, target_builders=learner.target_builders)[0, False], 0
        )
        grads.append({name: p.grad for name, p in learner.network.named_parameters()})
    for part in ("boxes.", "stages."):
        own, reference = (
            torch.cat([grad.flatten() for name, grad in each.items() if name.startswith(part)])
            for each in grads
        )
        assert (own - reference).norm() < 0.01 * reference.norm()


def test_a_run_from_a_model_that_has_gained_boxes_since_resumes_without(trained, caplog):
    model, start = read_model(trained / "run/model.safetensors"), Path("start.safetensors")
    plain = {name: own for name, own in model.tensors.items() if not name.startswith("boxes.")}
    write_model(replace(model, tensors=plain, boxes=None), start)
    command = ["train", trained / "recipe.yaml", "output=run", "architecture=null", "validate=[]"]
    command += [f"start_from={start}", "train.0.boxes=null", "train.0.ego_masks=null"]
    assert pdfnet(*command, "steps=2") == 0
    Path("run/results.json").unlink()
    write_model(model, start)
    assert pdfnet(*command, "steps=3") == 0 and "resuming run at step 2" in caplog.text
    assert read_model("run/model.safetensors").boxes is None


def test_bdd_frames_without_a_mask_teach_their_boxes():
    recipe = write_cars(site := Path("site"))
    (site / "train.txt").write_text("\n".join(map(str, range(6))))
    for mask in site.glob("masks/*"):
        mask.unlink()
    for index in range(4):
        cv2.imwrite(str(site / f"masks/{index}.png"), np.zeros((9, 16), np.uint8))
    frames = Frames(
        read_recipe(recipe, ["train.0.dataset=bdd", "train.0.size=[96, 54]"]).train[0],
        Store(Path()),
    )
    assert len(frames) == 6 and frames.box_counts[:, 0].tolist() == [2] * 6
    assert frames.counts[3].any() and not frames.counts[4].any()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("train.0.boxes=none.json", "none.json not found"),
        ("train.0.boxes=null", "ego_masks are learnt beside boxes"),
        ("train.0.boxes=autos.json", "(Auto, kite) are none of the model's classes"),
        ("architecture=resnet18", "resnet18 cannot learn boxes"),
    ],
)
def test_boxes_that_cannot_be_learnt_are_refused(change, cause, capsys):
    recipe = write_cars(Path("site"))
    Path("autos.json").write_text(Path("site/coco.json").read_text().replace("Car", "Auto"))
    assert pdfnet("train", recipe, change) == 1 and cause in capsys.readouterr().err


def one_box(*edges):
    return Boxes(np.array([edges], float), np.zeros(1, int), np.zeros(1, bool))


def test_a_box_follows_its_object_through_any_crop():
    rng, labels = np.random.default_rng(0), np.zeros((200, 300), np.uint8)
    cv2.ellipse(labels, (200, 60), (20, 30), 0, 0, 360, 1, -1)
    frame = Crop(np.dstack([labels] * 3), labels, one_box(180, 30, 221, 91))
    for _ in range(20):
        crop = cut(
            frame, np.array([200, 60]), (240, 240), Augment(stretch=1.3, roll=5, tilt=15), rng
        )
        left, top, width, height = cv2.boundingRect(np.uint8(crop.labels == 1))
        assert crop.boxes.edges[0] == pytest.approx([left, top, left + width, top + height], abs=2)


def test_a_pasted_object_brings_its_box_and_what_it_hides_is_ignored():
    under, over = np.zeros((2, 40, 40), np.uint8)
    over[5:30, 5:30] = 1
    hidden = Crop(np.dstack([under] * 3), under, one_box(10, 10, 20, 20))
    crop = paste(hidden, Crop(np.dstack([over] * 3), over, one_box(5, 5, 30, 30)), 1, np.ones(1))
    assert crop.boxes.edges[:, 0].tolist() == [10, 5] and crop.boxes.ignored.tolist() == [
        True,
        False,
    ]


def test_a_pasted_object_without_a_box_is_ignored_and_so_is_what_it_hides():
    under, over = np.zeros((2, 40, 40), np.uint8)
    over[5:30, 5:30] = 1
    hidden = Crop(np.dstack([under] * 3), under, one_box(10, 10, 20, 20))
    boxes = paste(hidden, Crop(np.dstack([over] * 3), over), 1, np.ones(1)).boxes
    assert boxes.edges.tolist() == [[10, 10, 20, 20], [5, 5, 30, 30]] and boxes.ignored.all()


@pytest.mark.parametrize(("name", "color"), [("0.png", (0, 128, 0)), ("0.jpg", (255, 255, 255))])
def test_an_ego_mask_is_whatever_is_not_black(name, color):
    source = read_recipe(write_cars(Path("site")), ["train.0.ego_masks=masks"]).train[0]
    mask = np.zeros((*SIZE[::-1], 3), np.uint8)
    cv2.ellipse(mask, (48, 64), (40, 13), 0, 0, 360, color, -1)
    write_image(Path("masks", name), mask)
    assert ((Frames(source, Store(Path())).read(0).labels == EGO_LABEL) == mask.any(2)).all()


def test_ego_masks_that_fit_no_frame_are_refused(capsys):
    write_image(Path("masks/bonnet.png"), np.ones(SIZE[::-1], np.uint8))
    assert pdfnet("train", write_cars(Path("site")), "train.0.ego_masks=masks", "steps=1") == 1
    assert "masks has no mask for a frame" in capsys.readouterr().err


CARS_AND_TRUCKS = BoxHead(("car", "truck"), (UNCALIBRATED,) * 2)


def two_vehicles(_):
    """Stand in for a model that finds a car at the cell (2, 2) and a truck at (10, 20)."""
    planes = np.zeros((CARS_AND_TRUCKS.planes, 16, 24), np.float32)
    planes[5, 2, 2] = planes[6, 10, 20] = 8
    planes[2:4] = -1
    labels = np.zeros(SIZE[::-1], np.uint8)
    return Segmentation(labels, labels, BoxMaps(CARS_AND_TRUCKS, planes))


def test_boxes_of_cars_alone_do_not_teach_that_trucks_are_background():
    recipe = read_recipe(write_cars(Path("site")))
    Path("site/classes.txt").write_text("road\ncar\ntruck\n")
    frames, shape = Frames(recipe.train[0], Store(Path())), find_architecture("pdfnet3-2s")
    builder, labels = TargetBuilder(shape, CARS_AND_TRUCKS, frames), np.zeros(SIZE[::-1], np.uint8)
    labels[32:48, 72:88] = 2
    rgb = np.dstack([labels] * 3)
    targets = builder(Crop(rgb, labels, one_box(30, 10, 50, 30)), labels.shape)
    assert targets.heat_weight[0, 10, 20] == 0 and targets.heat_weight[0, 2, 2] == 1
    two_vehicles.box_head = CARS_AND_TRUCKS
    distiller = BoxDistiller(two_vehicles, CARS_AND_TRUCKS, builder.boxed_classes, False)
    distiller.fill(BoxTargets(*(field[None] for field in targets)), rgb[None])
    assert targets.heat[0, 10, 20] > 0.9 and targets.label[10, 20] == 1
    assert targets.heat[0, 2, 2] == 0 and targets.heat[0, :8, 7:13].max() == 1


def test_calibration_does_not_count_a_class_without_boxes_as_false():
    write_image(path := Path("0.png"), scene(0)[0])
    frames = [BoxedFrame(path, SIZE, [Box("car", 2 / 96, 2 / 64, 18 / 96, 18 / 64)], ("car",))] * 20
    constant, of_logit, of_size, _ = calibrate_boxes(
        two_vehicles, CARS_AND_TRUCKS, frames
    ).calibration[0]
    assert constant + 4 * of_logit - of_size > 3


def test_a_run_with_boxes_resumes_after_its_start_has_gained_others():
    write_model(random_model(), start := Path("start.safetensors"))
    command = ["train", write_cars(Path("site")), "architecture=null", "validate=[]"]
    assert pdfnet(*command, f"start_from={start}", "steps=1") == 0
    Path("site/run/results.json").unlink()
    write_model(random_model(boxes=("pole", "sign")), start)
    assert pdfnet(*command, f"start_from={start}", "steps=2") == 0
    assert read_model("site/run/model.safetensors").boxes.classes == ("car",)
