"""Telling when a camera's picture has frozen while the vehicle moves on."""

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import VOID
from pdfnet_core.detection.blindness import BLIND, CELLS, sampled
from pdfnet_core.frame import Frame
from pdfnet_core.geometry.camera_model import CameraModel
from pdfnet_core.geometry.rigid import inverse, move, pose_distance

_BLANK = f"{BLIND}: its picture is black, white or blank; check the lens and the exposure"
_FROZEN = f"{BLIND}: its picture is frozen while the vehicle moves; restart its driver"
_SAME_LEVELS, _SAME_MEAN, _SAME_LABELS = 3, 0.3, 0.0005
_STILL_METRES, _STILL_RADIANS, _JUMP_METRES = 0.1, 0.02, 20.0
_SCENE_METRES, _PROBES, _EDGE, _MIN_CHANGE = 10.0, (36, 160), 2, 0.002


class FreezeDetector:
    """Reports a picture that repeats while the camera moves.

    A repeat alone proves nothing, since a standing simulated camera has no noise. The nodes that
    follow segment_node have no pictures, so there the labels stand in for them.
    """

    def __init__(self) -> None:
        self._first: tuple[Array, Array] | None = None
        """What the first of the repeated frames showed, and its pose."""
        self._is_frozen = False

    def check(self, frame: Frame) -> None:
        """Set the frame's `is_repeat`, and `blind` if it shows nothing or has frozen."""
        if frame.usable_labels.min(initial=VOID) == VOID:
            frame.blind = frame.blind or _BLANK
        elif frame.camera and frame.pose is not None:
            self._follow(frame, frame.camera, frame.pose)
            frame.blind = _FROZEN if self._is_frozen else ""

    def _follow(self, frame: Frame, camera: CameraModel, pose: Array) -> None:
        has_picture, labels = bool(frame.rgb.size), frame.usable_labels
        shown = sampled(frame.rgb) if has_picture else labels
        if self._first is None or not _is_repeat(shown, self._first[0]):
            self._first, self._is_frozen = (shown, pose), False
            return
        frame.is_repeat = has_picture
        if self._is_frozen:
            return
        metres, radians = pose_distance(self._first[1], pose)
        if metres > _JUMP_METRES:
            self._first = shown, pose
        elif metres > _STILL_METRES or radians > _STILL_RADIANS:
            motion = inverse(pose) @ self._first[1]
            self._is_frozen = has_picture or _should_change(labels, camera, motion)


def _is_repeat(shown: Array, earlier: Array) -> bool:
    """Compare two pictures or label images, allowing for a video codec's noise."""
    if shown.shape != earlier.shape:
        return False
    if shown.ndim == 2:
        return bool(np.count_nonzero(shown != earlier) <= _SAME_LABELS * shown.size)
    change = cv2.resize(cv2.absdiff(shown, earlier), CELLS, interpolation=cv2.INTER_AREA)
    return bool(change.max() <= _SAME_LEVELS and change.mean() < _SAME_MEAN)


def _should_change(labels: Pixels, camera: CameraModel, motion: Array) -> bool:
    """Say whether that motion would change the labels. On an empty straight road it does not."""
    if min(labels.shape) <= 2 * _EDGE:
        return False
    sides = zip(labels.shape, _PROBES, strict=True)
    steps = [np.linspace(_EDGE, side - 1 - _EDGE, count).astype(int) for side, count in sides]
    rows, columns = (own.ravel() for own in np.meshgrid(*steps))
    own = labels[rows, columns]
    offsets = (0, _EDGE), (0, -_EDGE), (_EDGE, 0), (-_EDGE, 0)
    is_inner = np.all([labels[rows + dy, columns + dx] == own for dy, dx in offsets], 0)
    metres = max(_SCENE_METRES, 5 * float(np.linalg.norm(motion[:3, 3])))
    seen, across, down = camera.project(move(motion, camera.rays(columns, rows) * metres))
    there = labels[down, across]
    # What is void is mostly fixed in the picture.
    differs = (there != own[seen]) & is_inner[seen] & (np.maximum(there, own[seen]) != VOID)
    return bool(not len(seen) or differs.mean() > _MIN_CHANGE)
