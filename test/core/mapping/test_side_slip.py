import numpy as np
import pytest

from pdfnet_core.geometry.rigid import from_euler, rigid
from pdfnet_core.mapping.side_slip import SideSlip


def slid(poses):
    slide = SideSlip()
    return [slide(pose) for pose in poses][-1]


def pose(x, y, heading=0.0):
    return rigid(from_euler(0, 0, heading), np.array([x, y, 0]))


@pytest.mark.parametrize("lever", [0, 1.4])
@pytest.mark.parametrize("turn", [0.05, -0.05])
@pytest.mark.parametrize("radius", [12, -12])
def test_true_curves_to_either_side_forwards_or_back_do_not_slide(lever, turn, radius):
    axles = (pose(radius * np.sin(a), -radius * np.cos(a), a) for a in turn * np.arange(90))
    assert slid(axle @ pose(lever, 0) for axle in axles) == pytest.approx((0, 0), abs=1e-9)


def test_a_slide_is_summed_in_the_maps_axes():
    assert slid(pose(0.05 * k, k, np.pi / 2) for k in range(11)) == pytest.approx((0.5, 0))


def test_a_robot_may_drive_sideways():
    assert slid(pose(k, 0.5 * k) for k in range(11)) == (0, 0)


def test_no_step_spans_a_frame_without_the_vehicle():
    assert slid([pose(0, 0), None, pose(10, 1), pose(11, 1.1)]) == pytest.approx((0, 0.1))
