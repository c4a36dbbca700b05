"""The nodes keep the parameters, topics and services of the released versions."""

import re
import subprocess

import yaml

import ros_helpers  # noqa: F401  # isort: skip

from rcl_interfaces.srv import GetParameters
from rclpy.parameter import parameter_value_to_python
from sensor_msgs.msg import CameraInfo, Image, PointCloud2

from helpers import ROOT
from tools.harness import executable, wait_until

RELEASED = yaml.safe_load((ROOT / "test/released/interface-0.1.yaml").read_text())
SENSORS = {"image": Image, "depth": Image, "cloud": PointCloud2, "camera_info": CameraInfo}


def test_the_nodes_keep_their_names_and_types(rig):
    for topic, kind in SENSORS.items():
        rig.probe.create_publisher(kind, rig.topic(topic), 1)
    queries = {
        "subscribed": rig.probe.get_subscriber_names_and_types_by_node,
        "published": rig.probe.get_publisher_names_and_types_by_node,
        "services": rig.probe.get_service_names_and_types_by_node,
    }

    def has_all(node):
        return all(
            RELEASED["nodes"][node][role].items()
            <= {
                (name.removeprefix(rig.topic("")), re.sub("/(msg|srv)/", "/", kinds[0]))
                for name, kinds in query(node, rig.namespace)
            }
            for role, query in queries.items()
        )

    with rig.start(), rig.start("locate_node"), rig.start("map_node"):
        for node, released in RELEASED["nodes"].items():
            parameters, service = released["parameters"], rig.topic(f"{node}/get_parameters")
            values = rig.probe.call(GetParameters, service, names=list(parameters)).values
            types = [type(parameter_value_to_python(value)) for value in values]
            assert types == [type(default) for default in parameters.values()], node
            rig.probe.discover(node, rig.namespace)
            wait_until(lambda node=node: has_all(node))


def test_play_keeps_its_flags():
    usage = subprocess.check_output([executable("play"), "--help"], text=True)
    assert set(RELEASED["play"]) <= set(re.findall(r"--[\w-]+", usage))


def test_the_launch_file_keeps_its_arguments():
    """It is read as text, since launch_ros comes only with a ROS installation."""
    text = (ROOT / "launch/segment.launch.py").read_text()
    assert set(RELEASED["launch"]) <= set(re.findall(r'^    "(\w+)": \(', text, re.M))
