"""ROS image messages to RGB. A message is anything with the fields, from rclpy or from a bag."""

from typing import Any

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.errors import PdfnetError
from pdfnet_core.media.limits import check_size, declared_size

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
    return _decode_raw(message) if hasattr(message, "encoding") else _decode_compressed(message)


def message_rows(message: Any, kind: str, channels: int, rows: int | None = None) -> Array:
    """Return an Image's values, of a NumPy type such as `u2`, as (rows, width, channels)."""
    check_size(message.width, message.height)
    dtype = np.dtype(("<", ">")[bool(message.is_bigendian)] + kind)
    data, rows = np.frombuffer(message.data, np.uint8), rows or message.height
    used = message.width * channels * dtype.itemsize
    # Some publishers leave step at 0, which is unambiguous only without padding.
    step = message.step or (used if len(data) == used * rows else 0)
    if step < used or len(data) != step * rows:
        raise PdfnetError(
            f"{len(data)} bytes with step {message.step} are not {message.width}x{message.height} "
            f"pixels of {message.encoding}; correct the publisher"
        )
    packed = np.ascontiguousarray(data.reshape(rows, step)[:, :used])
    return packed.view(dtype).reshape(rows, message.width, channels)


def _decode_raw(message: Any) -> Pixels:
    name = _ALIASES.get(message.encoding.lower(), message.encoding.lower())
    _refuse_depth(name in _DEPTH, message.encoding)
    if name not in _ENCODINGS:
        raise PdfnetError(
            f"the encoding {message.encoding[:40]!r} is not supported; set the camera to rgb8, "
            "or to another in docs/segment_node.md"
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


def _decode_compressed(message: Any) -> Pixels:
    # image_transport writes, for instance, "rgb8; jpeg compressed bgr8".
    original, _, stored = (part.strip() for part in message.format.lower().partition(";"))
    _refuse_depth(original in _DEPTH or "compresseddepth" in stored, message.format)
    data = np.frombuffer(message.data, np.uint8)
    size = declared_size(data.data)
    if size is None:
        raise PdfnetError(
            f"the data (format {message.format[:40]!r}) is neither JPEG nor PNG; "
            "publish one of those, or raw images"
        )
    check_size(*size)
    flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = cv2.imdecode(data, flags)
    if pixels is None:
        raise PdfnetError("the JPEG or PNG data is damaged; check the publisher and the link")
    if pixels.ndim == 3:
        layout = "rgb8" if "compressed rgb" in stored else "bgr8"
    else:
        layout = original if original.startswith("bayer") and original in _ENCODINGS else "mono8"
    return _to_rgb(pixels, _ENCODINGS[layout][2])


def _to_rgb(pixels: Array, conversion: int | None) -> Pixels:
    if pixels.itemsize == 2:
        pixels = (pixels >> 8).astype(np.uint8)
    try:
        return pixels if conversion is None else cv2.cvtColor(pixels, conversion)
    except cv2.error as error:
        raise PdfnetError("the frame is too small for its encoding; check the camera") from error


def _refuse_depth(is_depth: bool, encoding: str) -> None:
    if is_depth:
        raise PdfnetError(f"{encoding[:40]} is a depth image; choose the camera's colour topic")
