"""The reader's file, whole and damaged."""

from dataclasses import asdict, replace

import numpy as np
import pytest

from pdfnet_core.detection.reader import Reader
from pdfnet_core.detection.reader_file import SHIPPED_READER, read_reader, write_reader
from pdfnet_core.errors import PdfnetError
from pdfnet_core.tensor_file import write_tensor_file

SHIPPED = SHIPPED_READER.read_bytes()


def test_the_shipped_reader_is_small_and_carries_its_terms():
    reader = Reader()
    assert len(SHIPPED) < 2_500_000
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


def test_a_second_network_reads_only_the_lights_and_must_be_whole(tmp_path):
    shipped = read_reader("reader")
    frame, boxes = np.full((60, 60, 3), 90, np.uint8), [(10, 10, 20, 30)] * 2
    always_red = shipped.tensors | {"lights.state.bias": np.float32([0, 99, 0, 0])}
    write_reader(replace(shipped, tensors=always_red), path := tmp_path / "red.safetensors")
    sign, light = Reader(path)(frame, boxes, [False, True])
    assert light.state == "red" and sign.real == Reader()(frame, boxes[:1], [False])[0].real
    del always_red["lights.conv0.weight"]
    with pytest.raises(KeyError, match=r"lights\.conv0"):
        replace(shipped, tensors=always_red)
