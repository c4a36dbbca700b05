"""Poses, ranges and calibrations in a bag, as drivers send them."""

import logging

import cv2
import numpy as np
import pytest

from bag_helpers import frame, header, make, write_messages
from helpers import pdfnet, raw_fields
from pdfnet_core import PdfnetError
from pdfnet_core.geometry.calibration import Calibration
from pdfnet_core.geometry.earth import Fix
from pdfnet_core.geometry.scan import Scan
from pdfnet_core.geometry.transforms import Odometry
from pdfnet_core.recordings.inputs import open_input

IMAGE, INFO = "/cam/color/image_raw", "/cam/color/camera_info"
UPRIGHT = make("geometry_msgs/Quaternion", w=1)


def image(pixels=None, encoding="rgb8", frame_id="eye", ros1=False):
    fields = raw_fields(frame(0, 4) if pixels is None else pixels, encoding)
    fields["data"] = np.frombuffer(fields["data"], np.uint8)
    return make("sensor_msgs/Image", ros1, header=header(frame_id, ros1=ros1), **fields)


def info(focal=50, frame_id="eye", ros1=False):
    k = {"K" if ros1 else "k": np.array([focal, 0, 2, 0, focal, 2, 0, 0, 1.0])}
    return make("sensor_msgs/CameraInfo", ros1, header=header(frame_id, ros1=ros1), **k)


def depth(millimetres, frame_id="eye"):
    return image(np.full((4, 4), millimetres, np.uint16), "16UC1", frame_id)


def compressed(described, data, frame_id="eye"):
    fields = {"format": described, "data": np.frombuffer(data, np.uint8)}
    return make("sensor_msgs/CompressedImage", header=header(frame_id), **fields)


def link(parent, child, x=0):
    place = make("geometry_msgs/Vector3", x=x)
    moved = make("geometry_msgs/Transform", translation=place, rotation=UPRIGHT)
    return make(
        "geometry_msgs/TransformStamped",
        header=header(parent),
        child_frame_id=child,
        transform=moved,
    )


def mounting(*frames):
    return "/tf_static", make(
        "tf2_msgs/TFMessage", transforms=[*map(link, frames[:-1], frames[1:])]
    )


def pose(x=0, kind="geometry_msgs/PoseStamped", world="map"):
    if kind.endswith("TransformStamped"):
        return link(world, "base_link", x)
    own = make("geometry_msgs/Pose", position=make("geometry_msgs/Point", x=x), orientation=UPRIGHT)
    if not kind.endswith("/PoseStamped"):
        own = make("geometry_msgs/PoseWithCovariance", pose=own)
    return make(kind, header=header(world), pose=own)


@pytest.fixture
def read(tmp_path, caplog):
    """Return the items of one kind from a bag of these records, between two frames."""
    caplog.set_level(logging.INFO, "pdfnet_core")

    def read(kind, *records, calibrated=True, topic=IMAGE, ros1=False, **wanted):
        picture = topic, image(ros1=ros1)
        camera = [(INFO, info(ros1=ros1))] * calibrated
        path = write_messages(tmp_path, [*camera, picture, *records, picture], ros1)
        items = open_input(path, topic, True, **wanted).items()
        return [item for item in items if isinstance(item, kind)]

    return read


@pytest.mark.parametrize(
    "kind",
    [
        "nav_msgs/Odometry",
        "geometry_msgs/PoseStamped",
        "geometry_msgs/PoseWithCovarianceStamped",
        "geometry_msgs/TransformStamped",
    ],
)
def test_every_type_of_pose(read, kind):
    (found,) = read(Odometry, mounting("base_link", "eye"), ("/slam/pose", pose(3, kind)))
    assert (found.header, found.child, found.matrix[0, 3]) == ((10**9, "map"), "base_link", 3)


@pytest.mark.parametrize(
    ("frames", "given", "child"),
    [
        (("base_footprint", "base_link", "eye"), None, "base_link"),
        (("body", "camera_link", "eye"), None, "body"),
        (("base_link", "eye"), "eye", "eye"),
    ],
)
def test_whose_pose_a_pose_stamped_is(read, caplog, frames, given, child):
    (found,) = read(Odometry, mounting(*frames), ("/pose", pose()), pose_frame=given)
    assert found.child == child
    assert (f"/pose is taken for the pose of '{child}'" in caplog.text) == (given is None)


def test_poses_before_the_first_frame_are_kept(tmp_path):
    early = [("/pose", pose(1)), mounting("body", "eye"), (INFO, info()), (IMAGE, image())]
    items = open_input(
        write_messages(tmp_path, [*early, ("/pose", pose(2))]), geometry=True
    ).items()
    found = [(own.child, own.matrix[0, 3]) for own in items if isinstance(own, Odometry)]
    assert found == [("body", 1), ("body", 2)]


def test_goals_and_things_seen_are_not_the_vehicles_pose(read, caplog):
    others = [(name, pose()) for name in ("/goal_pose", "/initialpose", "/mavros/setpoint/local")]
    assert not read(Odometry, mounting("base_link", "eye"), *others, ("/box", pose(world="eye")))
    assert "/goal_pose (geometry_msgs/msg/PoseStamped), /initialpose" in caplog.text
    assert "/box: its poses are in 'eye', which moves with the camera" in caplog.text


@pytest.mark.parametrize(("given", "x", "unused"), [(None, 1, "/slam"), ("slam", 2, "/odom")])
def test_odometry_comes_first_unless_another_is_asked_for(read, caplog, given, x, unused):
    records = ("/odom", pose(1, "nav_msgs/Odometry")), ("/slam", pose(2))
    assert [own.matrix[0, 3] for own in read(Odometry, *records, odometry=given)] == [x]
    assert f"not using {unused} " in caplog.text and "see --odometry" in caplog.text


@pytest.mark.parametrize(
    ("status", "place", "is_fix"),
    [
        (-2, (49, 8, 0), True),
        (2, (0, 8, np.nan), True),
        (-1, (49, 8, 0), False),
        (0, (0, 0, 0), False),
        (0, (np.nan, 8, 0), False),
        (0, (49, np.nan, 0), False),
    ],
)
def test_what_is_a_fix(read, status, place, is_fix):
    fields = dict(zip(("latitude", "longitude", "altitude"), place, strict=True))
    state = make("sensor_msgs/NavSatStatus", status=status)
    fix = make("sensor_msgs/NavSatFix", status=state, **fields)
    assert len(read(Fix, ("/pose", pose()), ("/fix", fix))) == is_fix


def livox(points, frame_id="livox_frame", ros1=False):
    fields = [dict(zip(("offset_time", *"xyz"), own, strict=True), line=3) for own in points]
    return make(
        "livox_ros_driver2/CustomMsg",
        ros1,
        header=header(frame_id, 12, ros1),
        timebase=12 * 10**8,
        point_num=len(points),
        points=[make("livox_ros_driver2/CustomPoint", ros1, **own) for own in fields],
    )


@pytest.mark.parametrize("ros1", [False, True])
def test_livoxs_own_message(read, ros1):
    points = [(0, 1, 2, 3), (10, 0, 0, 0), (10**8, 4, 5, -6)]
    # The frame's length decides the padding.
    names = ["l" * length for length in range(9)]
    records = [("/livox/lidar", livox(points, name, ros1)) for name in names]
    *scans, empty = read(Scan, *records, ("/livox/lidar", livox([], ros1=ros1)), ros1=ros1)
    assert [scan.header for scan in scans] == [(12 * 10**8, name) for name in names]
    for scan in scans:
        assert scan.points.tolist() == [[1, 2, 3], [4, 5, -6]]
        assert scan.times == pytest.approx([0, 0.1])
    assert empty.points.shape == (0, 3) and empty.span_ns == (12 * 10**8,) * 2


def test_a_livox_message_of_another_layout_is_named(read, caplog):
    assert not read(Scan, ("/livox/lidar", "livox_interfaces/msg/CustomMsg"))
    assert "/livox/lidar: the message is not laid out as Livox's" in caplog.text


def test_the_older_point_cloud(read):
    points = [make("geometry_msgs/Point32", x=1, y=2, z=3)]
    (scan,) = read(Scan, ("/points", make("sensor_msgs/PointCloud", points=points)))
    assert scan.points.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        ("velodyne_msgs/msg/VelodyneScan", "raw packets"),
        ("ouster_sensor_msgs/msg/PacketMsg", "raw packets"),
        ("hesai_ros_driver/msg/UdpFrame", "raw packets"),
        ("rslidar_msg/msg/RslidarPacket", "raw packets"),
        ("point_cloud_interfaces/msg/CompressedPointCloud2", "point_cloud_transport"),
        ("sensor_msgs/msg/LaserScan", "one plane"),
        ("px4_msgs/msg/VehicleOdometry", "as Odometry"),
        ("geometry_msgs/msg/Pose", "no time or frame"),
        ("gps_msgs/msg/GPSFix", "as NavSatFix"),
    ],
)
def test_a_likely_topic_that_cannot_be_read_is_named(read, caplog, tmp_path, kind, reason):
    assert not read(Scan, ("/sensor", kind), ("/chatter", "std_msgs/msg/String"))
    (warning,) = caplog.records
    assert warning.levelname == "WARNING" and f"/sensor ({kind}): " in warning.message
    assert reason in warning.message
    with pytest.raises(PdfnetError, match=f"/sensor .*{reason}"):
        open_input(tmp_path / "m", IMAGE, True, cloud="/sensor")


def test_of_a_depth_cameras_topics_the_registered_depths_are_taken(read):
    png = cv2.imencode(".png", np.full((4, 4), 2000, np.uint16))[1].tobytes()
    jpeg = cv2.imencode(".jpg", np.zeros((4, 4), np.uint8))[1].tobytes()
    aligned = "/cam/aligned_depth_to_color/image_raw"
    (scan,) = read(
        Scan,
        ("/cam/depth/image_rect_raw", depth(1000, "depth_eye")),
        (f"{aligned}/compressed", compressed("16UC1; jpeg compressed mono8", jpeg)),
        (f"{aligned}/compressedDepth", compressed("16UC1; compressedDepth", bytes(12) + png)),
    )
    assert scan.is_depth_image and np.allclose(scan.points, 2)


def test_two_lidars_do_not_cost_the_poses(read, caplog):
    clouds = [(name, make("sensor_msgs/PointCloud2")) for name in ("/front", "/rear")]
    assert len(read((Odometry, Scan), *clouds, ("/pose", pose()))) == 1
    assert "choose one with --cloud: /front, /rear" in caplog.text


@pytest.mark.parametrize(
    ("topic", "own", "other"),
    [
        ("/front/Scene", ("/front/Scene/camera_info", ""), ("/front/camera_info", "")),
        ("/front/compressed", ("/front/camera_info", ""), ("/rear/camera_info", "")),
        ("/cam/image/compressed", ("cam/camera_info", "link"), ("/camera_info", "eye")),
        ("/cam/color/image", ("/calibration", "/eye"), ("/cam/ir/camera_info", "ir")),
        ("/left/image_raw", ("/left_info", "eye"), ("/right/camera_info", "eye")),
        ("/cam_1/rgb/image", ("/cam_1/camera_info", ""), ("/cam_2/camera_info", "")),
    ],
)
def test_camera_info_wherever_it_is(read, topic, own, other):
    records = (own[0], info(70, own[1])), (other[0], info(90, other[1])), ("/depth", depth(1))
    (camera,) = read(Calibration, *records, calibrated=False, topic=topic)
    assert camera.projection[0, 0] == 70


@pytest.mark.parametrize(
    "other", [("/right/camera_info", "eye"), ("/rear/camera_info", ""), ("/camera_info", "rear")]
)
def test_another_cameras_info_is_taken_only_when_asked_for(read, caplog, tmp_path, other):
    records = (other[0], info(90, other[1])), ("/pose", pose())
    assert not read(Calibration, *records, calibrated=False, topic="/left/image")
    assert "no map from /pose" in caplog.text and f"--camera-info: {other[0]}" in caplog.text
    asked = open_input(tmp_path / "m", geometry=True, camera_info=other[0]).items()
    assert [own.projection[0, 0] for own in asked if isinstance(own, Calibration)] == [90]


def test_a_calibration_that_comes_once_at_the_end_serves_from_the_start(tmp_path):
    records = [*[(IMAGE, image())] * 3, ("/depth", depth(1)), (INFO, info())]
    first = next(open_input(write_messages(tmp_path, records), geometry=True).items())
    assert isinstance(first, Calibration)


@pytest.mark.parametrize("flag", ["--camera-info", "--odometry"])
def test_the_command_names_a_topic_that_the_bag_lacks(tmp_path, capsys, flag):
    path = write_messages(tmp_path, [(IMAGE, image()), (INFO, info()), ("/pose", pose())])
    assert pdfnet("segment", path, "--out", "out", flag, "/absent") == 1
    assert f"topic /absent; choose one with {flag}: /" in capsys.readouterr().err
