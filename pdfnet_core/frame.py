"""The one value that goes through the pipeline. Each step fills in its own fields."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.box_maps import BoxMaps
from pdfnet_core.classes import Color, LabelSet
from pdfnet_core.detection.detection import Detection
from pdfnet_core.geometry.camera_model import CameraModel
from pdfnet_core.geometry.earth import Fix
from pdfnet_core.geometry.header import Header
from pdfnet_core.geometry.scan import Scan
from pdfnet_core.geometry.view import PointsInView


def _no_pixels() -> Pixels:
    return np.zeros((0, 0), np.uint8)


@dataclass(frozen=True)
class Placement:
    """A detection in space, in metres in the camera's optical frame: x right, y down, z ahead."""

    detection: Detection
    position: tuple[float, ...]
    size: tuple[float, ...]
    covariance: tuple[float, ...] = (0.0,) * 9
    """Of the position, row by row, in square metres."""


@dataclass(eq=False)
class Frame:
    """One picture of a camera, and everything that has been found in it so far."""

    header: Header
    rgb: Pixels = field(default_factory=_no_pixels)
    """Empty in a node that gets only segment_node's results."""
    name: str = ""
    """What a recording calls it."""
    received_ns: int = 0
    """When it arrived: by a recording's clock, or by a node's steady clock."""

    # Segmenting
    classes: Sequence[str] = ()
    palette: Sequence[Color] = ()
    labels: Pixels = field(default_factory=_no_pixels)
    confidence: Pixels = field(default_factory=_no_pixels)
    box_maps: BoxMaps | None = None
    engine_seconds: float = 0.0
    usable_labels: Pixels = field(default_factory=_no_pixels)
    """`labels`, but void on the ego vehicle, under `ignore_mask`, and where the camera is blind."""
    blind: str = ""
    """Why the picture shows nothing, and the fix."""

    # Detecting and tracking
    detections: Sequence[Detection] = ()

    # Locating
    camera: CameraModel | None = None
    scan: Scan | None = None
    """The cloud or depth image that is nearest in time."""
    points: PointsInView | None = None
    measured: Sequence[Placement] = ()
    """Every detection that enough points support."""
    placements: Sequence[Placement] = ()
    """Those of `measured` that pass the outlier gate."""
    target_frame: str = ""
    to_target: Array = field(default_factory=lambda: np.eye(4))
    """From the camera's optical frame to `target_frame`."""
    unlocated: str = ""
    """Why there are no positions in `target_frame`, and the fix."""

    # Posing, for a map
    world: str = ""
    pose: Array | None = None
    """From the camera's optical frame to `world`, which is the map's frame."""
    vehicle: Array | None = None
    """From `base_link` to `world`."""
    ground: Array | None = None
    """The ground's upward normal in the camera's frame, then the camera's height in metres."""
    fix: tuple[Fix, Array] | None = None
    """A satellite fix of about this time, and the receiver's position in `world`."""
    unposed: str = ""
    """Why there is no pose, and the fix."""
    is_repeat: bool = False
    """The picture is the last one again, so what it does not show is no further evidence."""

    # Localising in a saved map
    to_map: Array | None = None
    """From `world`, which is then the odometry's frame, to the map's, while the place is sure."""
    pose_covariance: Array | None = None
    """6x6, of the camera's position in metres and rotation in radians, in the map's frame."""
    unlocalized: str = ""
    """Whether the place is unsure or lost, and why."""

    @classmethod
    def from_labels(
        cls, header: Header, labels: Pixels, classes: Sequence[str], detections: Sequence[Detection]
    ) -> "Frame":
        """Return a frame that has been labelled elsewhere. All its labels count as usable."""
        return cls(
            header, classes=classes, labels=labels, usable_labels=labels, detections=detections
        )

    def moved(self, matrix: Array) -> "Frame":
        """Return a copy whose poses and fix are moved by a 4x4 matrix."""
        pose, vehicle = (own if own is None else matrix @ own for own in (self.pose, self.vehicle))
        fix = self.fix and (self.fix[0], matrix[:3, :3] @ self.fix[1] + matrix[:3, 3])
        return replace(self, pose=pose, vehicle=vehicle, fix=fix)

    @property
    def label_set(self) -> LabelSet:
        return LabelSet(tuple(self.classes), tuple(self.palette))

    @property
    def is_located(self) -> bool:
        return self.points is not None and not self.unlocated

    @property
    def unmapped(self) -> str:
        """Why it adds nothing to a map, and the fix."""
        return self.unposed or self.unlocalized if self.camera else self.unlocated
