import dataclasses
from pathlib import Path

import cv2
import numpy as np
import pytest

from helpers import pdfnet, street, write_site
from pdfnet_core import PdfnetError, Segmenter
from pdfnet_core.classes import CITYSCAPES, VOID
from pdfnet_core.model_file import Teacher, read_model, write_model

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
from pdfnet_core.datasets import open_dataset
from pdfnet_core.datasets.boxes import Box
from pdfnet_core.datasets.dataset import resize_labels
from pdfnet_core.models.encoder import DEFAULT_ENCODER, Encoder
from pdfnet_core.models.pdfnet import stored_tensors
from pdfnet_core.models.teacher import TeacherHead
from pdfnet_core.teacher.evidence import Evidence
from pdfnet_core.teacher.features import FeatureCache
from pdfnet_core.teacher.fit import fit_head
from pdfnet_core.teacher.labelling import decide_labels, write_labelled_folder
from pdfnet_core.teacher.samples import CropSampler, Example
from pdfnet_core.training.store import Store
from tools.weights.bdd_evidence import from_boxes


def test_a_head_learns_runs_as_a_model_and_labels_a_folder_after_a_stop(encoder):
    masks, site = write_site(Path("site"), frames=3), open_dataset("folder", Path("site"), "all")
    bits, cache = Evidence(site.classes.names), FeatureCache(Path("features"), encoder)
    examples = [
        Example(
            str(index),
            lambda index=index: site.read(index)[0],
            lambda shape, mask=mask: bits.from_mask(resize_labels(mask, shape), bits.names),
        )
        for index, mask in enumerate(masks)
    ]
    head = TeacherHead(encoder.channels, 3)
    sampler = CropSampler(examples[:2], cache, Store(Path()), 3, per_batch=3, rare=0.5)
    fit_head(head, [sampler], 50, Path("head.pt"))
    teacher = Teacher(encoder.name, site.classes, stored_tensors(head))
    write_model(teacher, Path("own.safetensors"))
    assert (Segmenter("own.safetensors")(site.read(2)[0]).labels == masks[2]).mean() > 0.85
    assert pdfnet("models", "own.safetensors") == 0
    with pytest.raises(PdfnetError, match="is a teacher"):
        read_model("own.safetensors")

    unknown = [dataclasses.replace(example, evidence=bits.blank) for example in examples]
    write_labelled_folder(Path("out"), unknown[:2], teacher, cache, ["CC0"], 10**6)
    done = [dataclasses.replace(example, read=None) for example in unknown[:2]]
    write_labelled_folder(Path("out"), [*done, unknown[2]], teacher, cache, ["CC0"], 10**6)
    labelled = open_dataset("folder", Path("out"), "all")
    assert (len(labelled), labelled.terms, len(list(Path("features").iterdir()))) == (3, "CC0", 3)
    assert (labelled.read(2)[1] == masks[2]).mean() > 0.8
    with pytest.raises(PdfnetError, match="did not make"):
        write_labelled_folder(Path("site"), unknown, teacher, cache, [], 10**6)


def test_a_teacher_of_the_road_classes_labels_a_mirror_image_alike(encoder):
    tensors = stored_tensors(TeacherHead(encoder.channels, len(CITYSCAPES.names)))
    write_model(Teacher(encoder.name, CITYSCAPES, tensors), Path("own.safetensors"))
    segmenter, frame = Segmenter("own.safetensors"), street(96, 96)
    plain, mirrored = segmenter(frame).labels, segmenter(frame[:, ::-1].copy()).labels
    assert (plain == mirrored[:, ::-1]).mean() > 0.99 > (plain == mirrored).mean()


def test_the_int8_encoder_is_close_to_the_librarys(encoder):
    exact = Encoder(DEFAULT_ENCODER, torch.device("cpu"), exact=True)
    ours, theirs = (encode(street(96, 96)) for encode in (encoder, exact))
    assert ours.shape == (26, 26, 64) and (ours - theirs).norm() < 0.05 * theirs.norm()


@pytest.mark.parametrize(("folder", "fix"), [("absent", "correct or unset"), (".", "hf download")])
def test_without_the_encoder_one_line_says_how_to_get_it(monkeypatch, capsys, folder, fix):
    write_model(Teacher(DEFAULT_ENCODER, CITYSCAPES, {"x": np.ones(1)}), Path("t.safetensors"))
    cv2.imwrite("frame.png", street())
    monkeypatch.setenv("PDFNET_ENCODER", folder)
    assert pdfnet("segment", "frame.png", "--model", "t.safetensors", "--out", "out") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "PDFNET_ENCODER" in line and fix in line


def test_labels_are_held_to_the_boxes():
    road, sign, car = map(CITYSCAPES.names.index, ("road", "traffic sign", "car"))
    boxes = [Box("traffic sign", 0.1, 0.1, 0.3, 0.3), Box("truck", 0.5, 0.5, 0.7, 0.7)]
    allowed = from_boxes(boxes, (100, 100), all_cores=False)

    def labels_when_sure_of(label):
        return decide_labels(torch.eye(20)[label, :, None, None].expand(20, 100, 100), allowed)

    cars, roads = labels_when_sure_of(car), labels_when_sure_of(road)
    assert (cars[20, 20], cars[60, 60], cars[90, 10]) == (sign, car, VOID)
    assert (roads[5, 80], roads[90, 10]) == (VOID, road)
    assert (decide_labels(torch.full((20, 100, 100), 0.05), allowed)[40:] == VOID).all()
