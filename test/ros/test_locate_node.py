import numpy as np
import pytest

from ros_helpers import image, stamps  # isort: skip

pytest.importorskip("rosbags")
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray, Detection3DArray
from visualization_msgs.msg import MarkerArray

from helpers import pdfnet, raw_fields
from pdfnet_core.classes import CITYSCAPES
from pdfnet_core.geometry.calibration import Calibration
from pdfnet_core.geometry.header import Header
from pdfnet_core.geometry.rigid import rigid
from pdfnet_core.geometry.transforms import Transform
from pdfnet_core.messages.result_reader import read_detections
from pdfnet_core.messages.sensors import read_cloud, read_header
from pdfnet_core.outputs.bag import BagWriter
from pdfnet_core.recordings.bag.reader import BagReader
from pdfnet_ros import geometry_messages
from pdfnet_ros.messages import build
from tools.harness import wait_until
from tools.sim.render import LIDAR_POSITION, LIDAR_TO_CAMERA
from tools.sim.street import HEIGHT, PROJECTION, WIDTH, Street

CAMERA = Calibration(PROJECTION, (WIDTH, HEIGHT))


def positions(message):
    return [[getattr(d.bbox.center.position, axis) for axis in "xyz"] for d in message.detections]


def write_depth_bag(folder):
    """A rendered drive from a depth camera whose topic alone says that it is rectified."""
    bag, street = BagWriter(folder), Street(0)
    make, store = bag.messages.make, bag.messages
    k, mounting = (
        PROJECTION[:, :3].ravel(),
        store.pose((0, 0, 0), store.quaternion(LIDAR_TO_CAMERA.T)),
    )
    for tenth in range(10, 14):
        time, view = tenth * 10**8, street.view(tenth)
        header, pose = (
            store.header(Header(time, "eye")),
            store.pose((tenth, 0, 0), mounting.orientation),
        )
        camera = {
            "k": k,
            "d": np.array([-0.3, 0.1, 0, 0, 0]),
            "r": np.zeros(9),
            "p": PROJECTION.ravel(),
        }
        moved = make("geometry_msgs/msg/PoseWithCovariance", pose=pose, covariance=np.zeros(36))
        still = make("geometry_msgs/msg/TwistWithCovariance", covariance=np.zeros(36))
        odometry = {"header": store.header(Header(time, "odom")), "child_frame_id": "eye"}
        bag.write("odom", time, make("nav_msgs/msg/Odometry", pose=moved, twist=still, **odometry))
        bag.write("camera_info", time, make("sensor_msgs/msg/CameraInfo", header=header, **camera))
        bag.write("depth", time, store.image(header, view.depth))
        bag.write("image_rect", time, store.image(header, view.rgb))
    bag.close()
    return folder


@pytest.mark.parametrize("kind", ["rendered drive", "rendered bag", "real bag"])
def test_live_positions_are_the_offline_ones(rig, request, tmp_path, kind):
    source = (
        write_depth_bag(tmp_path / "input")
        if kind == "rendered bag"
        else request.getfixturevalue("drive" if kind == "rendered drive" else "kitti_bag")
    )
    target = "map" if kind == "real bag" else "odom"
    assert pdfnet("segment", source, "--out", tmp_path, "--no-track", "--target-frame", target) == 0
    written = BagReader(tmp_path / "bag")
    assert {"/pdfnet/markers", "/pdfnet/labelled_points"} < written.types.keys()
    offline = {
        time: positions(written.deserialize(topic, data))
        for topic, time, data in written.records(["/pdfnet/detections_3d"])
    }
    placed = rig.collect(Detection3DArray, "detections_3d")
    remap = {"cloud": rig.topic("cloud"), "camera_info": rig.topic("calibration")}
    with (
        rig.start(track=False),
        rig.start("locate_node", remap=remap, target_frame=target),
        rig.start("play", source, "--geometry", "--loop", "--rate", "5", remap=remap),
    ):
        # The first round may begin before every topic is connected.
        wait_until(lambda: len(placed) >= len(offline), 60)
        placed.clear()
        wait_until(lambda: set(stamps(placed)) == offline.keys(), 60)
    for answer in placed:
        assert answer.header.frame_id == target
        assert np.allclose(positions(answer), offline[stamps([answer])[0]], atol=0.01)
    assert sum(len(answer.detections) for answer in placed) >= 10


def test_a_manager_takes_it_through_its_lifecycle(rig):
    with rig.start("locate_node", autostart=False):
        assert not rig.change_state("ACTIVATE", "locate_node")
        for _ in range(2):
            assert all(rig.change_state(name, "locate_node") for name in ("CONFIGURE", "ACTIVATE"))
            wait_until(lambda: rig.probe.count_subscribers(rig.topic("cloud")))
            assert all(rig.change_state(name, "locate_node") for name in ("DEACTIVATE", "CLEANUP"))
            wait_until(lambda: not rig.probe.count_subscribers(rig.topic("cloud")))
        rig.diagnosis("not active", node="locate_node")


@pytest.mark.parametrize("sensor", ["cloud", "depth"])
def test_it_says_what_is_missing_and_then_publishes_everything(rig, sensor):
    street = Street(0)
    view, points = street.view(0), street.scan(LIDAR_POSITION)
    flat, placed = (
        rig.collect(Detection2DArray, "detections"),
        rig.collect(Detection3DArray, "detections_3d"),
    )
    clouds, markers = (
        rig.collect(PointCloud2, "labelled_points"),
        rig.collect(MarkerArray, "markers"),
    )
    info = rig.probe.create_publisher(CameraInfo, rig.topic("camera_info"), 5)
    ranges = rig.probe.create_publisher(
        PointCloud2 if sensor == "cloud" else Image, rig.topic(sensor), 5
    )
    volatile_tf = rig.probe.create_publisher(TFMessage, "/tf_static", 5)
    mounting = Transform(Header(0, "eye"), "lidar", rigid(np.eye(3), LIDAR_POSITION), static=True)

    def frame(with_tf=True):
        header = rig.ask(view.rgb).header
        stamp_ns = read_header(header).stamp_ns
        info.publish(geometry_messages.camera_info(header, CAMERA))
        if with_tf:
            volatile_tf.publish(TFMessage(transforms=[geometry_messages.transform(mounting)]))
        if sensor == "depth":
            ranges.publish(image(raw_fields(view.depth, "32FC1"), stamp_ns))
        else:
            ranges.publish(
                build.cloud(type(header)(stamp=header.stamp, frame_id="lidar"), points.T, {})
            )
        return True

    with rig.start(), rig.start("locate_node") as node:
        wait_until(
            lambda: f"no camera_info: {rig.topic('camera_info')} has a publisher" in node.output
        )
        if sensor == "cloud":
            wait_until(lambda: frame(False) and "TF does not link 'lidar' to 'eye'" in node.output)
            assert rig.diagnosis("TF does not link", node="locate_node")[1]["bad"] != "0"
        wait_until(lambda: frame() and placed and placed[-1].detections and clouds and markers)
    seen = next(read_detections(m) for m in flat if m.header == placed[-1].header)
    assert {d.id for d in placed[-1].detections} <= {d.id for d in seen} - {""}
    true = np.array([s.center for s in street.solids if s.kind.startswith(("pole", "traffic"))])
    assert np.median([np.linalg.norm(true - p, axis=1).min() for p in positions(placed[-1])]) < 1
    assert len(markers[-1].markers) == 1 + 2 * len(placed[-1].detections)
    road = np.frombuffer(clouds[-1].data, "<u4").reshape(-1, 5)[:, 3:] == (
        0x804080,
        CITYSCAPES.names.index("road"),
    )
    assert np.array_equal(*road.T) and np.median(
        read_cloud(clouds[-1]).points[road[:, 1], 1]
    ) == pytest.approx(1.65, abs=0.02)
