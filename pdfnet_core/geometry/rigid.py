"""Rigid motions, as 4x4 matrices."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from pdfnet_core.arrays import Array

_IDENTITY = np.eye(4)


def rigid(rotation: Array, translation: Array) -> Array:
    matrix = _IDENTITY.copy()
    matrix[:3, :3], matrix[:3, 3] = rotation, translation
    return matrix


def from_euler(roll: float, pitch: float, yaw: float) -> Array:
    """Return the rotation about x, then y, then z."""
    x, y, z = (cv2.Rodrigues(axis)[0] for axis in np.diag([roll, pitch, yaw]).astype(float))
    return np.asarray(z @ y @ x)


def from_quaternion(xyzw: Sequence[float]) -> Array:
    """SciPy's rotations would cost each node 50 MB."""
    sine = math.hypot(*xyzw[:3])
    turn = np.array(xyzw[:3]) * 2 * math.atan2(sine, xyzw[3]) / (sine or 1)
    return np.asarray(cv2.Rodrigues(turn)[0])


def to_quaternion(rotation: Array) -> Array:
    """Return x, y, z and w. The products of each with all four are linear in the matrix."""
    trace, skew = rotation.trace(), (rotation - rotation.T)[[2, 0, 1], [1, 2, 0]]
    products = np.block(
        [[rotation + rotation.T + (1 - trace) * np.eye(3), skew[:, None]], [skew, 1 + trace]]
    )
    largest = products[products.diagonal().argmax()]
    return np.asarray(largest / np.linalg.norm(largest))


def is_rotation(matrix: Array) -> bool:
    """Calibration files round their numbers, hence the slack."""
    if not (abs(matrix) < 1.01).all():
        return False
    return bool(abs(matrix @ matrix.T - np.eye(3)).max() < 0.02 and np.linalg.det(matrix) > 0)


def inverse(matrix: Array) -> Array:
    turn = matrix[:3, :3].T
    return rigid(turn, -turn.dot(matrix[:3, 3]))


def interpolate(start: Array, end: Array, share: float) -> Array:
    """Go this share of the way from `start` to `end`, straight and turning evenly, as tf2 does."""
    turn = cv2.Rodrigues(start[:3, :3].T @ end[:3, :3])[0]
    place = start[:3, 3] + share * (end[:3, 3] - start[:3, 3])
    return rigid(start[:3, :3] @ cv2.Rodrigues(share * turn)[0], place)


def pose_distance(one: Array, other: Array) -> tuple[float, float]:
    """Return the metres and the radians between two poses."""
    cosine = (float(np.vdot(one[:3, :3], other[:3, :3])) - 1) / 2
    return math.dist(one[:3, 3].tolist(), other[:3, 3].tolist()), math.acos(max(-1, min(cosine, 1)))


def move(matrix: Array, points: Array) -> Array:
    """Return the points (3, N) in the matrix's other frame, in their own precision."""
    matrix = matrix.astype(points.dtype)
    # Not a matrix product, which would wake BLAS's threads and leave them spinning.
    moved: Array = np.einsum("ij,jn->in", matrix[:3, :3], points)
    moved += matrix[:3, 3:]
    return moved
