"""A camera's calibration, and the camera model that it gives for an image."""

import re
from dataclasses import dataclass, field, replace

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry.camera_model import CameraModel
from pdfnet_core.geometry.rigid import rigid

_PINHOLES = ("plumb_bob", "rational_polynomial", "radtan", "")
_FISHEYES = ("equidistant", "fisheye", "kannala_brandt")
_KITTI_FRAME = re.compile(r"/?camera_(color|gray)_(left|right)")
_RECTIFIED_TOPIC = re.compile(r"(?<![a-z])(rect|undistort)")


@dataclass(frozen=True, eq=False)
class Calibration:
    """The content of a CameraInfo. `size` is the width and height in pixels."""

    projection: Array
    """P: 3x4, for the rectified image."""
    size: tuple[int, int]
    matrix: Array | None = None
    """K: 3x3, for the raw image."""
    distortion: tuple[float, ...] = ()
    model: str = "plumb_bob"
    rectification: Array = field(default_factory=lambda: np.eye(3))
    region: tuple[int, int, int, int] = (0, 0, 0, 0)
    """Left, top, width and height of the part of the sensor that is sent; zeros for all of it."""
    binning: tuple[int, int] = (0, 0)
    do_rectify: bool = False
    frame_id: str = ""
    image_topic: str = ""

    @property
    def is_kittis(self) -> bool:
        """Whether this is from KITTI, whose `image_raw` is rectified, with R and baseline in TF."""
        # ROS keeps P[2, 3] at 0. KITTI does not, but for its left grey camera.
        is_named_so = _KITTI_FRAME.fullmatch(self.frame_id) and 1220 < max(self.size) < 1245
        return bool(self.projection[2, 3] or is_named_so)

    @property
    def baseline(self) -> Array:
        """The position of a stereo pair's first camera in this one's optical frame, in metres."""
        return np.linalg.solve(self.projection[:, :3], self.projection[:, 3])

    def guess_rectified(self) -> tuple[bool, str]:
        """Say whether the images are rectified, and why that is believed."""
        if self.matrix is None:
            return True, "the calibration has only P"
        if self.is_kittis:
            return True, "the calibration is KITTI's"
        is_ideal = not any(self.distortion) and self.model not in _FISHEYES
        if is_ideal and np.allclose(self.matrix, self.projection[:, :3]):
            return True, "the calibration has no distortion"
        if not self.image_topic:
            return False, "the calibration has distortion, and the images' topic is unknown"
        if _RECTIFIED_TOPIC.search(self.image_topic.lower()):
            return True, f"the name {self.image_topic} says so"
        return False, f"the name {self.image_topic} has no 'rect'"

    def rectified(self) -> "Calibration":
        """Return the calibration that holds for the rectified image, whatever its topic."""
        ideal = self.projection[:, :3]
        return replace(self, matrix=ideal, distortion=(0.0,) * 5, model="plumb_bob")

    def camera_model(
        self, shape: tuple[int, ...], is_rectified: bool, has_own_frame: bool
    ) -> CameraModel:
        """Return the model for an image of this height and width.

        `has_own_frame` says that TF already includes this stereo camera's baseline.
        """
        rotation = np.eye(3) if self.is_kittis else self.rectification
        translation = np.zeros(3) if self.is_kittis or has_own_frame else self.baseline
        own = self.rectified() if is_rectified or self.matrix is None else self
        extrinsics = rigid(rotation, translation)
        if not is_rectified:
            extrinsics = rigid(np.eye(3), rotation.T @ translation)
        assert own.matrix is not None
        (fx, _, cx), (_, fy, cy), _ = (self.to_image(shape) @ own.matrix).tolist()
        return CameraModel(
            (fx, fy),
            (cx, cy),
            (shape[0], shape[1]),
            *own._coefficients(),
            extrinsics=None if np.array_equal(extrinsics, np.eye(4)) else extrinsics,
        )

    def to_image(self, shape: tuple[int, ...]) -> Array:
        """Return the matrix from the calibration's pixels to those of an image of this shape."""
        size, binning = (shape[1], shape[0]), np.maximum(self.binning, 1)
        left, top, width, height = self.region
        # Some drivers mark the valid part of a whole image as its region.
        if 0 in (width, height) or size == self.size != (width, height):
            left, top, (width, height) = 0, 0, self.size
        # Converters write a size of 0, or swap width and height, and still mean this image.
        if 0 in (width, height) or (height, width) == size:
            width, height = binning * size
        across, down = size[0] / width, size[1] / height
        if abs(across * binning[0] / (down * binning[1]) - 1) > 0.02:
            raise PdfnetError(
                f"camera_info is for {width // binning[0]}x{height // binning[1]} and the image is "
                f"{size[0]}x{size[1]}; give the calibration of this image"
            )
        return np.array(
            [
                [across, 0, (across - 1) / 2 - across * left],
                [0, down, (down - 1) / 2 - down * top],
                [0, 0, 1],
            ]
        )

    def _coefficients(self) -> tuple[tuple[float, ...], tuple[float, float], bool]:
        """Return the radial and tangential distortion, and whether the model is a fisheye."""
        d = (*self.distortion, *[0.0] * 8)
        if not np.isfinite(d).all():
            raise PdfnetError("camera_info's distortion is not finite; calibrate the camera")
        if self.model in _FISHEYES and not any(d[4:]):
            return d[:4], (0, 0), True
        if (self.model in _PINHOLES and not any(d[8:])) or not any(d):
            return (d[0], d[1], *d[4:8]), (d[2], d[3]), False
        raise PdfnetError(
            f"camera_info's distortion, {self.model[:40]!r} with {len(self.distortion)} numbers, "
            "is not supported; calibrate as plumb_bob, rational_polynomial or equidistant"
        )
