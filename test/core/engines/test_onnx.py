"""Users' own networks, as other libraries export them."""

import warnings
from pathlib import Path

import cv2
import numpy as np
import pytest

from helpers import as_people_save, pdfnet, street, write_site
from pdfnet_core import PdfnetError, Segmenter

torch, runtime = pytest.importorskip("torch"), pytest.importorskip("onnxruntime")
onnx = pytest.importorskip("onnx")

CARD = (
    "classes: [road, pole, car, sky, traffic sign]\nmean: [0.5, 0.4, 0.3]\nstd: [0.2, 0.3, 0.2]\n"
)


class Wrapped(torch.nn.Module):
    def __init__(self, network, before=lambda x: x, after=lambda x: x):
        super().__init__()
        self.network, self.before, self.after = network, before, after

    def forward(self, x):
        return self.after(self.network(self.before(x)))


def export(network, shape=(1, 3, 64, 96), free=(2, 3), card=CARD):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        axes = {"x": {axis: f"side{axis}" for axis in free}}
        torch.onnx.export(
            network.eval(),
            torch.zeros(shape),
            "my net.onnx",
            input_names=["x"],
            dynamic_axes=axes,
            dynamo=False,
        )
    if card:
        Path("my net.yaml").write_bytes(card.encode())
    return Path("my net.onnx")


def quarter():
    torch.manual_seed(0)
    return torch.nn.Conv2d(3, 5, 4, 4)


def scaled(rgb):
    return (
        torch.tensor((rgb / 255 - (0.5, 0.4, 0.3)) / (0.2, 0.3, 0.2)).float().permute(2, 0, 1)[None]
    )


def own_labels(path, rgb):
    (logits, *_) = runtime.InferenceSession(path).run(None, {"x": scaled(rgb).numpy()})
    resized = torch.nn.functional.interpolate(torch.tensor(logits), rgb.shape[:2], mode="bilinear")
    return resized[0].argmax(0).numpy()


@pytest.mark.parametrize("library", ["torchvision", "segmentation_models_pytorch"])
def test_a_librarys_network_gives_its_runtimes_labels(library):
    module, frame = pytest.importorskip(library), street(128, 64)
    torch.manual_seed(0)
    if library == "torchvision":
        network = module.models.segmentation.lraspp_mobilenet_v3_large(
            weights_backbone=None, num_classes=5
        )
    else:
        network = module.FPN("mobilenet_v2", encoder_weights=None, classes=5, upsampling=1)
    # Untrained batch norms would leave one label everywhere.
    torch.optim.swa_utils.update_bn([scaled(frame).expand(2, -1, -1, -1)], network)
    segmenter, expected = Segmenter(path := export(network)), own_labels(path, frame)
    assert len(np.unique(expected)) > 1 and (segmenter(frame).labels == expected).mean() > 0.999
    assert segmenter(street(131, 77)).labels.shape == (77, 131)


@pytest.mark.parametrize(
    ("before", "after", "shape", "free"),
    [
        (lambda x: x, lambda y: y, (1, 3, 96, 320), ()),
        (lambda x: x, lambda y: y.softmax(1), (1, 3, 64, 96), (0, 2, 3)),
        (lambda x: x.permute(0, 3, 1, 2), lambda y: y.permute(0, 2, 3, 1), (1, 64, 96, 3), (1, 2)),
    ],
)
def test_any_layout_of_logits(before, after, shape, free):
    expected = own_labels(export(quarter()), street())
    found = Segmenter(export(Wrapped(quarter(), before, after), shape, free))(street())
    assert (found.labels == expected).mean() > 0.9 and found.confidence.min() >= 50


def test_a_network_that_gives_labels():
    found = Segmenter(export(Wrapped(quarter(), after=lambda y: y.argmax(1))))(street())
    expected = quarter()(scaled(street()))[0].argmax(0).numpy().repeat(4, 0).repeat(4, 1)
    assert (found.labels == expected).mean() > 0.999 and found.confidence.min() == 255


@as_people_save
def test_a_card_as_people_save_it(resave):
    assert Segmenter(export(quarter(), card=resave(CARD))).classes[4] == "traffic sign"


def test_classes_come_from_the_metadata_or_the_error_shows_the_yaml():
    path = export(quarter(), card=None)
    with pytest.raises(PdfnetError, match=r"my net\.yaml as \{classes: .*mean: .*std: "):
        Segmenter(path)
    graph, keys = onnx.load(path), dict(line.split(": ") for line in CARD.splitlines())
    onnx.helper.set_model_props(graph, keys)
    onnx.save(graph, path)
    assert Segmenter(path).classes[1] == "pole"
    Path("my net.yaml").write_text("classes: [a, b, c]")
    with pytest.raises(PdfnetError, match="3 classes"):
        Segmenter(path)
    path.write_bytes(b"junk")
    with pytest.raises(PdfnetError, match="cannot load"):
        Segmenter(path)


def test_it_is_scored_and_detects_like_any_model():
    path = export(quarter())
    write_site(Path("site"), classes="road\nsky\n")
    assert pdfnet("evaluate", "--model", path, "--dataset", "folder", "--root", "site") == 0
    assert pdfnet("segment", "site/images", "--model", path, "--out", "out", "--no-bag") == 0
    assert cv2.imread("out/labels/0.png", -1).shape == (64, 96)


def test_it_runs_in_the_node(rig):
    from ros_helpers import pixels

    path, frame = export(quarter()).resolve(), street()
    with rig.start(model=path):
        assert (pixels(rig.ask(frame)) == own_labels(path, frame)).mean() > 0.999
