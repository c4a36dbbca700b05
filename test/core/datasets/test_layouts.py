import cv2
import numpy as np
import pytest

from pdfnet_core import PdfnetError
from pdfnet_core.classes import CITYSCAPES, CITYSCAPES_LABEL_IDS, VOID

pytest.importorskip("PIL")
from pdfnet_core import Segmentation
from pdfnet_core.datasets import open_dataset
from pdfnet_core.evaluation.scoring import score


def write(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.asarray(pixels, np.uint8))
    return str(path)


def write_cityscapes(root, masks, kind):
    paths = []
    for index, mask in enumerate(masks):
        name = f"val/city{index}/city{index}_000000_000019"
        write(root / f"leftImg8bit/{name}_leftImg8bit.png", np.zeros((*np.shape(mask), 3)))
        paths.append(write(root / f"gtFine/{name}_gtFine_{kind}.png", mask))
    return paths


def test_cityscapes_as_label_ids_or_train_ids(tmp_path):
    for kind, mask in (("labelIds", [[7, 26, 0, 20]]), ("labelTrainIds", [[0, 13, 255, 7]])):
        write_cityscapes(tmp_path / kind, [mask], kind)
        dataset = open_dataset("cityscapes", tmp_path / kind, "val")
        assert dataset.read(0)[1].tolist() == [[0, 13, VOID, 7]]


@pytest.mark.parametrize(
    ("kind", "mask"),
    [("labelTrainIds", [[7, 26]]), ("labelIds", [[0, 13, 255]]), ("labelIds", [[0, 13]])],
)
def test_one_kind_of_id_given_as_the_other_is_named(tmp_path, kind, mask):
    write_cityscapes(tmp_path, [mask], kind)
    with pytest.raises(PdfnetError, match=rf"{kind}\.png.*must hold Cityscapes"):
        open_dataset("cityscapes", tmp_path, "val").check()


@pytest.mark.parametrize(
    "folders", [("val", "val_labels"), ("701_StillsRaw_full", "LabeledApproved_full")]
)
def test_camvids_colour_masks(tmp_path, folders):
    wall, lane_marking, traffic_light, void = (64, 192, 0), (128, 0, 192), (0, 64, 64), (0, 0, 0)
    write(tmp_path / folders[0] / "a.png", np.zeros((1, 4, 3)))
    write(
        tmp_path / folders[1] / "a_L.png", np.flip([[wall, lane_marking, traffic_light, void]], 2)
    )
    (tmp_path / "val.txt").write_text("a\n")
    assert open_dataset("camvid", tmp_path, "val").read(0)[1].tolist() == [[1, 3, 6, VOID]]


@pytest.mark.parametrize("official", [False, True])
def test_bdd_in_either_layout_is_scored_at_its_masks_size(tmp_path, official):
    mask = np.zeros((720, 1280) if official else (72, 128))
    mask[: len(mask) // 2], mask[-1] = 10, VOID
    images, masks = (
        ("images/10k/val", "labels/sem_seg/masks/val") if official else ("images", "masks")
    )
    write(tmp_path / images / "a-1.JPG", np.zeros((720, 1280, 3) if official else (640, 640, 3)))
    write(tmp_path / masks / "a-1.png", mask)
    if not official:
        write(tmp_path / "images/boxes only.jpg", np.zeros((640, 640, 3)))
        (tmp_path / "val.txt").write_text("a-1\r\nboxes only\r\n")
    dataset = open_dataset("bdd", tmp_path, "val")
    rgb, labels = dataset.read(0)
    assert (len(dataset), rgb.shape, labels.shape) == (1, (720, 1280, 3), (720, 1280))
    scores = score(lambda _: Segmentation(labels % VOID, labels), CITYSCAPES.names, dataset)
    assert scores.class_iou == {"road": 100, "sky": 100}
    assert np.sum(scores.confusion) == np.count_nonzero(mask != VOID)


def test_the_real_splits(data):
    sizes = [
        len(open_dataset("kitti", data / "kitti_semantics", s))
        for s in ("train", "val", "training")
    ]
    assert sizes == [148, 23, 171]
    assert len(open_dataset("camvid", data / "camvid", "train")) == 367


def test_class_and_category_iou_equal_cityscapesscripts(tmp_path):
    oracle = pytest.importorskip("cityscapesscripts.evaluation.evalPixelLevelSemanticLabeling")
    rng, to_ids = np.random.default_rng(0), np.array([*CITYSCAPES_LABEL_IDS, 0])
    truths = rng.choice(34, (3, 40, 60), p=rng.dirichlet(np.ones(34) * 3))
    files = write_cityscapes(tmp_path, truths, "labelIds")
    dataset = open_dataset("cityscapes", tmp_path, "val")
    labels = np.minimum([dataset.read(index)[1] for index in range(3)], 19)
    guesses = np.where(rng.random(labels.shape) < 0.6, labels, rng.integers(20, size=labels.shape))
    results = (Segmentation(*[guess.astype(np.uint8)] * 2) for guess in guesses)
    ours = score(lambda _: next(results), CITYSCAPES.with_void().names, dataset)

    oracle.args.evalInstLevelScore, oracle.args.quiet = False, True
    oracle.args.exportFile = str(tmp_path / "theirs.json")
    predictions = [write(tmp_path / f"{i}.png", to_ids[guess]) for i, guess in enumerate(guesses)]
    theirs = oracle.evaluateImgLists(predictions, files, oracle.args)
    assert (len(ours.class_iou), len(ours.category_iou)) == (19, 7)
    for own, key in ((ours.class_iou, "classScores"), (ours.category_iou, "categoryScores")):
        assert own == pytest.approx({name: 100 * theirs[key][name] for name in own}, abs=1e-6)
    assert ours.miou == pytest.approx(100 * theirs["averageScoreClasses"])
    assert ours.category_miou == pytest.approx(100 * theirs["averageScoreCategories"])
