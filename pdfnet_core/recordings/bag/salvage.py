"""Reading a bag front to back. A recorder that was killed leaves no index, which rosbags needs.

Each scanner yields the whole messages, then raises if the file does not end as it should.
The mcap library is not used, since it drops every message of the chunk that was cut.
"""

import bz2
import io
import sqlite3
import struct
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import IO, Any, NamedTuple

import lz4.frame

from pdfnet_core.geometry.header import SECOND
from pdfnet_core.limits import MAX_FILE_BYTES

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

_DECOMPRESSORS: dict[bytes, Any] = {b"lz4": lz4.frame.open, b"zstd": zstd.open, b"bz2": bz2.open}
_MCAP_FOOTER, _MCAP_SCHEMA, _MCAP_CHANNEL, _MCAP_MESSAGE, _MCAP_CHUNK = 2, 3, 4, 5, 6
_ROS1_MESSAGE, _ROS1_BAG_HEADER, _ROS1_CHUNK, _ROS1_CONNECTION = 2, 3, 5, 7


class Record(NamedTuple):
    topic: str
    type: str
    time_ns: int
    data: bytes
    encoding: str = "cdr"


def _take(stream: IO[bytes], count: int) -> bytes:
    if count > MAX_FILE_BYTES or len(data := stream.read(count)) < count:
        raise EOFError("it ends within a record")
    return data


def _numbers(stream: IO[bytes], layout: str) -> tuple[int, ...]:
    return struct.unpack(f"<{layout}", _take(stream, struct.calcsize(f"<{layout}")))


def _sized(stream: IO[bytes]) -> bytes:
    return _take(stream, *_numbers(stream, "I"))


def _chunk(file: IO[bytes], size: int, compression: bytes) -> Any:
    """Return a stream of what a chunk holds. One that was never closed runs to the file's end."""
    stream = io.BytesIO(file.read(size if 0 < size < MAX_FILE_BYTES else MAX_FILE_BYTES))
    if compression in _DECOMPRESSORS:
        return _DECOMPRESSORS[compression](stream)
    return io.BufferedReader(stream)


def scan_mcap(path: Path) -> Iterator[Record]:
    schemas: dict[int, str] = {}
    channels: dict[int, tuple[str, str, str]] = {}
    for opcode, content in _mcap_records(path):
        fields = io.BytesIO(content)
        if opcode == _MCAP_SCHEMA:
            (schema,) = _numbers(fields, "H")
            schemas[schema] = _sized(fields).decode()
        elif opcode == _MCAP_CHANNEL:
            channel, schema = _numbers(fields, "HH")
            topic, encoding = _sized(fields).decode(), _sized(fields).decode()
            channels[channel] = topic, schemas.get(schema, ""), encoding
        elif opcode == _MCAP_MESSAGE:
            channel, _, time, _ = _numbers(fields, "HIQQ")
            topic, kind, encoding = channels[channel]
            yield Record(topic, kind, time, fields.read(), encoding)


def _mcap_records(path: Path) -> Iterator[tuple[int, bytes]]:
    with path.open("rb") as file:
        if file.read(8) != b"\x89MCAP0\r\n":
            raise ValueError("it does not begin as an MCAP file does")
        while (head := _numbers(file, "BQ"))[0] != _MCAP_FOOTER:
            if head[0] != _MCAP_CHUNK:
                yield head[0], _take(file, head[1])
                continue
            _numbers(file, "QQQI")
            compression = _sized(file)
            (size,) = _numbers(file, "Q")
            chunk = _chunk(file, size, compression) if size else None
            while chunk and chunk.peek(1):
                opcode, size = _numbers(chunk, "BQ")
                yield opcode, _take(chunk, size)


def scan_ros1(path: Path) -> Iterator[Record]:
    connections: dict[bytes, tuple[str, str]] = {}
    index_position = 0
    with path.open("rb") as file:
        if file.readline(16) != b"#ROSBAG V2.0\n":
            raise ValueError("it does not begin as a ROS 1 bag does")
        for header, data in _ros1_records(file):
            if header[b"op"][0] == _ROS1_BAG_HEADER:
                index_position = int.from_bytes(header[b"index_pos"], "little")
            elif header[b"op"][0] == _ROS1_CONNECTION:
                kind = _ros1_fields(data)[b"type"].decode()
                connections[header[b"conn"]] = header[b"topic"].decode(), kind
            elif header[b"op"][0] == _ROS1_MESSAGE:
                seconds, nanoseconds = struct.unpack("<II", header[b"time"])
                time = seconds * SECOND + nanoseconds
                yield Record(*connections[header[b"conn"]], time, data, "ros1")
        if not 0 < index_position < file.tell():
            raise EOFError("it ends before its index")


def _ros1_records(
    stream: Any, in_chunk: bool = False
) -> Iterator[tuple[dict[bytes, bytes], bytes]]:
    while stream.peek(1):
        header = _ros1_fields(_sized(stream))
        if header[b"op"][0] == _ROS1_CHUNK and not in_chunk:
            (size,) = _numbers(stream, "I")
            yield from _ros1_records(_chunk(stream, size, header[b"compression"]), in_chunk=True)
        else:
            yield header, _sized(stream)


def _ros1_fields(data: bytes) -> dict[bytes, bytes]:
    stream, fields = io.BytesIO(data), {}
    while stream.tell() < len(data):
        name, _, fields[name] = _sized(stream).partition(b"=")
    return fields


def scan_sqlite(path: Path) -> Iterator[Record]:
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as database:
        # Without this, SQLite refuses a file that is shorter than its header says.
        database.execute("PRAGMA writable_schema=ON")
        topics = {row[0]: row[1:] for row in database.execute("SELECT id, name, type FROM topics")}
        for topic, time, data in database.execute("SELECT topic_id, timestamp, data FROM messages"):
            yield Record(str(topics[topic][0]), str(topics[topic][1]), int(time), data)
        database.execute("PRAGMA writable_schema=RESET")
        database.execute("SELECT count(*) FROM messages").fetchall()


SCANNERS = {".mcap": scan_mcap, ".bag": scan_ros1, ".db3": scan_sqlite}
