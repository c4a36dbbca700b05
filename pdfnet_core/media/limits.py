"""The largest frame that is accepted, checked before any memory is set aside for it."""

import struct

from pdfnet_core.errors import PdfnetError

MAX_FRAME_PIXELS = 1 << 26
MAX_FRAME_SIDE = 32_768
MAX_FILE_BYTES = 512 << 20

_PNG, _JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8"
_JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def check_size(width: int, height: int) -> None:
    if width * height < 2:
        raise PdfnetError(f"the frame is {width}x{height}, which is no picture; check its source")
    if width * height > MAX_FRAME_PIXELS or max(width, height) > MAX_FRAME_SIDE:
        raise PdfnetError(
            f"the frame is {width}x{height}, past the limit of {MAX_FRAME_PIXELS:,} pixels and "
            f"{MAX_FRAME_SIDE:,} a side; scale it down"
        )


def declared_size(data: memoryview) -> tuple[int, int] | None:
    """Return the width and height in a PNG's or JPEG's header, or None for anything else."""
    if data[:8] == _PNG and len(data) >= 24:
        width, height = struct.unpack_from(">II", data, 16)
        return width, height
    at = 2
    while data[:2] == _JPEG and at + 9 <= len(data) and data[at] == 0xFF:
        marker, length, height, width = struct.unpack_from(">xBHxHH", data, at)
        if marker in _JPEG_FRAME_MARKERS:
            return width, height
        at += 1 if marker == 0xFF else 2 + length
    return None
