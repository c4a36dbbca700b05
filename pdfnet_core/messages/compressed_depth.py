"""Depths from a CompressedImage, as image_transport's `compressedDepth` and `compressed` send."""

import struct
from typing import Any

import cv2
import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.errors import PdfnetError
from pdfnet_core.limits import check_size, declared_size

# Before the picture: a format number, then the two constants of the inverse depth.
_HEADER = struct.Struct("<4xff")
_RVL_SIZE = struct.Struct("<II")
_MOST_NIBBLES = 9  # Enough for a run as long as the largest frame.


def decode_depths(message: Any) -> Array:
    """Return float32 (H, W) in metres, with 0 or NaN where there is no depth."""
    encoding, _, codec = (part.strip() for part in message.format.lower().partition(";"))
    data = np.frombuffer(message.data, np.uint8)
    has_header = not declared_size(data.data)
    picture = data[_HEADER.size :] if has_header else data
    values = _decode_rvl(picture) if codec.endswith("rvl") else _decode_file(picture)
    if values.ndim == 2 and values.dtype == np.float32:
        return values
    is_inverse = encoding == "32fc1"
    if values.ndim != 2 or values.dtype != np.uint16 or (is_inverse and not has_header):
        raise PdfnetError(
            f"the format {message.format[:40]!r} does not keep depths; "
            "give the raw depth image, or its compressedDepth"
        )
    depths = values.astype(np.float32)
    if not is_inverse:
        return depths * np.float32(0.001)
    scale, offset = _HEADER.unpack_from(data.data)
    if not (0 < scale < np.inf and np.isfinite(offset)):
        raise _damaged()
    with np.errstate(all="ignore"):
        return np.where(values, scale / (depths - offset), np.float32("nan"))


def _decode_file(data: Array) -> Array:
    if not (size := declared_size(data.data)):
        raise PdfnetError(
            "the depths are damaged, or are not PNG, TIFF or RVL; publish them as compressedDepth"
        )
    check_size(*size)
    values = cv2.imdecode(data, cv2.IMREAD_UNCHANGED)
    if values is None:
        raise _damaged()
    return np.asarray(values)


def _decode_rvl(data: Array) -> Array:
    """Decode RVL: repeated counts of empty and valid pixels, then the valid ones' deltas."""
    if len(data) < _RVL_SIZE.size:
        raise _damaged()
    width, height = _RVL_SIZE.unpack_from(data.data)
    check_size(width, height)
    numbers = _rvl_numbers(data[_RVL_SIZE.size :])
    is_count, at, left = np.zeros(len(numbers), bool), 0, width * height
    while left > 0 and at + 2 <= len(numbers):
        is_count[at : at + 2] = True
        empty, valid = numbers[at : at + 2].tolist()
        at, left = at + 2 + valid, left - empty - valid
    if left or at > len(numbers):
        raise _damaged()
    counts, steps = numbers[is_count], numbers[:at][~is_count[:at]]
    values = np.zeros(width * height, np.uint16)
    # A step's lowest bit is its sign.
    values[np.repeat(np.arange(len(counts)) % 2 == 1, counts)] = np.cumsum(
        steps >> 1 ^ -(steps & 1)
    )
    return values.reshape(height, width)


def _rvl_numbers(data: Array) -> Array:
    """A nibble holds three bits of a number, lowest first. Its top bit says that more follow."""
    ordered = data[: len(data) // 4 * 4].reshape(-1, 4)[:, ::-1].ravel()
    nibbles = np.stack([ordered >> 4, ordered & 15], axis=1).ravel()
    ends = np.flatnonzero(nibbles < 8)
    lengths = np.diff(ends, prepend=-1)
    if not 0 < lengths.max(initial=0) <= _MOST_NIBBLES:
        raise _damaged()
    numbers = nibbles[ends].astype(np.int32)
    for back in range(1, lengths.max()):
        longer = np.flatnonzero(lengths > back)
        numbers[longer] = numbers[longer] << 3 | nibbles[ends[longer] - back] & 7
    return numbers


def _damaged() -> PdfnetError:
    return PdfnetError("the compressed depths are damaged; check the publisher and the link")
