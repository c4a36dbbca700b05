from dataclasses import replace

import numpy as np
import pytest

from helpers import message, raw_fields
from pdfnet_core.detection.detection import Detection
from pdfnet_core.frame import Frame
from pdfnet_core.geometry.calibration import Calibration
from pdfnet_core.geometry.header import Header
from pdfnet_core.geometry.scan import Scan
from pdfnet_core.locating.settings import LocateSettings
from pdfnet_core.messages import sensors
from pdfnet_core.pipeline import SpatialPipeline

P = np.array([[100.0, 0, 50, 0], [0, 100, 30, 0], [0, 0, 1, 0]])
NOW, SHAPE, CLASSES = Header(10**9, "eye"), (60, 100), ("road", "pole")
ROS_HEADER = message(stamp=message(sec=1, nanosec=0), frame_id="eye")
POLE = Detection("pole", 0.9, (69, 10, 3, 41), "7")
LABELS = np.zeros(SHAPE, np.uint8)
LABELS[10:51, 69:72] = 1


def along_the_pole(depth, count):
    return np.linspace([0.2, -0.15, 1], [0.2, 0.15, 1], count) * depth


def landmarks(scan, detection=POLE, labels=LABELS, others=()):
    pipeline = SpatialPipeline(LocateSettings())
    for item in (
        Calibration(P, (100, 60)),
        scan,
        Frame.from_labels(NOW, labels, CLASSES, [detection, *others]),
    ):
        pipeline.add(item)
    return pipeline.flush()[0].placements


def test_the_nearest_cluster_on_the_mask_wins_over_background_and_strays():
    off_mask, unusable = along_the_pole(5, 50) * [-1, 1, 1], [[np.nan] * 3, [0, 0, 0], [-2, 0, -10]]
    points = [
        along_the_pole(3, 1),
        along_the_pole(10, 8),
        along_the_pole(30, 20),
        off_mask,
        unusable,
    ]
    (found,) = landmarks(Scan(NOW, np.vstack(points)))
    assert found.detection.id == "7"
    assert found.position == pytest.approx((2, 0, 10), abs=0.01)
    assert found.size[:2] == pytest.approx((0.3, 3))


@pytest.mark.parametrize("points", [along_the_pole(10, 2), along_the_pole(90, 9), np.zeros((0, 3))])
def test_an_object_without_support_is_left_out(points):
    assert not landmarks(Scan(NOW, points))


@pytest.mark.parametrize(("kind", "encoding", "unit"), [("u2", "16UC1", 1000), ("f4", "32FC1", 1)])
def test_a_depth_image(kind, encoding, unit):
    depths = (np.where(LABELS, 10, 0) * unit).astype(kind)
    (found,) = landmarks(
        sensors.read_depth(message(header=ROS_HEADER, **raw_fields(depths, encoding)))
    )
    assert found.position == pytest.approx((2, 0, 10), abs=0.01)


def test_a_detection_takes_its_own_pixels_and_not_its_neighbours_in_its_box():
    labels, mask = LABELS.copy(), np.zeros((41, 23), bool)
    labels[10:51, 49:52] = mask[:, 20:] = 1
    lamp = Detection("pole", 0.9, (49, 10, 23, 41), mask=mask)
    points = np.vstack([along_the_pole(10, 8), along_the_pole(5, 20) * [0, 1, 1]])
    (by_mask,), (by_box,) = (
        landmarks(Scan(NOW, points), own, labels) for own in (lamp, replace(lamp, mask=None))
    )
    assert (by_mask.position[2], by_box.position[2]) == (10, 5)


def test_the_covariance_grows_with_range_and_along_the_points():
    near, far = (
        np.reshape(landmarks(Scan(NOW, along_the_pole(depth, 8)))[0].covariance, (3, 3))
        for depth in (10, 40)
    )
    assert 0 < near[0, 0] < far[0, 0] < 0.2**2 and near[1, 1] > 10 * near[0, 0]
    assert np.array_equal(near, near.T) and np.linalg.eigvalsh(near).min() > 0


def test_a_car_is_not_stretched_by_the_row_behind_it():
    ranges = np.r_[np.linspace(10, 14, 200), np.linspace(14, 25, 60)]
    car = replace(POLE, name="Car", mask=np.ones((41, 3), bool))
    (found,) = landmarks(Scan(NOW, ranges[:, None] * [0.2, 0, 1]), car)
    assert 4 <= found.size[2] <= 6 and found.position[2] == pytest.approx(12, abs=0.5)


def test_a_car_is_not_placed_on_a_post_in_front_of_it():
    car = replace(POLE, name="car", mask=np.ones((41, 3), bool))
    (found,) = landmarks(Scan(NOW, np.vstack([along_the_pole(8, 10), along_the_pole(20, 40)])), car)
    assert found.position[2] == pytest.approx(20)


@pytest.mark.parametrize(("bottom", "depth"), [(58, 20), (45, 8)])
def test_a_car_is_not_placed_on_a_rider_in_front_of_it(bottom, depth):
    car = Detection("car", 0.9, (49, 10, 23, 41), mask=np.ones((41, 23), bool))
    rider = Detection("rider", 0.9, (68, 5, 5, bottom - 5), mask=np.zeros((bottom - 5, 5), bool))
    points = np.vstack([along_the_pole(8, 400), along_the_pole(20, 40) * [0, 1, 1]])
    (found,) = landmarks(Scan(NOW, points), car, others=[rider])
    assert found.position[2] == pytest.approx(depth)
