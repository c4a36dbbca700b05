import contextlib
import itertools
import struct

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import message
from pdfnet_core import PdfnetError
from pdfnet_core.messages.compressed_depth import decode_depths

VALUES = np.random.default_rng(0).choice([0, 0, 1, 999, 1000, 65535], (24, 32)).astype(np.uint16)
VALUES[:4], VALUES[-4:] = 1500, 0


def png(values):
    return cv2.imencode(".png", values)[1].tobytes()


def rvl(values):
    """Wilson's code, with each number spelt out in octal digits."""
    numbers, previous = [0] * bool(values.flat[0]), 0
    for is_valid, group in itertools.groupby(values.ravel().tolist(), bool):
        numbers.append(len(run := list(group)))
        for value in run * is_valid:
            numbers.append(2 * abs(value - previous) - (value < previous))
            previous = value
    numbers += [0] * (not values.flat[-1])
    octals = [f"{number:o}"[::-1] for number in numbers]
    nibbles = "".join("".join(f"{int(d) + 8:x}" for d in own[:-1]) + own[-1] for own in octals)
    words = [int(nibbles[at : at + 8].ljust(8, "0"), 16) for at in range(0, len(nibbles), 8)]
    return struct.pack(f"<{2 + len(words)}I", *values.shape[::-1], *words)


def decode(described, data):
    return decode_depths(message(format=described, data=data))


@pytest.mark.parametrize(
    ("described", "data"),
    [
        ("16UC1; compressedDepth", b"\xff" * 12 + png(VALUES)),
        ("16UC1; compressedDepth png", bytes(12) + png(VALUES)),
        ("16UC1; compressedDepth rvl", bytes(12) + rvl(VALUES)),
        ("16UC1; png compressed ", png(VALUES)),
        ("32FC1; tiff compressed", cv2.imencode(".tif", VALUES / np.float32(1000))[1].tobytes()),
    ],
    ids=["old", "png", "rvl", "plain png", "tiff"],
)
def test_every_codec_gives_metres(described, data):
    depths = decode(described, data)
    assert depths.dtype == np.float32 and np.allclose(depths, VALUES / 1000)


@pytest.mark.parametrize("codec", [png, rvl])
def test_inverse_depths(codec):
    metres, scale = np.array([[0.5, 3], [np.nan, 9.9]]), 100 * 101
    offset = 1 - scale / 10
    inverse = np.nan_to_num(scale / metres + offset).astype(np.uint16)
    data = struct.pack("<iff", 0, scale, offset) + codec(inverse)
    depths = decode(f"32FC1; compressedDepth {codec.__name__}", data)
    assert depths.dtype == np.float32 and np.allclose(depths, metres, rtol=1e-3, equal_nan=True)


@pytest.mark.parametrize(
    ("described", "data", "cause"),
    [
        ("16UC1; png compressed", png(VALUES.astype(np.uint8)), "does not keep depths"),
        ("32FC1; compressedDepth png", png(VALUES), "does not keep depths"),
        ("32FC1; compressedDepth png", bytes(12) + png(VALUES), "damaged"),
        ("16UC1; compressedDepth png", bytes(12) + png(VALUES)[:40], "damaged"),
        ("16UC1; compressedDepth rvl", bytes(12) + rvl(VALUES)[:-8], "damaged"),
        ("16UC1; compressedDepth rvl", bytes(12) + b"\xff" * 99, "past the limit"),
        ("zstd", b"", "not PNG, TIFF or RVL"),
    ],
    ids=["8 bits", "no header", "no constants", "cut png", "cut rvl", "huge", "zstd"],
)
def test_what_holds_no_depths_is_refused(described, data, cause):
    with pytest.raises(PdfnetError, match=cause):
        decode(described, data)


@given(st.binary(max_size=40))
def test_any_rvl_gives_the_stated_size_or_an_error(data):
    with contextlib.suppress(PdfnetError):
        stated = bytes(12) + struct.pack("<II", 3, 2)
        assert decode("16UC1; compressedDepth rvl", stated + data).shape == (2, 3)
