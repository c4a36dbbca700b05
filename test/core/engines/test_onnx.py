"""Users' own networks, as other libraries export them."""

import warnings
from pathlib import Path

import cv2
import numpy as np
import pytest

from helpers import as_people_save, pdfnet, random_model, street, write_site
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


def export(network, shape=(1, 3, 64, 96), free=(2, 3), card=CARD, outputs=None):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        axes = {"x": {axis: f"side{axis}" for axis in free}}
        torch.onnx.export(
            network.eval(),
            torch.zeros(shape),
            "my net.onnx",
            input_names=["x"],
            output_names=outputs,
            dynamic_axes=axes,
            dynamo=False,
        )
    if card:
        Path("my net.yaml").write_bytes(card.encode())
    return Path("my net.onnx")


def quarter(planes=5):
    torch.manual_seed(0)
    return torch.nn.Conv2d(3, planes, 4, 4)


def to_nchw(x):
    return x.permute(0, 3, 1, 2)


def to_nhwc(y):
    return y.permute(0, 2, 3, 1)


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
        (to_nchw, to_nhwc, (1, 64, 96, 3), (1, 2)),
        (lambda x: x, lambda y: y, (1, 3, 64, 96), (0, 1, 2, 3)),
        (lambda x: x, lambda y: y, (1, 3, 96, 320), (1,)),
        (to_nchw, to_nhwc, (1, 64, 96, 3), (0, 1, 2, 3)),
        (to_nchw, lambda y: y, (1, 96, 320, 3), (3,)),
    ],
)
def test_any_layout_of_logits(before, after, shape, free):
    expected = own_labels(export(quarter()), street())
    found = Segmenter(export(Wrapped(quarter(), before, after), shape, free))(street())
    assert (found.labels == expected).mean() > 0.9 and found.confidence.min() >= 50


@pytest.mark.parametrize("kind", [torch.int64, torch.float32])
def test_a_network_that_gives_labels(kind):
    found = Segmenter(export(Wrapped(quarter(), after=lambda y: y.argmax(1).to(kind))))(street())
    expected = quarter()(scaled(street()))[0].argmax(0).numpy().repeat(4, 0).repeat(4, 1)
    assert (found.labels == expected).mean() > 0.999 and found.confidence.min() == 255


def by_channel(after, classes, more=""):
    """A network whose planes are `after` of the frame's channels, from -5 to 5."""
    card = f"classes: {classes}\nmean: [0.5, 0.5, 0.5]\nstd: [0.1, 0.1, 0.1]\n{more}"
    return Segmenter(export(Wrapped(torch.nn.Identity(), after=after), card=card))


def read_colours(segmenter, *colours):
    """Return the class and the confidence of each colour, side by side in one frame."""
    found = segmenter(np.array([colours], np.uint8).repeat(16, 0).repeat(16, 1))
    labels, levels = found.labels[8, 8::16], found.confidence[8, 8::16].tolist()
    return [(segmenter.classes[label], level) for label, level in zip(labels, levels, strict=True)]


RED, YELLOW, BLACK = (255, 0, 0), (200, 255, 0), (0, 0, 0)


@pytest.mark.parametrize("last", ["car", "Background"])
def test_sigmoids_are_each_classs_own_probability(last):
    segmenter = by_channel(torch.sigmoid, f"[road, pole, {last}]")
    background = "background" if last == "car" else last
    assert read_colours(segmenter, RED) == [("road", 253)]
    assert read_colours(segmenter, RED, YELLOW, BLACK) == [
        ("road", 253),
        ("pole", 253),
        (background, 253),
    ]


def test_logits_stay_logits_in_a_frame_where_they_look_like_probabilities():
    segmenter, grey = by_channel(lambda x: x, "[road, pole, car]"), (143, 133, 132)
    assert (
        read_colours(segmenter, grey) == read_colours(segmenter, grey, RED)[:1] == [("road", 110)]
    )


def test_the_card_can_say_what_the_scores_are():
    segmenter = by_channel(torch.sigmoid, "[road, pole, car]", "scores: logits")
    assert read_colours(segmenter, BLACK) == [("road", 85)]


@pytest.mark.parametrize("classes", ["[pole]", "[background, pole]"])
@pytest.mark.parametrize("activation", [torch.sigmoid, lambda y: y], ids=["sigmoid", "logit"])
def test_one_plane_is_a_class_against_its_background(classes, activation):
    segmenter = by_channel(lambda x: activation(x[:, :1]), classes)
    assert read_colours(segmenter, RED, BLACK) == [("pole", 253), ("background", 253)]


@pytest.mark.parametrize(
    ("planes", "after", "cause"),
    [
        (5, lambda y: y * torch.nan, "NaN"),
        (5, lambda y: y.log(), "NaN"),
        (5, lambda y: y / 0, "infinity"),
        (1, lambda y: y * torch.nan, "NaN"),
        (1, torch.sigmoid, "one plane of scores.* 5 classes"),
        (4, lambda y: y, "4 planes.* 5 classes"),
        (5, lambda y: y.flatten(2), "boxes or instances"),
        (5, lambda y: y.mean((2, 3)), "a list and no picture"),
    ],
)
def test_an_output_that_labels_nothing_is_refused_at_the_start(planes, after, cause):
    with pytest.raises(PdfnetError, match=rf"my net\.onnx .*{cause}"):
        Segmenter(export(Wrapped(quarter(planes), after=after)))


def test_nan_in_one_frame_refuses_that_frame():
    segmenter = by_channel(lambda x: (x - x.mean()) / x.std(), "[road, pole, car]")
    with pytest.raises(PdfnetError, match="NaN"):
        read_colours(segmenter, BLACK)
    assert read_colours(segmenter, RED)[0][0] == "road"


def test_a_class_that_minus_infinity_rules_out():
    segmenter = by_channel(
        lambda x: x + torch.tensor([-torch.inf, 0, 0])[:, None, None], "[a, b, c]"
    )
    assert read_colours(segmenter, (255, 255, 0)) == [("b", 255)]


def test_an_instance_network_is_refused_as_one():
    masks_and_boxes = Wrapped(quarter(9), after=lambda y: (y, y[:, :, 0, :4]))
    with pytest.raises(PdfnetError, match=r"instances .*9 planes, beside pred_boxes"):
        Segmenter(export(masks_and_boxes, outputs=["masks", "pred_boxes"]))
    graph = onnx.load(path := export(quarter()))
    onnx.helper.set_model_props(graph, {"task": "segment"})
    onnx.save(graph, path)
    Path("my net.yaml").unlink()
    with pytest.raises(PdfnetError, match=r"instances .*its task is 'segment'"):
        Segmenter(path)


def test_the_semantic_output_beside_boxes_can_be_named():
    network, names = Wrapped(quarter(), after=lambda y: (y[:, :, 0, :4], y)), ["boxes", "lanes"]
    with pytest.raises(PdfnetError, match="its first output is boxes"):
        Segmenter(export(network, outputs=names))
    found = Segmenter(export(network, outputs=names, card=CARD + "output: lanes"))(street())
    assert (found.labels == own_labels(export(quarter()), street())).mean() > 0.999


def test_our_own_export_keeps_its_box_maps():
    from pdfnet_core.engines.export import to_onnx
    from pdfnet_core.model_file import write_model

    write_model(model := random_model(boxes=("car",)), Path("m.safetensors"))
    Path("m.onnx").write_bytes(to_onnx(model))
    found, own = (
        Segmenter("m.onnx")(street()),
        Segmenter("m.safetensors", precision="fp32")(street()),
    )
    assert (found.labels == own.labels).mean() > 0.99
    assert np.allclose(found.box_maps.planes, own.box_maps.planes, atol=0.01)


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
