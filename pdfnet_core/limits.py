"""The largest frame that is accepted, checked before any memory is set aside for it."""

import re
import struct

from pdfnet_core.errors import PdfnetError

MAX_FRAME_PIXELS = 1 << 26
MAX_FRAME_SIDE = 32_768
MAX_FILE_BYTES = 512 << 20

JPEG_START = b"\xff\xd8"

_JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_TIFF_WIDTH, _TIFF_HEIGHT = 256, 257
_TIFF_NUMBERS = {1: "B", 3: "H", 4: "I", 8: "H", 9: "I", 16: "Q", 17: "Q"}
_PNM_HEADER = re.compile(rb"P[1-6]\s+(\d{1,10})\s+(\d{1,10})")


def check_size(width: int, height: int) -> None:
    if width * height < 2:
        raise PdfnetError(f"the frame is {width}x{height}, which is no picture; check its source")
    if width * height > MAX_FRAME_PIXELS or max(width, height) > MAX_FRAME_SIDE:
        raise PdfnetError(
            f"the frame is {width}x{height}, past the limit of {MAX_FRAME_PIXELS:,} pixels and "
            f"{MAX_FRAME_SIDE:,} a side; scale it down"
        )


def declared_size(data: memoryview) -> tuple[int, int] | None:
    """Return the width and height in an image file's header, or None if it is no known one."""
    start = bytes(data[:16])
    try:
        if start.startswith(b"\x89PNG\r\n\x1a\n"):
            return _pair(">II", data, 16)
        if start.startswith(JPEG_START):
            return _jpeg_size(data)
        if start.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
            return _tiff_size(data)
        if start.startswith(b"WEBP", 8):
            return _webp_size(data)
        if start.startswith(b"BM"):
            return _pair("<HH" if start[14:] == b"\x0c\0" else "<ii", data, 18)
    except (struct.error, KeyError, OverflowError):
        return None
    header = _PNM_HEADER.match(re.sub(rb"#.*", b"", data[:4096]))
    return (int(header[1]), int(header[2])) if header else None


def _pair(layout: str, data: memoryview, position: int) -> tuple[int, int]:
    first, second = struct.unpack_from(layout, data, position)
    return abs(first), abs(second)


def _jpeg_size(data: memoryview) -> tuple[int, int] | None:
    at = 2
    while at < len(data) and data[at] == 0xFF:
        marker, length, height, width = struct.unpack_from(">xBHxHH", data, at)
        if marker in _JPEG_FRAME_MARKERS:
            return width, height
        at += 1 if marker == 0xFF else 2 + length
    return None


def _tiff_size(data: memoryview) -> tuple[int, int]:
    order, is_big = "<" if data[0] == ord("I") else ">", b"+" in bytes(data[2:4])
    offset, counter, entry = ("8xQ", "Q", "HH8x8s") if is_big else ("4xI", "H", "HH4x4s")
    (position,) = struct.unpack_from(order + offset, data)
    (count,) = struct.unpack_from(order + counter, data, position)
    table = data[position + struct.calcsize(counter) :][: count * struct.calcsize(order + entry)]
    sides = {
        tag: struct.unpack_from(order + _TIFF_NUMBERS[kind], value)[0]
        for tag, kind, value in struct.iter_unpack(order + entry, table)
        if tag in (_TIFF_WIDTH, _TIFF_HEIGHT)
    }
    return sides[_TIFF_WIDTH], sides[_TIFF_HEIGHT]


def _webp_size(data: memoryview) -> tuple[int, int]:
    if bytes(data[12:16]) == b"VP8 ":
        width, height = _pair("<HH", data, 26)
        return width & 0x3FFF, height & 0x3FFF
    start, bits = (21, 14) if bytes(data[12:16]) == b"VP8L" else (24, 24)
    packed, mask = int.from_bytes(data[start : start + 6], "little"), (1 << bits) - 1
    return (packed & mask) + 1, (packed >> bits & mask) + 1
