"""One pole, 10 m ahead and 2 m to the right, under each way of mounting and timing the sensors."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from pdfnet_core.detection.detection import Detection
from pdfnet_core.frame import Frame
from pdfnet_core.geometry.calibration import Calibration
from pdfnet_core.geometry.header import Header
from pdfnet_core.geometry.rigid import rigid
from pdfnet_core.geometry.scan import Scan
from pdfnet_core.geometry.transforms import Odometry, Transform
from pdfnet_core.locating.settings import LocateSettings
from pdfnet_core.pipeline import SpatialPipeline

P = np.array([[100.0, 0, 50, 0], [0, 100, 30, 0], [0, 0, 1, 0]])
CAMERA, NOW = Calibration(P, (100, 60)), 10**10
OPTICAL = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])
LABELS = np.zeros((60, 100), np.uint8)
LABELS[10:51, 70] = 1
POLE = np.linspace([10, -2, -1.5], [10, -2, 1.5], 9)
ROAD = np.random.default_rng(0).uniform((-20, -20, -3), (20, 20, -3), (500, 3))
THERE = pytest.approx((2, 0, 10), abs=0.01)


def frame(name="eye", stamp_ns=NOW):
    pole = Detection("pole", 0.9, (70, 10, 1, 41), "7")
    return Frame.from_labels(Header(stamp_ns, name), LABELS, ("road", "pole"), [pole])


def scan(points=POLE, seconds=0.0, **fields):
    return Scan(Header(NOW + round(seconds * 1e9), "base_link"), points.astype("f4"), **fields)


def mounted(child="eye", turn=OPTICAL, place=(0, 0, 0)):
    return Transform(Header(0, "base_link"), child, rigid(turn, place), static=True)


def driving(kind=Transform, **fields):
    return [
        kind(
            Header(NOW + tenth * 10**8, "odom"),
            "base_link",
            rigid(np.eye(3), (1.5 * tenth, 0, 0)),
            **fields,
        )
        for tenth in (-1, 1)
    ]


def run(*items, **settings):
    pipeline = SpatialPipeline(LocateSettings(**settings))
    (located,) = [done for item in items for done in pipeline.add(item)] + pipeline.flush()
    return located


def position(located):
    (placement,) = located.placements
    return placement.position


@pytest.mark.parametrize("poses", [driving(static=False), driving(Odometry)], ids=["tf", "odom"])
def test_a_late_scan_is_moved_to_the_images_time_in_any_order_of_arrival(poses):
    late = scan(POLE - (0.6, 0, 0), 0.04)
    for items in itertools.permutations([[frame()], [late], [CAMERA, mounted()], poses]):
        assert position(run(*itertools.chain(*items))) == THERE


def test_each_point_is_moved_by_its_own_time():
    times = np.linspace(0, 0.1, 9, dtype="f4")
    swept = scan(POLE - np.outer(times - 0.03, (15, 0, 0)), -0.03, times=times)
    located = run(CAMERA, mounted(), *driving(static=False), swept, frame())
    assert position(located) == THERE and located.placements[0].size[1] == pytest.approx(3)


def test_a_frame_waits_for_its_pose_but_not_for_ever():
    pipeline, (before, after) = SpatialPipeline(LocateSettings()), driving(static=False)
    assert not any(map(pipeline.add, (CAMERA, mounted(), before, scan(), frame())))
    assert len(pipeline.add(after)) == 1
    late = [pipeline.add(frame(stamp_ns=NOW + second * 10**9)) for second in range(1, 10)]
    assert (
        list(map(len, late)) == [0] * 8 + [1] and "1.000 s from the image" in late[-1][0].unlocated
    )


def test_the_target_frame():
    located = run(CAMERA, mounted(), scan(), frame(), target_frame="base_link")
    assert located.to_target @ (*position(located), 1) == pytest.approx((10, -2, 0, 1), abs=0.01)
    assert (
        "link 'eye' to 'map'"
        in run(CAMERA, mounted(), scan(), frame(), target_frame="map").unlocated
    )


@pytest.mark.parametrize(
    ("name", "place", "others"),
    [
        ("right_eye", -0.5, []),
        ("cam1", -0.5, [mounted("cam0")]),
        ("cam0", 0, [mounted("cam1", place=(0, -0.5, 0))]),
    ],
)
def test_a_stereo_baseline_counts_once(name, place, others):
    right_eye = Calibration(np.c_[P[:, :3], [-50, 0, 0]], (100, 60))
    items = [mounted(name, place=(0, place, 0)), *others, scan(POLE - (0, 0.5, 0)), frame(name)]
    assert position(run(right_eye, *items)) == pytest.approx((2.5 + place, 0, 10), abs=0.01)


def test_the_choice_of_raw_or_rectified_is_logged_once_and_can_be_overridden(caplog):
    caplog.set_level("INFO")
    bent = replace(CAMERA, matrix=P[:, :3], distortion=(-0.9, 0, 0, 0), image_topic="/image_raw")
    assert position(run(bent, mounted(), scan(), frame(), image_kind="rectified")) == THERE
    pipeline = SpatialPipeline(LocateSettings())
    for item in (bent, mounted(), scan(), frame(), frame()):
        pipeline.add(item)
    assert [located.placements for located in pipeline.flush()] == [[], []]
    assert caplog.text.count("taken as raw, since the name /image_raw") == 1


def test_a_camera_on_its_side_with_a_tilt():
    turn = OPTICAL @ [[0, -1, 0], [0.96, 0, 0.28], [-0.28, 0, 0.96]]
    everywhere = replace(
        frame(), usable_labels=LABELS * 0 + 1, detections=[Detection("pole", 1, (0, 0, 100, 60))]
    )
    crowded = np.vstack([POLE, POLE[:3] + 0.001, POLE[:3] + 0.002])
    located = run(CAMERA, mounted(turn=turn), scan(crowded), everywhere)
    assert turn @ position(located) == pytest.approx((10, -2, 0), abs=0.01)


def depth(name):
    return Scan(Header(NOW, name), np.where(LABELS, 10.0, 0), is_depth_image=True)


def test_a_depth_image_in_a_frame_of_its_own_at_the_cameras_place():
    assert position(run(CAMERA, mounted(), mounted("depth"), depth("depth"), frame())) == THERE


LIDAR = Scan(Header(NOW, "lidar"), np.vstack([POLE, ROAD, POLE[:, ::-1] * (0.1, 0.1, 1)]))


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        ([scan()], "no camera_info"),
        ([CAMERA], "no cloud"),
        ([CAMERA, scan()], "does not link 'base_link' to 'eye'"),
        (
            [CAMERA, scan(), mounted(turn=np.eye(3))],
            "has z up in base_link; give the images an opt",
        ),
        ([CAMERA, LIDAR, Transform(LIDAR.header, "eye", np.eye(4), True)], "z up from the ground"),
        ([CAMERA, scan(ROAD - (50, 0, 0)), mounted()], "no point of the cloud is in view"),
        ([CAMERA, depth("depth")], "not registered to 'eye'"),
        ([CAMERA, depth("depth"), mounted(), mounted("depth", place=(0, 0.015, 0))], "not regis"),
    ],
)
def test_what_is_missing_or_wrong_is_named_and_gives_no_position(items, cause):
    located = run(*items, frame())
    assert cause in located.unlocated and not located.placements
