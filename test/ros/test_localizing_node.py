import time

import numpy as np
import pytest

import ros_helpers  # noqa: F401  # isort: skip

from geometry_msgs.msg import PoseWithCovarianceStamped
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage

from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.mapping.mapper import Mapper, MapSettings
from pdfnet_core.messages.sensors import read_odometry, read_transforms
from pdfnet_core.outputs.map_folder import load_map, save_map
from pdfnet_ros.messages import build
from tools.harness import wait_until
from tools.sim.drift import Drift
from tools.sim.map_rig import MapRig
from tools.sim.yard import avenue, look, pose, post, tour


@pytest.mark.parametrize("read_only", [False, True])
def test_it_publishes_its_pose_and_the_transform_to_odom(rig, tmp_path, read_only):
    street, mapper = avenue(0), Mapper(MapSettings())
    tour(mapper, (look(street, pose(x)) for x in np.arange(0, 45, 1.5)))
    save_map(tmp_path, mapper.map())
    saved, drift, driven = (tmp_path / "map.json").read_bytes(), Drift(), {}
    poses, links = rig.collect(PoseWithCovarianceStamped, "pose"), rig.collect(TFMessage, "tf")
    initial = rig.probe.create_publisher(PoseWithCovarianceStamped, rig.topic("initialpose"), 1)
    settings = {"map_folder": tmp_path, "localize": True, "read_only": read_only}
    with MapRig(rig.probe, rig.namespace, **settings) as node:
        node.wait_for_node()
        wait_until(initial.get_subscription_count)
        wrong, right = (
            build.pose_with_covariance(build.header(Header(0, frame)), pose(300), np.eye(6))
            for frame in ("odom", "map")
        )
        # Only the newest is kept, so the second must wait for the first to be read.
        initial.publish(wrong)
        wait_until(lambda: "/initialpose is in 'odom'" in node.output)
        initial.publish(right)
        for x in range(28):
            view = look([*street, post(25, -2)], pose(x, 0.7))
            node.show(view._replace(pose=(odometry := drift(view.pose))))
            driven[node.stamp_ns] = view.pose, odometry
            time.sleep(0.05)
            # The answer comes between frames, so a slow node is not overrun.
            assert not rig.probe.call(Trigger, rig.topic("clear_map")).success
        wait_until(lambda: poses and read_odometry(poses[-1])[0].header.stamp_ns == node.stamp_ns)
        assert rig.diagnosis("", node="map_node")[1]["place"] == "sure"
        assert rig.probe.call(Trigger, rig.topic("save_map")).success != read_only
    assert 10 < len(poses) < 28 and all(0 < own.pose.covariance[0] < 0.1 for own in poses)
    for (own,) in map(read_odometry, poses):
        assert own.header.frame_id == "map"
        assert np.allclose(own.matrix, driven[own.header.stamp_ns][0], atol=0.25)
    sent = [own for message in links for own in read_transforms(message, False)]
    ours = [own for own in sent if (own.header.frame_id, own.child) == ("map", "odom")]
    true, odometry = driven[ours[-1].header.stamp_ns - SECOND]
    assert len(ours) == len(poses) and np.allclose(ours[-1].matrix @ odometry, true, atol=0.25)
    if read_only:
        assert (tmp_path / "map.json").read_bytes() == saved
    else:
        assert (content := load_map(tmp_path)).frame == "map" and len(content.changes.new) == 1


def test_it_does_not_start_without_a_map(rig, tmp_path):
    with rig.start("map_node", map_folder=tmp_path, localize=True) as node:
        assert node.child.wait(30) == 1 and "localize needs a saved map" in node.output
