"""Whether a video file is whole. OpenCV takes a cut for the end, and skips damage in silence."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO

_MP4_CONTENT = (b"moov", b"moof", b"mdat")
_MATROSKA, _SEGMENT, _CLUSTER = b"\x1aE\xdf\xa3", b"\x18S\x80g", b"\x1fC\xb6u"


def is_broken(path: Path) -> bool:
    """Say whether an MP4, MOV, MKV or WebM file is cut or has a hole. Others pass."""
    length = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(8)
        if head[:4] == _MATROSKA:
            return not _is_whole_matroska(file, length)
        if head[4:] == b"ftyp":
            # Some cameras append data that is no box.
            ends = {kind: end for kind, _, end in _boxes(file, 0, length) if kind in _MP4_CONTENT}
            return b"moov" not in ends or max(ends.values()) > length
    return False


def mp4_seconds(path: Path) -> float:
    """Return the length that an MP4 or MOV file states, and 0 for other files."""
    with path.open("rb") as file:
        if file.read(8)[4:] != b"ftyp":
            return 0
        for kind, start, end in _boxes(file, 0, path.stat().st_size):
            for inner, position, _ in _boxes(file, start, end) if kind == b"moov" else ():
                if inner == b"mvhd":
                    file.seek(position)
                    fields = file.read(32).ljust(32, b"\0")
                    rate, ticks = struct.unpack_from(">20xIQ" if fields[0] else ">12xII", fields)
                    return float(ticks / rate) if rate else 0
    return 0


def _boxes(file: IO[bytes], position: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """Yield each MP4 box's kind, and where its content starts and ends."""
    while position + 8 <= end:
        file.seek(position)
        size, kind, long_size = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
        start = position + (16 if size == 1 else 8)
        position = max(start, position + {0: end - position, 1: long_size}.get(size, size))
        yield kind, start, position


def _is_whole_matroska(file: IO[bytes], length: int) -> bool:
    """Walk from element to element, down to the frames."""
    position, end = 0, length
    while position < end:
        file.seek(position)
        kind, size = _ebml_number(file), _ebml_number(file)
        if not (0 < len(kind) <= 4 and size):
            return False
        all_ones = (1 << 7 * len(size)) - 1
        count = int.from_bytes(size, "big") & all_ones
        # A live recording leaves its sizes unknown, as all ones.
        last = end if count == all_ones else file.tell() + count
        if last > end:
            return False
        end = last if kind == _SEGMENT else end
        position = file.tell() if kind in (_SEGMENT, _CLUSTER) else last
    return True


def _ebml_number(file: IO[bytes]) -> bytes:
    """Read a number whose leading zeros count its further bytes. Return none if it is invalid."""
    first = file.read(1)
    return first + file.read(8 - first[0].bit_length()) if any(first) else b""
