"""What a frame shows of landmarks, in the level axes of the odometry's frame."""

import cmath
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.frame import Frame
from pdfnet_core.mapping import sightings
from pdfnet_core.mapping.sightings import Bearing


@dataclass(frozen=True, eq=False)
class View:
    """The arrays have an entry for each bearing. Units are metres and radians."""

    place: complex
    height: float
    heading: float
    half_angle: float
    """Half of the horizontal field of view."""
    vehicle: Array | None
    """The 4x4 pose of `base_link`."""
    bearings: Sequence[Bearing]
    azimuths: Array
    azimuth_sigmas: Array
    ranges: Array
    """Along the ground, or NaN where the range sensor has not measured one."""
    range_sigmas: Array

    @classmethod
    def of(cls, frame: Frame, level: Array) -> "View":
        """`level` leads from the frame's world to the level axes."""
        assert frame.camera and frame.pose is not None
        camera, pose = frame.camera, level @ frame.pose
        x, y, height = (pose[:3, :3] @ camera.origin + pose[:3, 3]).tolist()
        bearings = [] if frame.blind else sightings.bearings(frame, camera, pose)
        bearings = [own for own in bearings if not own.is_at_side]
        ranged = {own.detection: own for own in frame.measured}
        table = np.full((len(bearings), 4), np.nan)
        for row, bearing in zip(table, bearings, strict=True):
            row[:2] = bearing.azimuth, bearing.sigma
            if placement := ranged.get(bearing.detection):
                measured = sightings.ranged(placement, pose)
                row[2], row[0] = cmath.polar(complex(measured.x - x, measured.y - y))
                row[3] = measured.sigma
        half_angle = float(np.arctan(camera.shape[1] / 2 / camera.focal[0]))
        heading = float(np.arctan2(pose[1, 2], pose[0, 2]))
        vehicle = None if frame.vehicle is None else level @ frame.vehicle
        return cls(complex(x, y), height, heading, half_angle, vehicle, bearings, *table.T)

    def errors(self, rows: Array, offsets: Array) -> Array:
        """Return how far those bearings' azimuths and ranges exceed the ones of `offsets`."""
        turns = np.angle(np.exp(1j * self.azimuths[rows]) / offsets)
        return np.array([turns, self.ranges[rows] - abs(offsets)])

    def sigmas(self, rows: Array) -> Array:
        """Return the standard deviations of those bearings' azimuths and ranges."""
        return np.array([self.azimuth_sigmas[rows], self.range_sigmas[rows]])
