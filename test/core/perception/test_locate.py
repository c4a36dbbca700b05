import numpy as np
import pytest

from helpers import message, raw_fields
from pdfnet_core import PdfnetError
from pdfnet_core.geometry.camera import Camera
from pdfnet_core.geometry.header import Header
from pdfnet_core.geometry.scan import Scan
from pdfnet_core.geometry.transforms import Transform, TransformTree, rigid
from pdfnet_core.media import sensors
from pdfnet_core.perception.detect import Detection
from pdfnet_core.perception.locate import fit_projection, locate
from pdfnet_core.perception.scene import Scene

P = np.array([[100.0, 0, 50, 0], [0, 100, 30, 0], [0, 0, 1, 0]])
NOW, SHAPE, CLASSES = Header(10**9, "eye"), (60, 100), ("road", "pole")
ROS_HEADER = message(stamp=message(sec=1, nanosec=0), frame_id="eye")
POLE = Detection("pole", 0.9, (69, 10, 3, 41), "7")
LABELS = np.zeros(SHAPE, np.uint8)
LABELS[10:51, 69:72] = 1


def along_the_pole(depth, count):
    return np.linspace([0.2, -0.15, 1], [0.2, 0.15, 1], count) * depth


def landmarks(scan):
    scene = Scene()
    scene.add(Camera(P, (100, 60)))
    scene.add(scan)
    return locate([POLE], LABELS, CLASSES, scene.sight(NOW, SHAPE))


def shifted(parent, child, x, stamp=0, static=True):
    return Transform(Header(stamp, parent), child, rigid(np.eye(3), [x, 0, 0]), static)


def test_the_nearest_cluster_on_the_mask_wins_over_background_and_strays():
    off_mask, unusable = along_the_pole(5, 50) * [-1, 1, 1], [[np.nan] * 3, [0, 0, 0], [-2, 0, -10]]
    points = [
        along_the_pole(3, 1),
        along_the_pole(10, 8),
        along_the_pole(30, 20),
        off_mask,
        unusable,
    ]
    (found,) = landmarks(Scan(NOW, np.vstack(points)))
    assert found.detection.id == "7"
    assert found.position == pytest.approx((2, 0, 10), abs=0.01)
    assert found.size[:2] == pytest.approx((0.3, 3))


@pytest.mark.parametrize("points", [along_the_pole(10, 2), along_the_pole(90, 9), np.zeros((0, 3))])
def test_an_object_without_support_is_left_out(points):
    assert landmarks(Scan(NOW, points)) == []


@pytest.mark.parametrize(("kind", "encoding", "unit"), [("u2", "16UC1", 1000), ("f4", "32FC1", 1)])
def test_a_depth_image(kind, encoding, unit):
    depths = (np.where(LABELS, 10, 0) * unit).astype(kind)
    (found,) = landmarks(
        sensors.read_depth(message(header=ROS_HEADER, **raw_fields(depths, encoding)))
    )
    assert found.position == pytest.approx((2, 0, 10), abs=0.01)


def test_a_cloud_with_other_fields_padding_and_byte_order():
    fields = [
        message(name=n, offset=o, datatype=7) for n, o in zip("izyx", (0, 4, 8, 12), strict=True)
    ]
    table = np.arange(20, dtype=">f4").reshape(2, 10)
    cloud = {"header": ROS_HEADER, "fields": fields, "is_bigendian": True, "data": table.tobytes()}
    cloud |= {"height": 2, "width": 2, "point_step": 16, "row_step": 40}
    assert sensors.read_cloud(message(**cloud)).points[::3].tolist() == [[3, 2, 1], [17, 16, 15]]
    with pytest.raises(PdfnetError, match="shorter"):
        sensors.read_cloud(message(**cloud | {"height": 3}))


def test_camera_info_as_converters_write_it():
    def projection(p, k=P[:, :3] * 1.3, size=(100, 60)):
        info = message(k=k.ravel(), p=p.ravel(), width=size[0], height=size[1])
        return fit_projection(sensors.read_camera(info), SHAPE)

    kitti, stereo = P.copy(), P.copy()
    kitti[:, 3], stereo[0, 3] = (6, 0.2, 0.003), -12
    for fitted in (
        projection(kitti),
        projection(0 * P, P[:, :3]),
        projection(P, size=(0, 0)),
        projection(P, size=(60, 100)),
    ):
        assert np.array_equal(fitted, P)
    assert np.array_equal(projection(stereo), stereo)
    assert projection(P, size=(200, 120))[0, 0] == 50
    with pytest.raises(PdfnetError, match="is for 640x480"):
        projection(P, size=(640, 480))
    with pytest.raises(PdfnetError, match="calibrate"):
        projection(0 * P, np.zeros(9))


def test_transforms_go_through_the_common_parent_at_the_nearest_time():
    tree = TransformTree()
    for link in (
        shifted("/base", "lidar", 1),
        shifted("arm", "/eye", 2),
        shifted("map", "base", 9, static=False),
    ):
        tree.add(link)
    for tenth in range(10, 14):
        tree.add(shifted("base", "arm", tenth, tenth * 10**8, static=False))
    assert tree.lookup("eye", "lidar", 119 * 10**7)[0, 3] == 1 - 12 - 2
    with pytest.raises(PdfnetError, match="nothing for 'arm'"):
        tree.lookup("eye", "lidar", 10**10)


def test_the_scene_says_what_is_missing():
    scene, points = Scene(), along_the_pole(10, 8)
    for missing, item in (
        ("no camera_info", Camera(P, (100, 60))),
        ("no cloud", Scan(Header(0, "lidar"), points)),
        (r"1\.000 s from the image", Scan(Header(10**9, "lidar"), points)),
        ("does not link 'lidar' to 'eye'", shifted("eye", "lidar", 0)),
    ):
        with pytest.raises(PdfnetError, match=missing):
            scene.sight(NOW, SHAPE)
        scene.add(item)
    assert scene.sight(NOW, SHAPE).points.shape == (3, 8)
    assert scene.is_settled(104 * 10**7) and not scene.is_settled(11 * 10**8)
