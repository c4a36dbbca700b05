import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import pdfnet, random_model
from pdfnet_core import PdfnetError, Segmenter
from pdfnet_core.classes import CITYSCAPES
from pdfnet_core.model_file import read_model, shipped_models, write_model
from pdfnet_core.tensor_file import MAX_FILE_BYTES

DEFAULT = shipped_models()["default"].read_bytes()
HEADER_END = 8 + int.from_bytes(DEFAULT[:8], "little")
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=6,
)


def with_description(**changes):
    header = json.loads(DEFAULT[8:HEADER_END])
    description = json.loads(header["__metadata__"]["pdfnet"]) | changes
    text = json.dumps(header | {"__metadata__": {"pdfnet": json.dumps(description)}}).encode()
    return len(text).to_bytes(8, "little") + text + DEFAULT[HEADER_END:]


def runs_or_is_refused(path):
    try:
        segmenter = Segmenter(path, "cpu", 1)
    except PdfnetError as error:
        assert str(path) in str(error) and "\n" not in str(error)
    else:
        assert segmenter(np.zeros((16, 16, 3), np.uint8)).labels.max() < len(segmenter.classes)
        assert pdfnet("models", path) == 0


def test_a_written_model_reads_back_as_the_library_reads_it(tmp_path):
    library = pytest.importorskip("safetensors.numpy")
    model, path = (
        random_model(channel_order="bgr", about={"terms": ["é"]}),
        tmp_path / "a b.safetensors",
    )
    write_model(model, path)
    read, theirs = read_model(path), library.load_file(path)
    assert (read.architecture, read.classes) == (model.architecture, model.classes)
    assert (read.scaling, read.about) == (model.scaling, model.about)
    assert read.tensors.keys() == theirs.keys()
    for name, tensor in model.tensors.items():
        assert np.array_equal(read.tensors[name], tensor) and np.array_equal(theirs[name], tensor)


def test_the_default_model_has_cityscapes_classes_and_states_its_terms(capsys):
    assert read_model("default").classes == CITYSCAPES
    assert pdfnet("models") == 0
    listing = capsys.readouterr().out
    assert "CC BY-NC-SA" in listing and "kitti val" in listing
    assert "reader: a reader of signs and lights" in listing and "speed limit 30" in listing


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no whole safetensors header"),
        (b"version https://git-lfs.github.com/spec/v1", "no whole safetensors header"),
        (DEFAULT[:-9], "cut short"),
        (DEFAULT[:-4] + np.float32("nan").tobytes(), "impossible values"),
        (with_description(version=3), "format 3.*update"),
        (with_description(boxes=None), "tensor boxes.* needs None"),
        (
            with_description(boxes={"classes": ["car"], "calibration": [[0, -1, 0, 0]]}),
            "calibration",
        ),
        (with_description(architecture="pdfnet9-2s"), "where pdfnet9-2s needs"),
        (with_description(std=[0, 1, 1]), "std"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named(tmp_path, content, cause):
    (tmp_path / "m.safetensors").write_bytes(content)
    with pytest.raises(PdfnetError, match=rf"m\.safetensors.*{cause}"):
        read_model(tmp_path / "m.safetensors")


def test_a_tail_of_zeros_fails_the_checksum(tmp_path):
    write_model(random_model(), path := tmp_path / "m.safetensors")
    path.write_bytes(path.read_bytes()[:-64] + bytes(64))
    with pytest.raises(PdfnetError, match=r"m\.safetensors is damaged.*checksum"):
        read_model(path)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(PdfnetError, match="over 256 MiB"):
        read_model(tmp_path / "huge")


@given(at=st.integers(0, HEADER_END + 99), junk=st.binary(min_size=1, max_size=4))
def test_any_bytes_give_a_model_or_our_error(tmp_path, at, junk):
    (tmp_path / "m").write_bytes(DEFAULT[:at] + junk + DEFAULT[at + len(junk) :])
    runs_or_is_refused(tmp_path / "m")


@pytest.mark.parametrize(
    "key",
    ["version", "architecture", "classes", "palette", "mean", "std", "channel_order", "about"],
)
@given(value=JSON | st.dictionaries(st.sampled_from(["terms", "scores", "training_data"]), JSON))
def test_any_description_gives_a_model_or_our_error(tmp_path, key, value):
    (tmp_path / "m").write_bytes(with_description(**{key: value}))
    runs_or_is_refused(tmp_path / "m")
