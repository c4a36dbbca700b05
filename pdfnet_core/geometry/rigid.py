"""Rigid transforms, as 4x4 matrices in metres.

Rotations go through OpenCV's Rodrigues, since SciPy's Rotation is slower to import and to call.
"""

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
    """Return the 3x3 rotation about the fixed axes x, then y, then z, by angles in radians."""
    x, y, z = (cv2.Rodrigues(axis)[0] for axis in np.diag([roll, pitch, yaw]).astype(float))
    return np.asarray(z @ y @ x)


def from_quaternion(xyzw: Sequence[float]) -> Array:
    """Return the 3x3 rotation of a quaternion, which need not be normalised."""
    sine = math.hypot(*xyzw[:3])
    rotation = np.array(xyzw[:3]) * 2 * math.atan2(sine, xyzw[3]) / (sine or 1)
    return np.asarray(cv2.Rodrigues(rotation)[0])


def to_quaternion(rotation: Array) -> Array:
    """Return the unit quaternion x, y, z, w of a 3x3 rotation, by Shepperd's method."""
    trace, skew = rotation.trace(), (rotation - rotation.T)[[2, 0, 1], [1, 2, 0]]
    products = np.block(
        [[rotation + rotation.T + (1 - trace) * np.eye(3), skew[:, None]], [skew, 1 + trace]]
    )
    largest = products[products.diagonal().argmax()]
    return np.asarray(largest / np.linalg.norm(largest))


def is_rotation(matrix: Array) -> bool:
    """Say whether a 3x3 matrix is a rotation, allowing for a calibration file's rounding."""
    if not (abs(matrix) < 1.01).all():
        return False
    return bool(abs(matrix @ matrix.T - np.eye(3)).max() < 0.02 and np.linalg.det(matrix) > 0)


def inverse(matrix: Array) -> Array:
    rotation = matrix[:3, :3].T
    return rigid(rotation, -rotation.dot(matrix[:3, 3]))


def interpolate(start: Array, end: Array, share: float) -> Array:
    """Return the pose at this share of the way, by lerp and slerp. Past 1, it extrapolates."""
    rotation = cv2.Rodrigues(start[:3, :3].T @ end[:3, :3])[0]
    position = start[:3, 3] + share * (end[:3, 3] - start[:3, 3])
    return rigid(start[:3, :3] @ cv2.Rodrigues(share * rotation)[0], position)


def pose_distance(one: Array, other: Array) -> tuple[float, float]:
    """Return the metres and the radians between two poses."""
    cosine = (float(np.vdot(one[:3, :3], other[:3, :3])) - 1) / 2
    return math.dist(one[:3, 3].tolist(), other[:3, 3].tolist()), math.acos(max(-1, min(cosine, 1)))


def move(matrix: Array, points: Array) -> Array:
    """Apply the transform to points (3, N), keeping their dtype."""
    matrix = matrix.astype(points.dtype)
    # Not a matrix product, which would wake BLAS's threads and leave them spinning.
    moved: Array = np.einsum("ij,jn->in", matrix[:3, :3], points)
    moved += matrix[:3, 3:]
    return moved
