"""What a site's classes cover, and keeping it in the teacher and in the new model."""

from pathlib import Path

import numpy as np
import pytest

from helpers import pdfnet, street, write_site
from pdfnet_core import Segmenter
from pdfnet_core.classes import CITYSCAPES, VOID, LabelSet, class_mapping
from pdfnet_core.images import write_image
from pdfnet_core.model_file import Teacher, read_model

torch = pytest.importorskip("torch")
pytest.importorskip("tensorboard")
pytest.importorskip("transformers")
from pdfnet_core.adapt.choosing import _least_changed, _merit
from pdfnet_core.adapt.covers import describe_covers, find_covers
from pdfnet_core.adapt.rare_classes import RareClassGuard, richest_first
from pdfnet_core.datasets import Dataset
from pdfnet_core.datasets.masks import MaskCode
from pdfnet_core.models.pdfnet import stored_tensors
from pdfnet_core.models.teacher import TeacherHead, restore_head
from pdfnet_core.teacher.evidence import Evidence
from pdfnet_core.training import merging
from pdfnet_core.training.frames import Frames
from pdfnet_core.training.recipe import TrainingSource
from pdfnet_core.training.store import Store

KNOWN = CITYSCAPES.names
PEOPLE, VEHICLES = ["person", "rider"], ["car", "truck", "bus", "train", "motorcycle", "bicycle"]


def painted(seen):
    """Return overlaps and a data set, from what the model sees in each painted class."""
    overlaps = np.zeros((VOID + 1, VOID + 1), int)
    for label, row in enumerate(seen.values()):
        overlaps[label, list(map(KNOWN.index, row))] = list(row.values())
    classes = LabelSet(tuple(seen), ((1, 1, 1),) * len(seen))
    return overlaps, Dataset("site", None, classes, [], MaskCode({}))


def covered(seen, settled=()):
    found = {}
    for name, cover in find_covers(*painted(seen), KNOWN, settled).items():
        found.setdefault(cover, []).append(name)
    return found


def test_a_rare_class_covers_its_kin_whatever_is_falsely_seen_elsewhere():
    seen = {
        "Building": {"building": 400_000, "person": 3000, "truck": 9000},
        "pole": {"pole": 3000, "building": 3000, "person": 3000},
        "path": {"road": 300_000, "sidewalk": 90_000, "car": 2500},
        "obstacle": {"building": 1500, "person": 400, "car": 2000},
    }
    expected = {"Building": ["wall"], "path": ["road", "sidewalk"], "obstacle": PEOPLE + VEHICLES}
    assert covered(seen) == expected
    del expected["obstacle"]
    assert covered(seen, settled=["Obstacle"]) == expected


def test_people_and_vehicles_that_are_painted_apart_stay_apart():
    seen = {
        "road": {"road": 90_000},
        "walker": {"person": 900, "car": 60},
        "car": {"car": 8000, "bus": 100},
        "lorry": {"truck": 3000, "car": 400},
    }
    found = covered(seen)
    assert (found["walker"][:2], found["car"], found["lorry"]) == (
        PEOPLE,
        ["bus", "train"],
        ["truck"],
    )


def test_a_new_thing_takes_nothing_from_the_background():
    seen = {"background": {"road": 90_000, "person": 9000}, "cone": {"road": 500, "person": 400}}
    assert covered(seen) == {"background": list(KNOWN)}


def test_people_without_a_class_are_named():
    (line,) = describe_covers(*painted({"road": {"road": 900}, "sky": {"sky": 900}}), KNOWN)
    assert f"None of your classes covers the model's {', '.join(PEOPLE + VEHICLES)}," in line


def test_a_merged_teacher_sums_its_classes_and_is_stored():
    torch.manual_seed(0)
    head, features, rgb = TeacherHead(4, 4).eval(), torch.randn(26, 26, 4), street(96, 96)
    head.classifier.bias.data += 12
    merged = head.merged(np.array([1, 0, 1, VOID]), 3)
    classes = LabelSet(("a", "b", "new"), ((1, 1, 1),) * 3)
    stored = restore_head(Teacher("facebook/dinov2-base", classes, stored_tensors(merged)), 4)
    old, new = (own.probabilities(features, rgb, (208, 208)) for own in (head, stored))
    expected = [old[1], old[0] + old[2], 0 * old[0], old[3] + old[4]]
    assert torch.allclose(new, torch.stack(expected), atol=1e-4)


def test_labels_are_held_to_a_guess_only_for_scarce_classes_that_it_knows():
    bits, overlaps = Evidence(["ground", "person", "sign", "dummy"]), np.zeros((256, 256), int)
    overlaps[:4, :4] = [[90_000, 10, 900, 0], [50, 300, 0, 0], [0, 0, 200, 0], [0, 100, 0, 0]]
    write_image(path := Path("frame.png"), street())
    keeper = RareClassGuard(bits, lambda _: np.array([[0, 1, 2, VOID]], np.uint8), overlaps)
    expected = [bits.anything, bits.of(["person", "dummy"]), bits.anything, bits.anything]
    assert keeper.evidence(path, (1, 4)).tolist() == [expected]


def test_frames_with_a_scarce_class_are_taught_first():
    frames = [Path(f"{index}.png") for index in range(6)]
    for index, path in enumerate(frames):
        write_image(path, np.full((16, 16, 3), index == 4, np.uint8))
    order = richest_first(frames, lambda rgb: rgb[..., 0], np.array([9000, 10]))
    assert order[:2] == [frames[0], frames[4]] and sorted(order) == frames


def test_the_rarest_class_is_drawn_most_often():
    for index, mask in enumerate(write_site(Path("site"), frames=4)):
        mask[:] = 0
        mask[:10, :10], mask[20:24, :4] = 1, 2 * (index == 0)
        write_image(Path(f"site/masks/{index}.png"), mask)

    def share(rarity):
        frames = Frames(TrainingSource("folder", "site", "all", rarity=rarity), Store(Path()))
        rng = np.random.default_rng(0)
        return np.mean([frames.rare_spot(rng)[1] == 2 for _ in range(500)])

    assert (share(0), share(0.5)) == pytest.approx((1 / 3, 2 / 3), abs=0.06)


def test_the_choice_keeps_a_class_and_changes_no_more_than_it_must():
    before = [{"road": 60, "people": 40}]
    forgets, keeps = [{"road": 99, "people": 20}], [{"road": 70, "people": 41}]
    assert (
        _merit(keeps, before)
        > _merit(forgets, before)
        > _merit([{"road": 59, "people": 40}], before)
    )
    merits = {"trained": (True, 80), "half": (True, 75), "quarter": (True, 65), "none": (False, 50)}
    assert _least_changed(merits, "trained") == "half"


def test_a_recipe_starts_from_merged_classes(monkeypatch):
    monkeypatch.setattr(merging, "_STEPS", 200)
    names = ["open", "solid"]
    broader = dict.fromkeys(KNOWN, "solid") | {"road": "open", "sky": "open"}
    rgb, start = street(), read_model("fast")
    truth = class_mapping(KNOWN, names, broader)[Segmenter("fast", threads=1)(rgb).labels]
    write_image(Path("site/images/0.png"), rgb)
    write_image(Path("site/masks/0.png"), truth)
    Path("site/classes.txt").write_text("\n".join(names))
    covers = {name: [own for own in KNOWN if broader[own] == name] for name in names}
    Path("covers.yaml").write_text(str(covers))
    keys = ["start_from=fast", "train.0.split=all", "train.0.covers=covers.yaml", "validate=[]"]
    keys += ["steps=1", "optimizer.rate=0", "augment=null", "train.0.per_batch=1", "output=run"]
    assert pdfnet("train", "fine-tune", *keys, "variance_floor=0") == 0
    labels = Segmenter("run/model.safetensors", threads=1)(rgb).labels
    for label in range(2):
        assert ((labels == label) & (truth == label)).sum() > 0.9 * (
            (labels == label) | (truth == label)
        ).sum()
    tensors = read_model("run/model.safetensors").tensors
    assert all(np.array_equal(tensors[n], t) for n, t in start.tensors.items() if "stages" in n)
