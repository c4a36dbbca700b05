"""The pages, the configuration and the message types against the running nodes."""

import json
import re
from pathlib import Path

import pytest
import yaml

import ros_helpers  # noqa: F401  # isort: skip

from rcl_interfaces.srv import DescribeParameters, GetParameters, ListParameters
from rclpy.parameter import parameter_value_to_python
from sensor_msgs.msg import CameraInfo, Image, PointCloud2

from helpers import ROOT
from pdfnet_core.classes import CITYSCAPES
from tools.harness import wait_until

CONFIG = ROOT / "config/segment.yaml"
BUILT_IN = ("/parameter_events", "/rosout", "/transition_event")


def table(node, heading):
    section = (
        (ROOT / f"docs/reference/{node}.md")
        .read_text()
        .partition(f"## {heading}\n")[2]
        .partition("\n## ")[0]
    )
    rows = [
        [cell.strip(" `") for cell in line.split("|")[1:-1]]
        for line in re.findall(r"^\| `.*", section, re.M)
    ]
    return {row[0]: row[1:] for row in rows}


@pytest.mark.parametrize("node", ["segment_node", "locate_node", "map_node"])
def test_a_nodes_page_and_configuration_are_true(rig, node):
    for topic, kind in {
        "image": Image,
        "depth": Image,
        "cloud": PointCloud2,
        "camera_info": CameraInfo,
    }.items():
        rig.probe.create_publisher(kind, rig.topic(topic), 1)

    def differences(heading, query):
        actual = {
            name.removeprefix(rig.topic("")): kinds[0].replace("/msg", "")
            for name, kinds in query(node, rig.namespace)
            if not name.endswith(BUILT_IN)
        }
        stated = {name: cells[0].partition("`")[0] for name, cells in table(node, heading).items()}
        return actual.items() ^ stated.items()

    def call(kind, service, **fields):
        return rig.probe.call(kind, rig.topic(f"{node}/{service}_parameters"), **fields)

    with rig.start(), rig.start("locate_node" if node == "segment_node" else node):
        rig.probe.discover(node, rig.namespace)
        names = set(call(ListParameters, "list").result.names) - {
            "use_sim_time",
            "start_type_description_service",
        }
        names = sorted(names)
        values = map(parameter_value_to_python, call(GetParameters, "get", names=names).values)
        meanings = [
            d.description for d in call(DescribeParameters, "describe", names=names).descriptors
        ]
        wait_until(
            lambda: not differences("Published", rig.probe.get_publisher_names_and_types_by_node)
        )
        wait_until(
            lambda: not differences("Subscribed", rig.probe.get_subscriber_names_and_types_by_node)
        )
    defaults, stated = dict(zip(names, values, strict=True)), table(node, "Parameters")
    assert {name: yaml.safe_load(cells[0]) for name, cells in stated.items()} == defaults
    assert [stated[name][1] for name in names] == meanings
    assert yaml.safe_load(CONFIG.read_text())[f"/**/{node}"]["ros__parameters"] == defaults
    assert all(f"# {meaning}\n" in CONFIG.read_text() for meaning in meanings)


def test_a_parameter_file_reaches_a_node_in_any_namespace(rig, tmp_path):
    (tmp_path / "p.yaml").write_text(CONFIG.read_text().replace("threads: 0", "threads: 3"))
    with rig.start(
        "segment_node", "--ros-args", "--params-file", tmp_path / "p.yaml", engine="cpu"
    ) as node:
        wait_until(lambda: "3 threads" in node.output)
        assert "unknown" not in node.output


def test_detections_are_the_real_type_on_the_wire():
    from ament_index_python import get_package_share_directory

    described = Path(get_package_share_directory("vision_msgs")) / "msg/Detection2DArray.json"
    if not described.exists():
        pytest.skip("this distribution has no type hashes")
    real = "RIHS01_214274120007f4a683866481336b70310268cfa107aebe9d594a6acf75bda968"
    assert json.loads(described.read_text())["type_hashes"][0]["hash_string"] == real


def test_the_nav2_example_gives_every_class_a_cost():
    costmap = yaml.safe_load((ROOT / "config/nav2.yaml").read_text())["local_costmap"][
        "local_costmap"
    ]
    source = costmap["ros__parameters"]["semantic_layer"]["camera"]
    listed = [name for kind in source["class_types"] for name in source[kind]["classes"]]
    assert sorted(listed) == sorted(CITYSCAPES.names)
    topics = [
        source[f"{key}_topic"].removeprefix("/pdfnet/")
        for key in ("segmentation", "confidence", "labels")
    ]
    assert set(topics) <= table("segment_node", "Published").keys()
    layers = costmap["ros__parameters"]
    assert "obstacle_layer" in layers["plugins"] and set(layers["plugins"]) < layers.keys()
    grid = layers["drivable_layer"]["map_topic"].removeprefix("/pdfnet/")
    assert table("map_node", "Published")[grid][0] == "nav_msgs/OccupancyGrid"


def test_the_nav2_example_frees_nothing_unknown_and_holds_nothing_up():
    config = yaml.safe_load((ROOT / "config/nav2.yaml").read_text())
    near, far = (config[own][own]["ros__parameters"] for own in ("local_costmap", "global_costmap"))
    assert near["track_unknown_space"] and far["track_unknown_space"]
    assert not config["planner_server"]["ros__parameters"]["GridBased"]["allow_unknown"]
    assert "drivable_layer" in set(far["plugins"]) - set(near["plugins"])
    source = near["semantic_layer"]["camera"]
    assert source["segmentation_topic"] == "/pdfnet/usable_labels"
    blocking = [source[kind] for kind in source["class_types"] if source[kind]["max_cost"] >= 253]
    hanging = {"vegetation", "traffic sign", "traffic light"}
    assert blocking and all(hanging.isdisjoint(own["classes"]) for own in blocking)
    assert config["lifecycle_manager_pdfnet"]["ros__parameters"]["bond_timeout"] == 0
