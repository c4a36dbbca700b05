import numpy as np
from scipy.spatial.transform import Rotation

from pdfnet_core.geometry.rigid import from_euler, from_quaternion, to_quaternion


def test_rotations_are_scipys():
    quaternions = [*np.eye(4), *-np.eye(4), *np.random.default_rng(0).normal(size=(50, 4))]
    for xyzw in quaternions:
        theirs = Rotation.from_quat(xyzw)
        assert np.allclose(from_quaternion(xyzw), theirs.as_matrix())
        assert np.isclose(abs(to_quaternion(theirs.as_matrix()) @ theirs.as_quat()), 1)
        assert np.allclose(from_euler(*xyzw[:3]), Rotation.from_euler("xyz", xyzw[:3]).as_matrix())
