import numpy as np
import pytest

from ros_helpers import image, stamps  # isort: skip

from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray, Detection3DArray
from visualization_msgs.msg import MarkerArray

from helpers import pdfnet, raw_fields, read_records
from pdfnet_core.classes import CITYSCAPES
from pdfnet_core.geometry.camera import Camera
from pdfnet_core.geometry.header import Header
from pdfnet_core.geometry.transforms import Transform, rigid
from pdfnet_core.media.perceived import read_detections
from pdfnet_core.media.sensors import read_cloud, read_header
from pdfnet_ros import geometry_messages
from tools.harness import wait_until
from tools.render import LIDAR_POSITION
from tools.street import HEIGHT, PROJECTION, WIDTH, Street

CAMERA = Camera(PROJECTION, (WIDTH, HEIGHT))


def positions(message):
    return [[getattr(d.bbox.center.position, axis) for axis in "xyz"] for d in message.detections]


@pytest.mark.parametrize("kind", ["drive", "bag"])
def test_live_positions_are_the_offline_ones(rig, data, kitti_bag, tmp_path, kind):
    assert pdfnet("segment", data / "kitti_raw", "--out", tmp_path, "--no-bag", "--no-track") == 0
    offline = {
        r["stamp_ns"]: [d["position"] for d in r["detections"] if "position" in d]
        for r in read_records(tmp_path)
    }
    placed, source = (
        rig.collect(Detection3DArray, "detections_3d"),
        kitti_bag if kind == "bag" else data / "kitti_raw",
    )
    flags, cloud = ["--geometry", "--loop", "--rate", "5"], {"cloud": rig.topic("cloud")}
    with (
        rig.start(track=False),
        rig.start("locate_node"),
        rig.start("play", source, *flags, remap=cloud),
    ):
        wait_until(lambda: len(set(stamps(placed))) == 10, 60)
    for answer in placed:
        expected = sorted(offline[read_header(answer.header).stamp_ns], key=lambda p: (p[2], p))
        live = sorted(np.round(positions(answer), 3).tolist(), key=lambda p: (p[2], p))
        assert np.allclose(live, expected, atol=0.01)
    assert sum(len(answer.detections) for answer in placed) >= 10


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
                geometry_messages.cloud(
                    type(header)(stamp=header.stamp, frame_id="lidar"), points.T
                )
            )
        return True

    with rig.start(), rig.start("locate_node") as node:
        wait_until(
            lambda: f"no camera_info: {rig.topic('camera_info')} has a publisher" in node.output
        )
        if sensor == "cloud":
            wait_until(lambda: frame(False) and "TF does not link 'lidar' to 'eye'" in node.output)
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
