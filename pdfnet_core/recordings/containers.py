"""Checks that a video file is whole. OpenCV reports neither a cut nor skipped damage."""

import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

_MP4_CONTENT = (b"moov", b"moof", b"mdat")
_MATROSKA, _SEGMENT, _CLUSTER = b"\x1aE\xdf\xa3", b"\x18S\x80g", b"\x1fC\xb6u"
_LONGEST_TABLE_BYTES = 16 << 20
_Span = tuple[int, int]


class VideoTrack(NamedTuple):
    seconds: float
    """How long it is shown. Sound and data tracks may last longer, and a trim hides frames."""
    longest_frame_seconds: float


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


def mp4_video_track(path: Path) -> VideoTrack | None:
    """Return what an MP4 or MOV file states of its first video track, if that can be read."""
    with path.open("rb") as file, suppress(struct.error, ZeroDivisionError):
        if file.read(8)[4:] != b"ftyp":
            return None
        movie = _find(file, (0, path.stat().st_size), b"moov")
        for kind, start, end in _boxes(file, *movie):
            track = start, min(end, movie[1])
            if kind == b"trak" and _content(file, track, b"mdia", b"hdlr")[8:12] == b"vide":
                return _read_track(file, track, _time_scale(_content(file, movie, b"mvhd"))[0])
    return None


def _read_track(file: IO[bytes], track: _Span, movie_rate: int) -> VideoTrack:
    rate, ticks = _time_scale(_content(file, track, b"mdia", b"mdhd"))
    edits = _content(file, track, b"edts", b"elst")
    # Each edit has a duration and a first tick. A first tick of -1 marks a pause.
    shown = [
        min(length / movie_rate, (ticks - first) / rate)
        for length, first in struct.iter_unpack(">Qq4x" if any(edits[:1]) else ">Ii4x", edits[8:])
        if first >= 0
    ]
    frames = struct.iter_unpack(
        ">4xI", _content(file, track, b"mdia", b"minf", b"stbl", b"stts")[8:]
    )
    longest = max(frames, default=(0,))[0]
    return VideoTrack(sum(shown) if shown else ticks / rate, longest / rate)


def _time_scale(header: bytes) -> tuple[int, int]:
    """Return the time scale in ticks a second, and the duration in ticks, of an mvhd or mdhd."""
    rate, ticks = struct.unpack_from(">20xIQ" if any(header[:1]) else ">12xII", header)
    return rate, ticks


def _find(file: IO[bytes], span: _Span, *kinds: bytes) -> _Span:
    """Descend through boxes of these kinds. The span is empty if one is missing."""
    for wanted in kinds:
        found = (
            (start, min(end, span[1])) for kind, start, end in _boxes(file, *span) if kind == wanted
        )
        span = next(found, (0, 0))
    return span


def _content(file: IO[bytes], span: _Span, *kinds: bytes) -> bytes:
    start, end = _find(file, span, *kinds)
    file.seek(start)
    return file.read(min(max(end - start, 0), _LONGEST_TABLE_BYTES))


def _boxes(file: IO[bytes], position: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """Yield each MP4 box's kind, and where its content starts and ends."""
    while position + 8 <= end:
        file.seek(position)
        size, kind, long_size = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
        start = position + (16 if size == 1 else 8)
        position = max(start, position + {0: end - position, 1: long_size}.get(size, size))
        yield kind, start, position


def _is_whole_matroska(file: IO[bytes], length: int) -> bool:
    """Say whether every element, down to the frames, is valid and ends within its parent."""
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
