"""ROS image messages to RGB. A message is anything with the fields, from rclpy or from a bag."""

from typing import Any

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.errors import PdfnetError
from pdfnet_core.images import to_eight_bits
from pdfnet_core.limits import check_size, declared_size

_JPEG_START = b"\xff\xd8"
_LAYOUTS = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    # OpenCV names a mosaic after its second row, and ROS after its first.
    "bayer_rggb": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2RGB),
}
# Each encoding's bytes a channel, channels, and conversion.
_ENCODINGS = {
    f"{name}{8 * size}": (size, *layout) for name, layout in _LAYOUTS.items() for size in (1, 2)
} | {
    "yuv422": (1, 2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (1, 2, cv2.COLOR_YUV2RGB_YUY2),
    "nv21": (1, 1, cv2.COLOR_YUV2RGB_NV21),
    "nv12": (1, 1, cv2.COLOR_YUV2RGB_NV12),
}
_ALIASES = {
    "8uc1": "mono8",
    "8uc3": "bgr8",
    "8uc4": "bgra8",
    "16uc3": "bgr16",
    "16uc4": "bgra16",
    "uyvy": "yuv422",
    "yuyv": "yuv422_yuy2",
}
_DEPTH = ("16uc1", "32fc1", "64fc1")


def decode_message(message: Any) -> Pixels:
    """Return the picture in an Image or a CompressedImage."""
    data = np.frombuffer(message.data, np.uint8)
    if not hasattr(message, "encoding"):
        return _decode_compressed(data, message.format)
    # Some drivers pass a webcam's MJPEG on as it is, under a raw encoding's name.
    if data.data[:2] == _JPEG_START and declared_size(data.data):
        return _decode_compressed(data, "jpeg")
    return _decode_raw(message)


def message_rows(message: Any, kind: str, channels: int, rows: int | None = None) -> Array:
    """Return an Image's values, of a NumPy type such as `u2`, as (rows, width, channels)."""
    check_size(message.width, message.height)
    dtype = np.dtype(("<", ">")[bool(message.is_bigendian)] + kind)
    data, rows = np.frombuffer(message.data, np.uint8), rows or message.height
    used = message.width * channels * dtype.itemsize
    # Some publishers leave step at 0, which is unambiguous only without padding.
    step = message.step or (used if len(data) == used * rows else 0)
    if step < used or len(data) != step * rows:
        raise _wrong_length(message)
    packed = np.ascontiguousarray(data.reshape(rows, step)[:, :used])
    return packed.view(dtype).reshape(rows, message.width, channels)


def _decode_raw(message: Any) -> Pixels:
    name = _ALIASES.get(message.encoding.lower(), message.encoding.lower())
    _refuse_depth(name in _DEPTH, message.encoding)
    if name == "nv24":
        return _decode_nv24(message)
    if name not in _ENCODINGS:
        raise PdfnetError(
            f"the encoding {message.encoding[:40]!r} is not supported; set the camera to rgb8, "
            "or to another in docs/reference/segment_node.md"
        )
    size, channels, conversion = _ENCODINGS[name]
    planar = name.startswith("nv")
    if (message.width % 2 and (planar or channels == 2)) or (planar and message.height % 2):
        raise PdfnetError(
            f"{name} cannot hold the odd size {message.width}x{message.height}; "
            "correct the publisher"
        )
    rows = message.height * 3 // 2 if planar else None
    return _to_rgb(message_rows(message, f"u{size}", channels, rows), conversion)


def _decode_nv24(message: Any) -> Pixels:
    """A plane of brightness, then one of U and V for every pixel."""
    width, height, data = message.width, message.height, np.frombuffer(message.data, np.uint8)
    check_size(width, height)
    # Publishers disagree on whether step counts one plane or all three.
    stride, rest = divmod(len(data), 3 * height)
    if rest or stride < width or (stride > width and message.step not in (stride, 3 * stride)):
        raise _wrong_length(message)
    y = data[: height * stride].reshape(height, stride)[:, :width]
    uv = data[height * stride :].reshape(height, stride, 2)[:, :width]
    # OpenCV has no 4:4:4 conversion in video range, so each pixel becomes a pair of 4:2:2.
    pairs = np.dstack([y, uv[..., 0], y, uv[..., 1]]).reshape(height, 2 * width, 2)
    return np.ascontiguousarray(cv2.cvtColor(pairs, cv2.COLOR_YUV2RGB_YUY2)[:, ::2])


def _decode_compressed(data: Array, described: str) -> Pixels:
    # image_transport writes, for instance, "rgb8; jpeg compressed bgr8".
    original, _, stored = (part.strip() for part in described.lower().partition(";"))
    _refuse_depth(original in _DEPTH or "compresseddepth" in stored, described)
    size = declared_size(data.data)
    if size is None:
        raise PdfnetError(
            f"the data (format {described[:40]!r}) is damaged, or is not JPEG, PNG or TIFF; "
            "publish one of those, or raw images"
        )
    check_size(*size)
    flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = cv2.imdecode(data, flags)
    if pixels is None:
        raise PdfnetError("the compressed data is damaged; check the publisher and the link")
    if pixels.ndim == 3:
        # It leaves a TIFF's channels in their original order.
        order = original if stored == "tiff compressed" else stored.rpartition(" ")[2]
        layout = "rgb8" if order.startswith("rgb") else "bgr8"
    else:
        layout = original if original.startswith("bayer") and original in _ENCODINGS else "mono8"
    return _to_rgb(pixels, _ENCODINGS[layout][2])


def _to_rgb(pixels: Array, conversion: int | None) -> Pixels:
    if pixels.dtype != np.uint8:
        # Alpha is no measure of the sensor's bits.
        pixels = to_eight_bits(np.atleast_3d(pixels)[..., :3])
    try:
        return pixels if conversion is None else cv2.cvtColor(pixels, conversion)
    except cv2.error as error:
        raise PdfnetError("the frame is too small for its encoding; check the camera") from error


def _wrong_length(message: Any) -> PdfnetError:
    return PdfnetError(
        f"{len(message.data)} bytes with step {message.step} are not "
        f"{message.width}x{message.height} pixels of {message.encoding}; correct the publisher"
    )


def _refuse_depth(is_depth: bool, encoding: str) -> None:
    if is_depth:
        raise PdfnetError(f"{encoding[:40]} is a depth image; choose the camera's colour topic")
