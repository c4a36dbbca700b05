import cv2
import numpy as np
import pytest

from helpers import write_site
from pdfnet_core.classes import CAMVID, CITYSCAPES, VOID, class_mapping
from pdfnet_core.datasets import open_dataset

torch = pytest.importorskip("torch")
from tools.teach import encode_all, fit_head, split_labels, teacher_logits


def test_the_teacher_chooses_only_among_the_classes_that_a_label_covers():
    ours = CITYSCAPES.names.index
    logits = torch.zeros(1, 19, 8, 3)
    logits[:, ours("sky")], logits[:, ours("traffic light")], logits[:, ours("bus")] = 9, 2, 1
    labels = np.uint8([[CAMVID.names.index("sign"), CAMVID.names.index("car"), VOID]] * 8)
    expected = [ours("traffic light"), ours("bus"), VOID]
    assert (split_labels(logits, labels, CAMVID.names) == expected).all()


def test_the_head_learns_labels_from_patch_features(tmp_path):
    masks = write_site(tmp_path / "site", classes="road\nsidewalk\nbuilding\n")

    def patch_colors(rgb):
        return torch.from_numpy(cv2.resize(rgb, None, fx=1 / 4, fy=1 / 4)).tile(8) / 50 - 2

    patches = encode_all(open_dataset("folder", tmp_path / "site", "all"), patch_colors, 64)
    logits = teacher_logits(fit_head([patches], 100), patches.features[0], masks[0].shape)
    merged = class_mapping(CITYSCAPES.names, patches.dataset.classes.names)
    assert (merged[logits[0].argmax(0).numpy()] == masks[0]).mean() > 0.9
