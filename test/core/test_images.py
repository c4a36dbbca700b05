import io
import struct

import cv2
import numpy as np
import pytest
from PIL import Image

from helpers import street
from pdfnet_core import PdfnetError
from pdfnet_core.images import IMAGE_SUFFIXES, read_rgb, to_eight_bits
from pdfnet_core.limits import declared_size

SCENE = street(300, 40)


@pytest.mark.parametrize("suffix", IMAGE_SUFFIXES)
def test_every_format_tells_its_size_before_it_is_decoded(suffix):
    data = cv2.imencode(suffix, SCENE[..., 0] if suffix == ".pgm" else SCENE)[1].ravel()
    assert declared_size(data.data) == (300, 40)


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("TIFF", "I;16B", {}),
        ("TIFF", "RGB", {"big_tiff": True}),
        ("WEBP", "RGB", {}),
        ("WEBP", "RGBA", {}),
    ],
)
def test_so_do_their_other_forms(kind, mode, options):
    Image.new(mode, (300, 40)).save(f := io.BytesIO(), kind, **options)
    assert declared_size(f.getbuffer()) == (300, 40)


def test_a_png_past_pillows_own_limit_is_refused_before_it_is_decoded(tmp_path, monkeypatch):
    Image.new("1", (14000, 14000)).save(tmp_path / "huge.png")
    monkeypatch.delattr(cv2, "imdecode")
    with pytest.raises(PdfnetError, match=r"huge\.png: the frame is 14000x14000"):
        read_rgb(tmp_path / "huge.png")


def test_a_huge_tiff_is_refused_from_its_header(tmp_path):
    sides = [struct.pack("<HHII", tag, 4, 1, 30000) for tag in (256, 257)]
    (tmp_path / "huge.tif").write_bytes(b"II*\0\x08\0\0\0\x02\0" + b"".join(sides))
    with pytest.raises(PdfnetError, match=r"huge\.tif: the frame is 30000x30000"):
        read_rgb(tmp_path / "huge.tif")


@pytest.mark.parametrize("name", ["deep.png", "deep.tif", "deep.ppm"])
@pytest.mark.parametrize("bits", [10, 12, 16])
def test_a_file_of_few_bits_in_sixteen(tmp_path, name, bits):
    cv2.imwrite(name, SCENE[..., ::-1].astype(np.uint16) << (bits - 8))
    assert np.array_equal(read_rgb(tmp_path / name), SCENE)


@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize(
    "hot",
    [np.s_[0, 0], np.s_[3::9, 5::37], np.s_[20:23, 20:23], np.s_[:, 77], np.s_[:2]],
    ids=["one", "scattered", "demosaiced", "a column", "embedded data"],
)
def test_hot_pixels_change_no_other_pixel(bits, hot):
    expected = SCENE.copy()
    expected[hot] = 255
    for level in (1 << bits, 65535):
        deep = SCENE.astype(np.uint16) << (bits - 8)
        deep[hot] = level
        assert np.array_equal(to_eight_bits(deep), expected)


def test_a_small_lamp_at_night_is_no_hot_pixel():
    mosaic = np.full((200, 300), 2000, np.uint16)
    mosaic[50:56:2, 50:56:2] = 60000
    assert np.array_equal(to_eight_bits(mosaic), mosaic >> 8)


def test_floating_point_pixels_have_no_known_range(tmp_path):
    cv2.imwrite("float.tif", SCENE[..., 0].astype(np.float32))
    with pytest.raises(PdfnetError, match=r"float\.tif"):
        read_rgb(tmp_path / "float.tif")
