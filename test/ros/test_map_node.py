import numpy as np

import ros_helpers  # noqa: F401  # isort: skip

from nav_msgs.msg import OccupancyGrid
from std_srvs.srv import Trigger
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from helpers import pdfnet
from pdfnet_core.outputs.map_folder import load_map
from pdfnet_ros.messages import LATCHED
from tools.harness import wait_until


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
    assert np.allclose(*([own.position for own in m.landmarks] for m in (live, offline)), atol=0.01)
    assert np.mean(live.grid.raster(512).cells == offline.grid.raster(512).cells) > 0.999
    assert (folder / "map.geojson").exists()

    with rig.start("map_node", map_folder=folder):
        markers = rig.collect(MarkerArray, "landmark_markers", LATCHED)
        grids = rig.collect(OccupancyGrid, "drivable", LATCHED)
        wait_until(lambda: markers and grids)
        assert len(markers[-1].markers) == 1 + 2 * len(live.landmarks)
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
