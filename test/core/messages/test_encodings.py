import io

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from helpers import every_encoding, message, raw_fields, street
from pdfnet_core import PdfnetError
from pdfnet_core.messages.encodings import decode_message

SCENE = street(640, 192)
CASES = every_encoding(SCENE)
SMALL = every_encoding(street(16, 16))
SMALL["nv24"] = SMALL["rgb8"][0] | {"encoding": "nv24"}, None
SMALL["tiff"] = {"format": "tiff", "data": cv2.imencode(".tiff", street(8, 8))[1].tobytes()}, None


@pytest.mark.parametrize("name", CASES)
def test_every_encoding_decodes_as_opencv_does_and_keeps_its_colours(name):
    fields, expected = CASES[name]
    rgb = decode_message(message(**fields))
    assert np.array_equal(rgb, expected)
    if "mono" not in name and name != "8UC1":
        assert cv2.absdiff(rgb, SCENE).mean() < 5


def test_a_compressed_mosaic_and_a_compressed_rgb_image():
    fields, expected = CASES["bayer_grbg8"]
    mosaic = cv2.imencode(".png", np.frombuffer(fields["data"], np.uint8).reshape(192, 640))[1]
    assert np.array_equal(
        decode_message(message(format="bayer_grbg8; png compressed ", data=mosaic)), expected
    )
    swapped = cv2.imencode(".png", SCENE)[1]
    assert np.array_equal(
        decode_message(message(format="rgb8; png compressed rgb8", data=swapped)), SCENE
    )


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
def test_a_sensor_that_fills_only_the_low_bits(bits):
    deep = SCENE.astype(np.uint16) << (bits - 8)
    for fields in (
        raw_fields(deep, "rgb16", big_endian=True),
        raw_fields(np.dstack([deep, np.full_like(deep[..., 0], 65535)]), "rgba16"),
        {"format": "png", "data": cv2.imencode(".png", deep[..., ::-1])[1]},
    ):
        assert np.array_equal(decode_message(message(**fields)), SCENE)


@pytest.mark.parametrize("encoding", ["yuv422", "rgb8", "mjpeg"])
@pytest.mark.parametrize("padding", [0, 9999])
def test_a_jpeg_inside_a_raw_image(encoding, padding):
    fields, expected = CASES["jpeg"]
    raw = CASES["yuv422"][0] | {"encoding": encoding, "data": fields["data"] + bytes(padding)}
    assert np.array_equal(decode_message(message(**raw)), expected)


@pytest.mark.parametrize(("stride", "step"), [(640, 640), (640, 1920), (640, 0), (644, 644)])
def test_nv24_has_the_colours_of_nv12(stride, step):
    fields, expected = CASES["nv12"]
    planes = np.frombuffer(fields["data"], np.uint8).reshape(288, 644)[:, :stride]
    chroma = planes[192:].reshape(96, -1, 2).repeat(2, 0).repeat(2, 1)
    full = {"encoding": "nv24", "step": step, "data": planes[:192].tobytes() + chroma.tobytes()}
    assert np.array_equal(decode_message(message(**fields | full)), expected)


@pytest.mark.parametrize(("original", "order"), [("rgb8", 1), ("bgr8", -1)])
def test_a_tiff_holds_its_original_channel_order(original, order):
    data = cv2.imencode(".tiff", SCENE[..., ::order])[1]
    rgb = decode_message(message(format=f"{original}; tiff compressed ", data=data))
    assert np.array_equal(rgb, SCENE)


def too_wide(kind):
    Image.new("L", (40000, 1)).save(file := io.BytesIO(), kind)
    return file.getvalue()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (raw_fields(np.zeros((4, 4), np.uint16), "16UC1"), "16UC1 is a depth image"),
        (raw_fields(np.zeros((4, 4), np.float32), "32FC1"), "32FC1 is a depth image"),
        ({"format": "16UC1; compressedDepth", "data": b"x"}, "depth image"),
        (SMALL["rgb8"][0] | {"encoding": "h264"}, "'h264' is not supported"),
        (SMALL["rgb8"][0] | {"data": b"short"}, "5 bytes"),
        (SMALL["rgb8"][0] | {"width": 0}, "no picture"),
        (SMALL["rgb8"][0] | {"width": 30000, "height": 30000}, "past the limit"),
        ({"format": "jpeg", "data": b""}, "not JPEG, PNG or TIFF"),
        ({"format": "png", "data": SMALL["png"][0]["data"][:50]}, "damaged"),
        ({"format": "png", "data": too_wide("PNG")}, "past the limit"),
        ({"format": "jpeg", "data": too_wide("JPEG")}, "past the limit"),
    ],
)
def test_the_cause_is_named(fields, cause):
    with pytest.raises(PdfnetError, match=cause):
        decode_message(message(**fields))


def decodes_or_is_refused(fields):
    try:
        rgb = decode_message(message(**fields))
    except PdfnetError as error:
        assert ";" in str(error)
    else:
        assert rgb.dtype == np.uint8 and rgb.ndim == 3 and rgb.shape[2] == 3 and rgb.size


@pytest.mark.parametrize("name", [name for name in SMALL if "encoding" in SMALL[name][0]])
@given(
    width=st.integers(0, 5),
    height=st.integers(0, 4),
    step=st.integers(0, 24),
    rows=st.integers(0, 6),
)
def test_any_shape_gives_a_picture_or_our_error(name, width, height, step, rows):
    for count in (rows, height, height * 3 // 2):
        shape = {"width": width, "height": height, "step": step, "data": bytes(step * count)}
        decodes_or_is_refused(SMALL[name][0] | shape)


@pytest.mark.parametrize("name", ["jpeg", "png", "tiff"])
@given(at=st.integers(0, 640), junk=st.binary(max_size=4), cut=st.booleans())
def test_any_compressed_bytes_give_a_picture_or_our_error(name, at, junk, cut):
    data = SMALL[name][0]["data"]
    decodes_or_is_refused(
        {"format": name, "data": data[:at] + junk + data[at + len(junk) :] * (not cut)}
    )
