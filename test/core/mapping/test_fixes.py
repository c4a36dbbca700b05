import numpy as np
import pytest

from pdfnet_core.geometry.header import SECOND
from pdfnet_core.mapping.fixes import Fixes
from pdfnet_core.mapping.georeference import longitudes_and_latitudes

METRES_A_DEGREE = np.array([73_171, 111_210])
PLACES = np.c_[np.arange(0, 101, 10.0), np.full(11, 8)]


def drive(fixes, metres, second, error=(0, 0), y=0.0, mirror=1):
    for index, x in enumerate(metres):
        longitude, latitude = np.add((x, mirror * y), error) / METRES_A_DEGREE + (8.4, 49)
        fixes.add((x, y, latitude, longitude), second * SECOND + index * SECOND // 10)
    return fixes


def errors(fixes, places=PLACES, mirror=1):
    found = longitudes_and_latitudes(places, np.array(fixes.all()) * [1, mirror, 1, 1])
    return (found - (8.4, 49)) * METRES_A_DEGREE - places


@pytest.mark.parametrize("mirror", [1, -1])
@pytest.mark.parametrize("is_loaded", [True, False])
@pytest.mark.parametrize("metres", [range(100), range(-300, 500), range(400, 50, -1)])
def test_a_second_drive_with_other_errors_does_not_move_the_map(metres, is_loaded, mirror):
    fixes = drive(Fixes([], mirror < 0), range(100), 0)
    fixes = Fixes(fixes.all(), mirror < 0) if is_loaded else fixes
    drive(fixes, metres, 1000, (5, -6), y=3.0, mirror=mirror)
    assert abs(errors(fixes, mirror=mirror)).max() < 0.5


def test_far_from_the_earlier_drive_the_later_ones_fixes_count_as_they_are():
    fixes = drive(drive(Fixes([], False), range(100), 0), range(700), 1000, (5, -6))
    assert np.allclose(errors(fixes, np.array([[600.0, 0]])), (5, -6), atol=0.1)


def test_fixes_that_disagree_with_the_path_give_way_to_a_later_drives():
    wrong = np.c_[np.arange(0, 100, 2), np.zeros(50), np.random.default_rng(0).random((50, 2))]
    assert abs(errors(drive(Fixes(map(tuple, wrong), False), range(100), 0))).max() < 0.1
