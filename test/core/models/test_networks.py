import json

import pytest

from helpers import pdfnet
from pdfnet_core import PdfnetError
from pdfnet_core.architecture import ARCHITECTURES

torch = pytest.importorskip("torch")
from pdfnet_core.models import build
from pdfnet_core.models.cost import measure_cost

PARAMETERS = {
    "pdfnet{}": (164_632, 405_976, 758_776, 1_223_032),
    "pdfnet{}-2s": (121_856, 338_432, 666_464, 1_105_952),
    "dfnet{}": (878_072, 2_389_496, 4_647_416, 7_651_832),
}
PAPERS_MILLIONS = {
    **{"resnet18": 12.3, "resnet50": 26.7, "resnext50": 26.2, "mobilenet-v2": 4.4},
    **{"efficientnet-b1": 7.4, "efficientnet-b4": 18.6, "efficientnet-b6": 42.0},
    **{"regnety-08": 7.0, "regnety-40": 21.5, "regnety-80": 40.3, "hrnet-v2": 65.9, "unet": 31.0},
}
# Where the library's decoder is not the one that the paper used.
OUR_MILLIONS = {"resnet101": 45.7, "densenet161": 43.8}


@pytest.mark.parametrize(
    ("name", "count"),
    [
        (form.format(3 + 3 * i), n)
        for form, counts in PARAMETERS.items()
        for i, n in enumerate(counts)
    ],
)
def test_every_variant_has_the_papers_parameters_and_keeps_the_size(name, count):
    network = build(name, num_classes=20).eval()
    assert (
        sum(p.numel() for p in network.parameters()) == count == ARCHITECTURES[name].parameters(20)
    )
    assert {k: t.shape for k, t in network.tensors().items()} == ARCHITECTURES[name].tensor_shapes(
        20
    )
    assert network(torch.zeros(1, 3, 19, 33)).shape == (1, 20, 19, 33)


@pytest.mark.parametrize(("name", "millions"), (PAPERS_MILLIONS | OUR_MILLIONS).items())
def test_every_baseline_has_its_parameters_and_takes_a_step(name, millions):
    pytest.importorskip("segmentation_models_pytorch")
    torch.manual_seed(0)
    network = build(name, 12)
    assert sum(p.numel() for p in network.parameters()) / 1e6 == pytest.approx(millions, abs=0.1)
    first, optimizer = next(network.parameters()), torch.optim.SGD(network.parameters(), 0.01)
    before, logits = first.clone(), network(torch.randn(2, 3, 30, 40))
    torch.nn.functional.cross_entropy(logits, torch.randint(12, (2, 30, 40))).backward()
    optimizer.step()
    assert first.isfinite().all() and not torch.equal(first, before)


def test_multiply_accumulates_are_those_that_torch_counts():
    network = build("pdfnet3-2s", 20)
    ours = measure_cost(network, 1024, 512)["multiply_accumulates"]
    counted = measure_cost(torch.nn.Sequential(network), 1024, 512)["multiply_accumulates"]
    last_1x1_at_full_size = 400 * sum(512 * 256 - (512 * 256 >> 2 * stage) for stage in range(4))
    assert ours == counted + last_1x1_at_full_size


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(PdfnetError, match="did you mean 'pdfnet3-2s'"):
        build("pdfnet3_2s")


def test_the_authors_model_gives_the_papers_table_3(data, tmp_path):
    model, report = tmp_path / "m.safetensors", tmp_path / "scores.json"
    assert pdfnet("import", data / "authors_checkpoints/camvid367-pdfnet3.pt", "--out", model) == 0
    split = ["--dataset", "camvid", "--root", data / "camvid", "--split", "test"]
    assert pdfnet("evaluate", "--model", model, *split, "--size", "480x368", "--json", report) == 0
    scores = json.loads(report.read_text())
    assert scores["bitwise_overlap"] == pytest.approx(67.45, abs=0.1)
    assert scores["miou"] == pytest.approx(52.1, abs=0.2)


def test_every_checkpoint_of_the_authors_imports_as_what_it_is(data):
    from pdfnet_core.models.authors import import_checkpoint

    for path in (data / "authors_checkpoints").iterdir():
        model, camvid = import_checkpoint(path), path.name.startswith("camvid")
        assert model.architecture.name == path.stem.partition("-")[2]
        assert (model.channel_order, model.classes.names[0]) == (
            ("bgr", "sky") if camvid else ("rgb", "road")
        )


@pytest.mark.parametrize("content", [{"out.0.weight": torch.ones(12, 1)}, torch.nn.ReLU(), [1]])
def test_other_files_are_not_imported(tmp_path, capsys, content):
    torch.save(content, tmp_path / "x.pt")
    assert pdfnet("import", tmp_path / "x.pt", "--out", tmp_path / "m.safetensors") == 1
    assert "x.pt" in capsys.readouterr().err and not (tmp_path / "m.safetensors").exists()
