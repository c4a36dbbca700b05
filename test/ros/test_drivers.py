"""A node's inputs, as drivers send them."""

import logging
import subprocess

import cv2
import numpy as np
import pytest

import ros_helpers  # noqa: F401  # isort: skip

import rclpy
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped, TransformStamped
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CompressedImage, Image, LaserScan
from tf2_msgs.msg import TFMessage

from pdfnet_core.geometry.calibration import Calibration
from pdfnet_core.geometry.header import Header
from pdfnet_core.geometry.scan import Scan
from pdfnet_core.geometry.transforms import Odometry, Transform
from pdfnet_ros import feed as feed_module
from pdfnet_ros import geometry_messages
from pdfnet_ros.messages import LATCHED, build
from tools.harness import executable, ros_arguments, wait_until


class Listener:
    """A real node's feed in this process, so that the items can be seen."""

    locating = None

    def __init__(self, rig, context):
        remap = {name: rig.topic(name[1:]) for name in ("/tf", "/tf_static")}
        wiring = ros_arguments(rig.namespace, remap | {"image": rig.topic("front/image")})
        # Within one context, a topic can have only one type.
        rclpy.init(args=wiring, context=context, signal_handler_options=SignalHandlerOptions.NO)
        self.node = Node("listener", context=context)
        self._rig, self._items, self._sent = rig, [], []
        self._executor = SingleThreadedExecutor(context=context)
        self._executor.add_node(self.node)
        self.feed = feed_module.Feed.join(self.node, self)
        self.send("labels", Image(header=header("eye")))

    def take(self, item):
        self._items.append(item)

    def send(self, topic, message, qos=5):
        publisher = self._rig.probe.create_publisher(type(message), self._rig.topic(topic), qos)
        publisher.publish(message)
        self._sent += [(publisher, message)] * (qos != LATCHED)

    def until(self, condition):
        def step():
            for publisher, message in self._sent:
                publisher.publish(message)
            for _ in range(10):
                self._executor.spin_once(0)
            return condition()

        wait_until(step)

    def first(self, kind):
        self.until(lambda: any(isinstance(item, kind) for item in self._items))
        return next(item for item in self._items if isinstance(item, kind))


@pytest.fixture
def listener(rig, monkeypatch):
    monkeypatch.setattr(feed_module, "_SURVEY_SECONDS", 0.3)
    made = Listener(rig, context := rclpy.Context())
    yield made
    made.feed.leave(made)
    made.node.destroy_node()
    context.shutdown()


def header(frame):
    return build.header(Header(10**9, frame))


def info(focal, frame):
    projection = np.array([[focal, 0, 2, 0], [0, focal, 2, 0], [0, 0, 1, 0.0]])
    return geometry_messages.camera_info(header(frame), Calibration(projection, (4, 4)))


@pytest.mark.parametrize("kind", [PoseStamped, PoseWithCovarianceStamped, TransformStamped])
def test_odometry_takes_every_type_of_pose(listener, kind):
    mounting = TransformStamped(header=header("body"), child_frame_id="eye")
    listener.send("tf_static", TFMessage(transforms=[mounting]), LATCHED)
    listener.first(Transform)
    pose = kind(header=header("map"))
    if kind is TransformStamped:
        pose.transform.translation.x = 3.0
    else:
        getattr(pose.pose, "pose", pose.pose).position.x = 3.0
    listener.send("odometry", pose)
    found = listener.first(Odometry)
    assert (found.header, found.child, found.matrix[0, 3]) == ((10**9, "map"), "body", 3)


def test_depth_takes_compressed_depth(listener):
    data = bytes(12) + cv2.imencode(".png", np.full((4, 4), 2000, np.uint16))[1].tobytes()
    listener.send("depth", CompressedImage(format="16UC1; compressedDepth png", data=data))
    assert np.allclose(listener.first(Scan).points, np.full((4, 4), 2))


def test_cloud_takes_livoxs_own_message(listener):
    livox = pytest.importorskip("livox_ros_driver2.msg")
    points = [livox.CustomPoint(x=1.0, line=3), livox.CustomPoint(offset_time=10**8, z=-2.0)]
    listener.send("cloud", livox.CustomMsg(header=header("livox"), point_num=2, points=points))
    scan = listener.first(Scan)
    assert (scan.header, scan.points.tolist()) == ((10**9, "livox"), [[1, 0, 0], [0, 0, -2]])
    assert scan.times == pytest.approx([0, 0.1])


def test_a_latched_calibration_is_fetched(listener):
    listener.send("camera_info", info(70, "eye"), LATCHED)
    assert listener.first(Calibration).projection[0, 0] == 70


@pytest.mark.parametrize("topic", ["front/image/camera_info", "calibration"])
def test_a_calibration_elsewhere_is_found(listener, topic):
    listener.send("rear/camera_info", info(90, "rear"))
    listener.send(topic, info(70, "eye"))
    assert listener.first(Calibration).projection[0, 0] == 70


def test_likely_topics_are_named(listener, caplog, monkeypatch):
    # Importing ROS's launch turns this off.
    monkeypatch.setattr(logging.getLogger("pdfnet_ros.unused_topics"), "propagate", True)
    listener.send("slam/pose", PoseStamped())
    listener.send("scan", LaserScan())
    expected = f"give odometry:={listener.node.get_namespace()}/slam/pose", "LaserScan): its points"
    listener.until(lambda: all(text in caplog.text for text in expected))


@pytest.mark.parametrize(
    "node", ["segment_node", "locate_node", "map_node", "locate_and_map", "play"]
)
def test_help(node):
    said = subprocess.check_output([executable(node), "--help"], text=True, timeout=30)
    assert said.startswith(f"usage: {node} ")
    assert ("--geometry" if node == "play" else "autostart:=true") in said
