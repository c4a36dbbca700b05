import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import camera_info, message
from pdfnet_core import PdfnetError
from pdfnet_core.messages.sensors import read_camera, read_cloud

STAMP = 1_700_000_000
TYPES = {"f4": 7, "f8": 8, "u4": 6}


def cloud(table, **changes):
    fields = [
        message(name=name, offset=offset, datatype=TYPES[kind.str[1:]])
        for name, (kind, offset) in table.dtype.fields.items()
    ]
    values = {"fields": fields, "data": table.tobytes(), "point_step": table.itemsize}
    values |= {"height": len(table), "width": table.shape[1], "row_step": table[0].nbytes}
    header = message(stamp=message(sec=STAMP, nanosec=0), frame_id="lidar")
    return read_cloud(message(header=header, **{"is_bigendian": False} | values | changes))


def test_a_cloud_with_other_fields_padding_and_byte_order():
    table = np.arange(24, dtype=">f4").view([(name, ">f4") for name in "izyx"]).reshape(2, 3)
    assert cloud(table, width=2, is_bigendian=True).points[::3].tolist() == [
        [3, 2, 1],
        [19, 18, 17],
    ]
    with pytest.raises(PdfnetError, match="shorter"):
        cloud(table, height=3)


@pytest.mark.parametrize("row_step", [0, 2, 72])
def test_a_row_step_that_is_not_a_rows_length(row_step):
    table = np.arange(18, dtype="f4").view([(name, "f4") for name in "xyz"]).reshape(3, 2)
    assert cloud(table, row_step=row_step).points.ravel().tolist() == list(range(18))


@pytest.mark.parametrize(
    ("name", "kind", "values", "seconds"),
    [
        ("time", "f4", (-0.1, 0), (-0.1, 0)),
        ("t", "u4", (0, 1e8), (0, 0.1)),
        ("timestamp", "f8", (STAMP, STAMP + 0.1), (0, 0.1)),
        ("timestamp", "f8", (STAMP * 1e9, (STAMP + 0.1) * 1e9), (0, 0.1)),
        ("time", "f4", (np.nan, 100), (0, 0.1)),
        ("timestamp", "f8", (STAMP + 37, STAMP + 37.1), None),
    ],
)
def test_point_times_as_drivers_give_them(name, kind, values, seconds):
    table = np.zeros((1, 2), [*((axis, "f4") for axis in "xyz"), (name, kind)])
    table[name] = values
    assert cloud(table).times == (seconds and pytest.approx(seconds, abs=1e-5))


@settings(max_examples=150)
@pytest.mark.filterwarnings("error")
@given(
    st.dictionaries(st.integers(0, 29), st.floats(), max_size=3),
    st.lists(st.floats(-1, 1) | st.floats(), max_size=9),
    st.sampled_from(["plumb_bob", "equidistant", "?"]),
    st.lists(st.sampled_from([0, 1, 48, 64, 2**32 - 1]), min_size=8, max_size=8),
    st.booleans(),
)
def test_any_calibration_gives_pixels_in_the_image_or_an_error(changes, d, model, sizes, rectified):
    k = np.array([[50.0, 0, 32], [0, 50, 24], [0, 0, 1]])
    numbers = np.r_[k.ravel(), np.eye(3).ravel(), np.c_[k, [0, 0, 0]].ravel()]
    numbers[list(changes)] = list(changes.values())
    k, r, p = np.split(numbers, [9, 18])
    info = camera_info(k, p, r, d, model, sizes[:2], sizes[2:6], sizes[6:])
    with contextlib.suppress(PdfnetError):
        camera = read_camera(info).camera_model((48, 64), rectified, False)
        _, columns, rows = camera.project(
            np.random.default_rng(0).normal(size=(3, 99)).astype("f4")
        )
        assert all(0 <= u < 64 and 0 <= v < 48 for u, v in zip(columns, rows, strict=True))
        assert np.isfinite(camera.rays(columns, rows)).all()
