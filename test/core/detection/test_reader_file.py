"""The reader's file, whole and damaged."""

from dataclasses import asdict

import numpy as np
import pytest

from pdfnet_core.detection.reader import Reader
from pdfnet_core.detection.reader_file import SHIPPED_READER, read_reader
from pdfnet_core.errors import PdfnetError
from pdfnet_core.tensor_file import write_tensor_file

SHIPPED = SHIPPED_READER.read_bytes()


def test_the_shipped_reader_is_small_and_carries_its_terms():
    reader = Reader()
    assert len(SHIPPED) < 1_500_000
    assert reader.about["terms"] and reader.about["training_data"]
    common = {"stop", "yield", "no entry", "priority road", "pedestrian crossing", "speed limit 30"}
    assert common <= set(reader.kinds)
    assert all(kind == kind.lower() for kind in reader.kinds)


@pytest.mark.parametrize(
    "content",
    [b"", b"not a model", SHIPPED[: len(SHIPPED) // 2], SHIPPED[:-1] + bytes([SHIPPED[-1] ^ 1])],
    ids=["empty", "text", "cut short", "a flipped bit"],
)
def test_a_damaged_file_is_named(tmp_path, content):
    (path := tmp_path / "mine.safetensors").write_bytes(content)
    with pytest.raises(PdfnetError, match=r"mine\.safetensors is damaged"):
        Reader(path)


def test_a_missing_file_or_a_segmenters_is_explained(tmp_path):
    with pytest.raises(PdfnetError, match="not found"):
        Reader(tmp_path / "absent.safetensors")
    with pytest.raises(PdfnetError, match="segments frames"):
        Reader(SHIPPED_READER.with_name("fast.safetensors"))


@pytest.mark.parametrize(
    ("described", "stored", "said"),
    [
        ({"version": 2}, {}, "update pdfnet_ros"),
        ({"kinds": ["stop"]}, {}, "kind.weight has shape"),
        ({"kinds": ["stop", "stop"]}, {}, "not distinct"),
        ({"thresholds": {"green": 0.1}}, {}, "thresholds"),
        ({}, {"real.bias": np.array([0, np.nan])}, "impossible values"),
    ],
)
def test_contents_are_checked(tmp_path, described, stored, said):
    pytest.importorskip("safetensors")
    model, path = read_reader("reader"), tmp_path / "mine.safetensors"
    whole = {
        "version": 1,
        "kinds": model.kinds,
        "thresholds": asdict(model.thresholds),
        "about": {},
    }
    write_tensor_file(path, "pdfnet_reader", whole | described, model.tensors | stored)
    with pytest.raises(PdfnetError, match=said):
        Reader(path)
