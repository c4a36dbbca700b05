"""What the manual and `--help` of the released versions show keeps working."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml

from helpers import ROOT, pdfnet, street
from pdfnet_core import PdfnetError, Segmenter

RELEASED = yaml.safe_load((ROOT / "test/released/interface-0.1.yaml").read_text())


def printed(capsys, *arguments):
    with pytest.raises(SystemExit, match="0"):
        pdfnet(*arguments)
    return capsys.readouterr().out


def test_the_version_is_that_of_the_manifest(capsys):
    version = ElementTree.parse(ROOT / "package.xml").findtext("version")
    assert printed(capsys, "--version") == f"pdfnet {version}\n"


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_a_command_keeps_its_flags(command, capsys):
    flags = re.findall(r"--[\w-]+", printed(capsys, command, "--help"))
    assert {"--help", *RELEASED["commands"][command]} <= set(flags)


def test_the_segmenter_keeps_its_arguments_and_attributes():
    more = {"device": "cpu", "precision": "fp32", "max_pixels": 10_000}
    segmenter = Segmenter(model="default", engine="auto", threads=None, **more)
    result = segmenter(street(96, 32))
    for image in (result.labels, result.confidence):
        assert (image.shape, image.dtype) == ((32, 96), np.uint8)
    assert result.labels.max() < len(segmenter.classes) == len(segmenter.palette)
    assert "cpu" in segmenter.engine
    with pytest.raises(PdfnetError):
        segmenter(np.zeros((32, 96, 5), np.uint8))


def test_build_keeps_its_names():
    torch = pytest.importorskip("torch")
    from pdfnet_core.models import build

    for depth in (3, 6, 9, 12):
        for name in (f"pdfnet{depth}", f"pdfnet{depth}-2s", f"dfnet{depth}"):
            assert isinstance(build(name, num_classes=20, pretrained=False), torch.nn.Module)
