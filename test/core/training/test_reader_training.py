"""Training the reader, and adding kinds to it."""

import cv2
import numpy as np
import pytest

torch = pytest.importorskip("torch")

from helpers import pdfnet
from pdfnet_core.detection.reader import Reader
from pdfnet_core.detection.reader_file import SHIPPED_READER, head_sizes, read_reader
from pdfnet_core.detection.reader_network import FEATURES, find_features, head_logits, softmax
from pdfnet_core.errors import PdfnetError
from pdfnet_core.training.reader.batches import Targets
from pdfnet_core.training.reader.calibration import calibrated
from pdfnet_core.training.reader.checkpoint import Checkpoint
from pdfnet_core.training.reader.folders import open_patches
from pdfnet_core.training.reader.network import ReaderNetwork
from pdfnet_core.training.reader.recipe import read_reader_recipe

pytestmark = pytest.mark.usefixtures("threads_as_they_were")


@pytest.fixture
def threads_as_they_were():
    before = torch.get_num_threads(), cv2.getNumThreads()
    yield
    torch.set_num_threads(before[0])
    cv2.setNumThreads(before[1])


def sign(kind, seed):
    rng = np.random.default_rng(seed)
    rgb = np.full((64, 64, 3), rng.integers(90, 200, 3), np.uint8)
    if kind == "no entry":
        cv2.circle(rgb, (32, 32), 31, (200, 25, 35), -1)
        cv2.rectangle(rgb, (8, 27), (56, 37), (245, 245, 245), -1)
    else:
        cv2.rectangle(rgb, (2, 2), (61, 61), (20, 140, 60), -1)
        for corner, other in (((26, 10), (38, 54)), ((10, 26), (54, 38))):
            cv2.rectangle(rgb, corner, other, (245, 245, 245), -1)
    return cv2.resize(rgb, rng.integers(30, 70, 2).tolist(), interpolation=cv2.INTER_AREA)


def kind_read(reader, rgb):
    return reader(rgb, [(0, 0, *rgb.shape[1::-1])], [False])[0].kind


@pytest.fixture
def crops(tmp_path):
    (folder := tmp_path / "crops/First_Aid").mkdir(parents=True)
    for seed in range(12):
        cv2.imwrite(str(folder / f"{seed}.JPG"), sign("first aid", seed)[..., ::-1])
    return folder.parent


def train(crops, output, *overrides):
    words = f"train.0.path={crops}", f"output={output}", *overrides
    return pdfnet("train", "reader-add-kinds", *words)


def test_numpy_and_torch_agree():
    torch.manual_seed(0)
    network = ReaderNetwork(head_sizes(5))
    for _ in range(20):
        network(inputs := torch.randn(5, 40, 40, 4))
    with torch.no_grad():
        expected = network.eval()(inputs)
    tensors = network.tensors(tuple(expected))
    features = find_features(tensors, inputs.numpy())
    for head, logits in expected.items():
        np.testing.assert_allclose(head_logits(tensors, head, features), logits, atol=1e-4)


def test_a_kind_is_added_and_the_rest_is_kept(crops, tmp_path):
    assert train(crops, tmp_path / "run", "steps=80", "train.0.per_batch=8") == 0
    shipped, own = Reader(), Reader(tmp_path / "run/reader.safetensors")
    assert own.kinds == (*shipped.kinds, "first aid")
    assert own.about["terms"] == shipped.about["terms"]
    assert kind_read(shipped, sign("first aid", 99)) is None
    assert kind_read(own, sign("first aid", 99)) == "first aid"
    assert kind_read(own, sign("no entry", 99)) == "no entry"
    assert kind_read(own, np.full((40, 40, 3), 120, np.uint8)) is None


@pytest.mark.parametrize("start", ["reader", "null"])
def test_a_stopped_run_carries_on_to_the_same_weights(crops, tmp_path, monkeypatch, capsys, start):
    short = f"start_from={start}", "steps=4", "checkpoint_every=2", "train.0.per_batch=4"
    short += ("optimizer.name=muon",)
    assert train(crops, tmp_path / "whole", *short) == 0
    save = Checkpoint.save

    def save_and_stop(checkpoint, steps):
        save(checkpoint, steps)
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(Checkpoint, "save", save_and_stop)
        # Each run gets two steps further, so the third has none left to stop after.
        assert [train(crops, tmp_path / "stopped", *short) for _ in range(3)] == [130, 130, 0]
    whole, stopped = (
        read_reader(tmp_path / n / "reader.safetensors") for n in ("whole", "stopped")
    )
    for name, tensor in whole.tensors.items():
        np.testing.assert_allclose(stopped.tensors[name], tensor, atol=1e-5)
    (crops / "First_Aid/0.JPG").unlink()
    assert train(crops, tmp_path / "stopped", *short) == 1
    assert "another recipe or other crops" in capsys.readouterr().err


def test_a_run_starts_from_the_weights_of_another(crops, tmp_path, capsys):
    short = "start_from=null", "steps=2", "train.0.per_batch=4"
    assert train(crops, tmp_path / "first", *short) == 0
    short += "seed=1", "optimizer.rate=0", f"start_checkpoint={tmp_path}/first/checkpoint.pt"
    assert train(crops, tmp_path / "second", *short) == 0
    first, second = (read_reader(tmp_path / n / "reader.safetensors") for n in ("first", "second"))
    np.testing.assert_array_equal(second.tensors["kind.weight"], first.tensors["kind.weight"])
    assert train(crops, tmp_path / "third", *short, "start_from=reader") == 1
    assert "from a run with other kinds" in capsys.readouterr().err


def test_crops_are_read_as_people_save_them(crops):
    folder = crops / "First_Aid"
    cv2.imwrite(str(folder / "grey.png"), np.full((31, 200), 90, np.uint8))
    cv2.imwrite(str(folder / "deep.tiff"), np.full((31, 17, 3), 50_000, np.uint16))
    cv2.imwrite(str(folder / "transparent.PNG"), np.zeros((20, 20, 4), np.uint8))
    for stray in ("Thumbs.db", "._0.JPG", "../.DS_Store"):
        (folder / stray).write_text("not a picture")
    (crops / "__MACOSX").mkdir()
    patches = open_patches(str(crops))
    assert patches.answer.tolist() == ["first aid"] * 15
    assert patches.pixels[-3:].mean((1, 2, 3)).tolist() == [195, 90, 128]


def test_bad_crops_are_named(crops):
    for path, said in (
        (crops / "absent", "absent is missing"),
        (crops / "First_Aid", "First_Aid holds no folders"),
        (crops / "First_Aid/0.JPG", r"0\.JPG is not a file of patches"),
    ):
        with pytest.raises(PdfnetError, match=said):
            open_patches(str(path))
    (crops / "exit").mkdir()
    with pytest.raises(PdfnetError, match="exit holds no pictures"):
        open_patches(str(crops))
    (crops / "exit/a.png").write_text("not a picture")
    with pytest.raises(PdfnetError, match=r"a\.png is not a readable image"):
        open_patches(str(crops))
    cv2.imwrite(str(crops / "exit/a.png"), np.zeros((3, 40), np.uint8))
    with pytest.raises(PdfnetError, match=r"a\.png is only 40x3"):
        open_patches(str(crops))


def test_a_bad_recipe_is_explained(crops, tmp_path, capsys):
    assert train(crops, tmp_path / "run", "stepz=3") == 1
    assert "did you mean 'steps'" in capsys.readouterr().err
    (crops / "First_Aid").rename(crops / "Nothing")
    assert train(crops, tmp_path / "run") == 1
    assert "no kind to learn" in capsys.readouterr().err


def test_the_shipped_reader_is_its_recipes():
    recipes = SHIPPED_READER.parents[2] / "tools/weights/recipes/reader"
    recipe, shipped = read_reader_recipe(max(recipes.glob("*.yaml"))), read_reader("reader")
    assert (recipe.steps, recipe.thresholds) == (shipped.about["steps"], shipped.thresholds)
    assert read_reader_recipe(min(recipes.glob("*.yaml"))).start_from is None


def test_calibration_undoes_overconfidence():
    rng, count = np.random.default_rng(0), 4000
    features = rng.random((count, FEATURES), np.float32)
    true = {f"{head}.bias": np.zeros(size) for head, size in head_sizes(3).items()}
    for head, size in head_sizes(3).items():
        weight = rng.normal(0, 0.5, (FEATURES, size))
        true[f"{head}.weight"] = weight - weight.mean(0)
    kind, state = (
        (softmax(head_logits(true, head, features)).cumsum(1) < rng.random((count, 1))).sum(1)
        for head in ("kind", "state")
    )
    real = (head_logits(true, "real", features)[:, 0] > rng.logistic(size=count)).astype(int)
    targets = Targets(np.zeros(count, bool), real, kind, state, kind)
    found = calibrated({name: 2 * tensor for name, tensor in true.items()}, features, targets)
    for head in ("kind", "state", "real"):
        assert np.median(found[f"{head}.weight"][:, 0] / true[f"{head}.weight"][:, 0]) == (
            pytest.approx(1, abs=0.1)
        )
