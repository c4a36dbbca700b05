"""The 3D boxes that come with a KITTI raw drive."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.geometry.rigid import from_euler, inverse, rigid

TRACKLETS = "tracklet_labels.xml"


class Step(NamedTuple):
    frame: int
    pose: Array
    """From the middle of the box's underside, with x along it, to the lidar's frame."""
    is_clear: bool
    """Nothing hides it, and all of it is in the picture."""


class Tracklet(NamedTuple):
    kind: str
    size: Array
    """Length, width and height, in metres."""
    steps: list[Step]

    def distances(self, pose: Array, places: Array) -> Array:
        """Return how far each of the places (4, N) is outside the box at `pose`."""
        offsets = (inverse(pose) @ places)[:3].T - [0, 0, self.size[2] / 2]
        return np.asarray(np.linalg.norm((abs(offsets) - self.size / 2).clip(0), axis=1))


def read_tracklets(drive: Path) -> Iterator[Tracklet]:
    for item in ElementTree.parse(drive / TRACKLETS).iterfind("tracklets/item"):
        steps = []
        for frame, step in enumerate(
            item.iterfind("poses/item"), int(_numbers(item, "first_frame")[0])
        ):
            pose = rigid(from_euler(0, 0, *_numbers(step, "rz")), _numbers(step, "tx", "ty", "tz"))
            steps.append(Step(frame, pose, not _numbers(step, "occlusion", "truncation").any()))
        yield Tracklet(item.findtext("objectType", ""), _numbers(item, "l", "w", "h"), steps)


def _numbers(element: ElementTree.Element, *keys: str) -> Array:
    return np.array([float(element.findtext(key, "")) for key in keys])
