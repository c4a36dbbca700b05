import signal
import time

import cv2
import numpy as np
import pytest

import ros_helpers  # noqa: F401  # isort: skip

from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import OccupancyGrid
from sensor_msgs.msg import Image
from std_srvs.srv import Trigger
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from benchmarks.stops import SIGNALS, stop_once
from helpers import pdfnet
from pdfnet_core.classes import VOID
from pdfnet_core.geometry.header import Header
from pdfnet_core.geometry.transforms import Transform
from pdfnet_core.outputs.map_folder import load_map
from pdfnet_ros.messages import LATCHED, build
from tools.harness import wait_until
from tools.sim.map_rig import MapRig
from tools.sim.yard import floor, look, pose, post


def test_the_live_map_is_the_offline_one_and_outlasts_the_node(rig, drive, tmp_path):
    assert pdfnet("segment", drive, "--out", "offline", "--no-bag") == 0
    offline, folder = load_map(tmp_path / "offline"), tmp_path / "live map"
    remap = {"cloud": rig.topic("cloud"), "camera_info": rig.topic("camera_info")}
    latched = rig.collect(Detection3DArray, "landmarks", LATCHED)

    def call(service):
        return rig.probe.call(Trigger, rig.topic(service))

    with rig.start(), rig.start("map_node", remap=remap, map_folder=folder):
        assert "nothing is mapped" in call("save_map").message
        wait_until(lambda: rig.probe.count_subscribers(rig.topic("instances")))
        rig.diagnosis("no input")
        with rig.start("play", drive, "--geometry", "--rate", "2", remap=remap) as player:
            assert player.child.wait() == 0
        wait_until(lambda: latched and len(latched[-1].detections) == len(offline.landmarks))
        assert call("save_map").success
        live = load_map(folder)
        assert rig.set("map_folder", str(tmp_path / "offline"), "map_node").successful
        assert "is another map" in call("save_map").message
    assert [own.name for own in live.landmarks] == [own.name for own in offline.landmarks]
    kinds = sorted(own.kind for own in offline.landmarks if own.kind)
    seconds = [result.hypothesis for own in latched[-1].detections for result in own.results[1:]]
    assert kinds and sorted(own.class_id for own in seconds) == kinds
    assert [own.kind for own in live.landmarks] == [own.kind for own in offline.landmarks]
    assert np.allclose(*([own.position for own in m.landmarks] for m in (live, offline)), atol=0.01)
    assert np.mean(live.grid.raster(512).cells == offline.grid.raster(512).cells) > 0.999
    assert (folder / "map.geojson").exists()

    with rig.start("map_node", map_folder=folder):
        markers = rig.collect(MarkerArray, "landmark_markers", LATCHED)
        grids = rig.collect(OccupancyGrid, "drivable", LATCHED)
        wait_until(lambda: markers and grids)
        assert len(markers[-1].markers) == 1 + 2 * len(live.landmarks)
        assert all(own.frame_locked and own.scale.x > 0 for own in markers[-1].markers[1:])
        assert grids[-1].header.frame_id == "odom" and set(grids[-1].data) == {-1, 0, 100}
        assert call("clear_map").success
        wait_until(lambda: not latched[-1].detections and set(grids[-1].data) == {-1})
    assert load_map(folder) == live


def test_it_does_not_start_from_a_damaged_map(rig, tmp_path):
    (tmp_path / "map.json").write_text("{")
    with rig.start("map_node", map_folder=tmp_path) as node:
        assert node.child.wait(30) == 1
        assert "map.json cannot be read" in node.output and "Traceback" not in node.output
    assert (tmp_path / "map.json").read_text() == "{"


@pytest.mark.parametrize(
    ("program", "stop"),
    [*(("locate_and_map", stop) for stop in SIGNALS), ("map_node", signal.SIGINT)],
    ids=lambda own: getattr(own, "name", own),
)
def test_a_stopped_node_leaves_its_map(rig, program, stop):
    is_killed = stop == signal.SIGKILL
    periods = {"save_period": 2.0} if is_killed else {}
    result = stop_once(
        rig.probe, f"{program}_{stop.name}", stop, 0.3, is_killed, program, **periods
    )
    if is_killed:
        assert result.lost_frames < result.frames
    else:
        assert result.frames and not (result.lost_frames or result.lost_landmarks or result.status)


def test_reactivating_keeps_the_map_and_a_blind_camera_is_diagnosed(rig, tmp_path):
    view = look([floor(), post(12, 3), post(15, -3)], pose(0))
    with MapRig(rig.probe, rig.namespace, map_folder=tmp_path) as node:

        def show(view, localised=True):
            if localised:
                node.link(Transform(Header(node.stamp_ns + 10**9, "map"), "odom", pose(0), False))
            node.show(view)
            time.sleep(0.1)

        node.wait_for_node()
        wait_until(lambda: show(view) or (node.maps and len(node.maps[-1].detections) == 2))
        assert rig.change_state("DEACTIVATE", "map_node")
        assert len(load_map(tmp_path).landmarks) == 2
        assert rig.change_state("ACTIVATE", "map_node")
        node.wait_for_node()
        for _ in range(4):
            show(view, localised=False)
        blind = view._replace(labels=np.full_like(view.labels, VOID))
        status, _ = rig.diagnosis("the camera is blind", lambda: show(blind), "map_node")
        assert status.level == DiagnosticStatus.ERROR
    assert (content := load_map(tmp_path)).frame == "map" and len(content.landmarks) == 2


def test_segment_node_says_that_the_camera_is_blind_and_voids_its_frames(rig):
    ignored, black = rig.collect(Image, "ignored"), np.zeros((48, 64, 3), np.uint8)
    with rig.start(model="fast"):
        assert set(rig.ask(black, ignored).data) == {255}
        assert rig.diagnosis("the camera is blind: its picture is black", lambda: rig.ask(black))


def test_usable_labels_are_void_where_masked_blind_or_frozen_and_labels_are_not(rig, tmp_path):
    mask = np.zeros((48, 64), np.uint8)
    mask[:, :32] = 255
    cv2.imwrite(str(tmp_path / "mask.png"), mask)
    usable, random = rig.collect(Image, "usable_labels"), np.random.default_rng(0)

    def is_void(rgb):
        return np.reshape(rig.ask(rgb, usable).data, mask.shape) == VOID

    with rig.start(model="fast", ignore_mask=tmp_path / "mask.png"):
        assert is_void(np.zeros((48, 64, 3), np.uint8)).all()
        assert is_void(np.full((48, 64, 3), 255, np.uint8)).all()
        rgb = random.integers(30, 220, (48, 64, 3), np.uint8)
        fresh = is_void(rgb)
        assert fresh[:, :32].all() and not fresh[:, 32:].all()
        assert is_void(rgb).all()
    assert rig.labels and all(max(own.data) < 19 for own in rig.labels)


def test_pose_frame_says_whose_pose_a_pose_stamped_is(rig):
    view = look([floor(), post(12, 3)], pose(0))
    odometry = rig.probe.create_publisher(PoseStamped, rig.topic("odometry"), 100)
    with MapRig(rig.probe, rig.namespace, map_frame="map", pose_frame="antenna") as node:

        def show():
            header = build.header(Header(node.stamp_ns + 10**8, "map"))
            odometry.publish(PoseStamped(header=header, pose=build.pose((2, 0, 0))))
            time.sleep(0.05)
            node.show(view)
            time.sleep(0.05)
            return node.maps and node.maps[-1].detections

        node.wait_for_node()
        # Only the last static message is latched, so the mounting must have come first.
        time.sleep(0.5)
        # The rig's own poses end in odom, which hangs 5 m ahead of the antenna.
        node.link(Transform(Header(0, "antenna"), "odom", pose(5), True))
        wait_until(odometry.get_subscription_count)
        wait_until(show)
        assert node.maps[-1].detections[0].bbox.center.position.x == pytest.approx(19, abs=0.25)
