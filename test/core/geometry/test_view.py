import numpy as np
import pytest

from pdfnet_core.geometry.camera_model import CameraModel
from pdfnet_core.geometry.header import Header
from pdfnet_core.geometry.rigid import from_euler, move, rigid
from pdfnet_core.geometry.scan import Scan
from pdfnet_core.geometry.view import view_cloud, view_points

BESIDE = rigid(from_euler(0.1, -0.2, 0.3), np.array([0.5, 0, 0]))
LENSES = {
    "long": CameraModel((4000, 4000), (320, 240), (480, 640)),
    "beside its frame": CameraModel((500, 500), (320, 240), (480, 640), extrinsics=BESIDE),
    "wider than a half": CameraModel((150, 150), (320, 240), (480, 640), is_fisheye=True),
}


@pytest.mark.parametrize("camera", LENSES.values(), ids=LENSES)
@pytest.mark.parametrize("metres", [0, 2, 30])
def test_no_point_in_view_is_lost_however_the_lidar_is_mounted_and_moves(camera, metres):
    rng = np.random.default_rng(metres)
    first = rigid(from_euler(*rng.uniform(-3, 3, 3)), rng.normal(0, metres, 3))
    last = rigid(from_euler(0, 0.3, 0), np.array([0, 0, -metres])) @ first
    points = (rng.normal(0, 1, (100_000, 3)) * rng.uniform(0, 60, (100_000, 1))).astype(np.float32)
    shares = np.linspace(0, 1, len(points), dtype=np.float32)
    seen = view_cloud(Scan(Header(0, "lidar"), points, times=shares), first, last, camera)
    expected = view_points(move(first, points.T) + shares * move(last - first, points.T), camera)
    assert len(seen.rows) > 20
    np.testing.assert_allclose(seen.points, expected.points, atol=1e-4)
