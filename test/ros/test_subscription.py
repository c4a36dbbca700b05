"""The node among publishers that are hard to hear."""

import os
import re
import socket
import sys
from pathlib import Path

import pytest

from ros_helpers import pixels  # isort: skip

from sensor_msgs.msg import CompressedImage, Image

from helpers import every_encoding, street
from pdfnet_ros import fastdds
from tools.harness import Process, wait_until

PROFILES = Path(fastdds.__file__).parent
OLD_VARIABLE, NEW_VARIABLE = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
CAMERA = """
import array, sys, time, rclpy
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image
rclpy.init()
camera = rclpy.create_node("camera").create_publisher(Image, sys.argv[1], qos_profile_sensor_data)
pixels = array.array("B", bytes(375 * 1242 * 3))
while True:
    camera.publish(Image(height=375, width=1242, encoding="rgb8", data=pixels))
    time.sleep(0.05)
"""
SERVER = """<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
<participant profile_name="server" is_default_profile="true"><rtps>
<prefix>44.53.00.5f.45.50.52.4f.53.49.4d.41</prefix><builtin>
<discovery_config><discoveryProtocol>SERVER</discoveryProtocol></discovery_config>
<metatrafficUnicastLocatorList><locator><udpv4><address>127.0.0.1</address><port>{}</port>
</udpv4></locator></metatrafficUnicastLocatorList></builtin></rtps></participant></profiles>"""


def environment(**changes):
    profiles = (OLD_VARIABLE, NEW_VARIABLE)
    return {name: value for name, value in os.environ.items() if name not in profiles} | changes


@pytest.mark.parametrize(("topic", "kind"), [("raw", Image), ("raw/compressed", CompressedImage)])
def test_a_publisher_that_waits_for_a_subscriber_loses_no_frame(rig, topic, kind):
    with rig.start(remap={"image": rig.topic(topic)}):
        wait_until(lambda: rig.probe.count_subscribers(rig.topic(topic)))
        (guess,) = rig.probe.get_subscriptions_info_by_topic(rig.topic(topic))
        assert guess.topic_type.endswith(f"/{kind.__name__}")
        rig.camera = rig.probe.create_publisher(kind, rig.topic(topic), 10)
        frame = every_encoding(street())["rgb8" if kind is Image else "png"][0]
        assert pixels(rig.ask(frame)).shape == (96, 320)
        assert rig.probe.get_subscriptions_info_by_topic(rig.topic(topic))[0].endpoint_gid == (
            guess.endpoint_gid
        )


def test_frames_arrive_through_a_discovery_server(rig, tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    (tmp_path / "server.xml").write_text(SERVER.format(port))
    # The profile alone then sets the server's address, which is on loopback.
    server = environment(ROS_AUTOMATIC_DISCOVERY_RANGE="SYSTEM_DEFAULT")
    server[fastdds.profile_variable()] = str(tmp_path / "server.xml")
    client = environment(ROS_DISCOVERY_SERVER=f"127.0.0.1:{port}")
    idle = "import rclpy; rclpy.init(); rclpy.spin(rclpy.create_node('server'))"
    with (
        Process([sys.executable, "-c", idle], server),
        Process([sys.executable, "-c", CAMERA, rig.topic("image")], client),
        rig.start(env=client, log_period=0.1, max_rate=1) as node,
    ):
        wait_until(lambda: re.search(r"of [1-9]\d* frames", node.output))
        assert not rig.probe.count_publishers(rig.topic("image")), "found without the server"


def test_a_best_effort_camera_on_default_settings_gets_through(rig):
    if not fastdds._sockets_hold_a_frame() or "ROS_LOCALHOST_ONLY" in os.environ:
        pytest.skip("needs net.core.rmem_max of 4 MiB, and our profile")
    with (
        Process([sys.executable, "-c", CAMERA, rig.topic("image")], environment()),
        rig.start(env=environment(), max_rate=1) as node,
    ):
        wait_until(lambda: int(rig.diagnosis("")[1].get("received", 0)) > 40)
        assert "were lost" not in node.output


def test_lost_frames_are_reported_with_the_fix(rig):
    # The camera's shared memory is smaller than a frame, and this profile does not avoid it.
    with (
        Process([sys.executable, "-c", CAMERA, rig.topic("image")], environment()),
        rig.start(max_rate=1) as node,
    ):
        wait_until(lambda: "were lost on the way" in node.output)
        assert f"{fastdds.profile_variable()}={PROFILES}" in node.output


@pytest.mark.parametrize(
    ("given", "file", "chosen"),
    [
        ({"ROS_DISTRO": "jazzy"}, "other", [OLD_VARIABLE]),
        ({"ROS_DISTRO": "lyrical"}, "other", [NEW_VARIABLE]),
        ({NEW_VARIABLE: "mine.xml"}, "other", []),
        ({"ROS_LOCALHOST_ONLY": "1"}, "other", []),
        ({}, "DEFAULT_FASTRTPS_PROFILES.xml", []),
        ({}, "DEFAULT_FASTDDS_PROFILES.xml", []),
    ],
)
def test_our_profile_gives_way_to_the_users(monkeypatch, given, file, chosen):
    Path(file).touch()
    monkeypatch.setattr(os, "environ", dict(given))
    fastdds.use_our_profile()
    assert [name for name, value in os.environ.items() if str(PROFILES) in value] == chosen
