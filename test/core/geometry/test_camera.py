"""Each kind of CameraInfo, against OpenCV's own projection."""

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from helpers import camera_info
from pdfnet_core import PdfnetError
from pdfnet_core.messages.sensors import read_camera

K = np.array([[300.0, 0, 322], [0, 305, 238], [0, 0, 1]])
P = np.array([[250.0, 0, 330, 0], [0, 250, 240, 0], [0, 0, 1, 0]])
R = Rotation.from_rotvec([0.02, -0.05, 0.01]).as_matrix()
SHAPE = (480, 640)
BARREL = (-0.3, 0.1, 0.002, -0.003, -0.02)
LENSES = {
    "plumb_bob": BARREL,
    "rational_polynomial": (0.5, -0.1, 0.001, 0.002, 0.01, 0.8, -0.05, 0.02),
    "equidistant": (-0.02, 0.01, -0.004, 0.001),
}
POINTS = np.random.default_rng(0).uniform((-9, -7, 8), (9, 7, 20), (500, 3)).T


def camera(topic="/image_raw", **fields):
    return read_camera(
        camera_info(**{"k": K, "p": P, "r": R, "d": BARREL, "size": (640, 480)} | fields), topic
    )


def camera_model(calibration, shape=SHAPE):
    return calibration.camera_model(shape, calibration.guess_rectified()[0], has_own_frame=False)


def assert_sees(found, pixels):
    seen, *at = found.project(POINTS)
    inside = ((pixels > -0.5) & (pixels < np.flip(found.shape) - 0.5)).all(1)
    assert np.array_equal(seen, np.flatnonzero(inside)) and len(seen) > 50
    assert abs(np.transpose(at) - pixels[seen]).max() <= 0.5001
    offsets = POINTS[:, seen] - found.origin[:, None]
    assert np.allclose(
        found.rays(*pixels[seen].T), offsets / np.linalg.norm(offsets, axis=0), atol=2e-4
    )


def opencv(model="plumb_bob"):
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    points = np.ascontiguousarray(POINTS.T[:, None])
    return project(points, np.zeros(3), np.zeros(3), K, np.array(LENSES[model]))[0].reshape(-1, 2)


@pytest.mark.parametrize("model", LENSES)
def test_a_raw_image_goes_by_k_and_d(model):
    assert_sees(camera_model(camera(model=model, d=LENSES[model])), opencv(model))


def test_a_rectified_image_goes_by_p_and_r():
    right_eye = np.c_[P[:, :3], [-30, 0, 0]]
    u, v, w = right_eye @ np.vstack([R @ POINTS, np.ones(500)])
    assert_sees(camera_model(camera("/right/image_rect_color", p=right_eye)), np.c_[u / w, v / w])


def test_a_region_and_binning():
    part = camera(region=(100, 60, 400, 300), binning=(2, 3))
    assert_sees(camera_model(part, (100, 200)), (opencv() - (100, 60) + 0.5) / (2, 3) - 0.5)
    assert_sees(camera_model(camera(region=(100, 60, 400, 300))), opencv())


def test_points_outside_the_field_do_not_fold_back():
    outside = np.array([[2.0, 0, 1], [0, 0, -5]])
    folded = cv2.projectPoints(outside, np.zeros(3), np.zeros(3), K, np.array(BARREL))[0]
    assert ((folded > 0) & (folded < (640, 480))).all()
    assert not len(camera_model(camera()).project(outside.T)[0])


def test_a_fisheye_sees_behind_its_own_plane():
    wide = camera_model(
        camera(model="equidistant", d=(0,) * 4, k=K * [[0.5, 1, 1], [1, 0.5, 1], [1, 1, 1]])
    )
    assert wide.project(np.array([[np.sin(1.8)], [0], [np.cos(1.8)]]))[1] == 322 + 150 * 1.8


@pytest.mark.parametrize(
    ("fields", "is_rectified"),
    [
        ({}, False),
        ({"topic": "/unrectified/direct"}, False),
        ({"topic": "/camera/image_rect_color/compressed"}, True),
        ({"k": np.zeros(9)}, True),
        ({"k": P[:, :3], "d": ()}, True),
        ({"k": P[:, :3], "d": (0,) * 4, "model": "equidistant"}, False),
        ({"p": np.c_[P[:, :3], [44, 0.2, 0.003]]}, True),
        ({"frame": "camera_gray_left", "size": (375, 1242)}, True),
    ],
)
def test_what_is_taken_as_rectified(fields, is_rectified):
    assert camera(**fields).guess_rectified()[0] == is_rectified


def test_sizes_as_converters_write_them():
    assert (
        camera_model(camera(size=(0, 0)))
        == camera_model(camera(size=(480, 640)))
        == camera_model(camera())
    )
    assert camera_model(camera(), (240, 320)).focal == (150, 152.5)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"size": (1280, 720)}, "is for 1280x720"),
        ({"k": np.zeros(9), "p": np.zeros(12)}, "no focal length"),
        ({"r": 2 * R}, "R is no rotation"),
        ({"model": "double_sphere"}, "'double_sphere' with 5 numbers"),
    ],
)
def test_an_unusable_calibration_is_named(fields, cause):
    with pytest.raises(PdfnetError, match=cause):
        camera_model(camera(**fields))
