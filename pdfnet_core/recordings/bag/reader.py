"""The raw messages of a ROS 2 or ROS 1 bag, whole or damaged."""

import errno
import io
import shutil
from collections import Counter
from collections.abc import Collection, Generator, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from pdfnet_core.errors import PdfnetError, one_line
from pdfnet_core.limits import MAX_FILE_BYTES
from pdfnet_core.messages.definitions import DEFINITIONS
from pdfnet_core.messages.livox import read_livox
from pdfnet_core.messages.topic_types import full_type, is_livox
from pdfnet_core.recordings.bag.parts import ZSTD_SUFFIXES, find_parts, stored_name
from pdfnet_core.recordings.bag.salvage import SCANNERS, Record, zstd
from pdfnet_core.recordings.plain_path import plain_path

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


@cache
def typestore(ros1: bool) -> Typestore:
    """Return the standard types. A bag's own definitions add nothing, and many bags have none."""
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    old_tf = {"tf/msg/tfMessage": DEFINITIONS["tf2_msgs/msg/TFMessage"]}
    for name, fields in (DEFINITIONS | old_tf).items():
        if name not in store.fielddefs:
            store.register(get_types_from_msg(fields, name))
    return store


class BagReader:
    """Reads each file of a bag by its index or, if that is lost, from front to back."""

    # A damaged file makes the readers raise nearly anything, hence the broad handlers.

    def __init__(self, path: Path) -> None:
        self.path = path
        self.types: dict[str, str] = {}
        self.counts: Counter[str] = Counter()
        self.damage: str | None = None
        self._files, missing = find_parts(path)
        if missing:
            self.damage = (
                f"{path} lacks {', '.join(missing)}, so frames are missing; copy the whole bag"
            )
        self._ros1_topics: set[str] = set()
        self._indexed: dict[Path, Counter[str]] = {}
        """The message counts of the parts that have an index."""
        times = [time for file in self._files for time in self._survey(file)]
        self.duration_ns = max(times) - min(times) if times else 0

    def records(self, topics: Collection[str]) -> Generator[tuple[str, int, bytes], None, None]:
        """Yield the topic, time and data of each message; then raise if some were lost."""
        for file in self._files:
            with self._unpacked(file) as stored:
                read = self._look_up if file in self._indexed else self._scan
                for record in read(file, stored, topics):
                    yield record.topic, record.time_ns, record.data
        if self.damage:
            raise PdfnetError(self.damage)

    def deserialize(self, topic: str, data: bytes) -> Any:
        ros1, kind = topic in self._ros1_topics, self.types[topic]
        try:
            # A bag that was compressed message by message. No CDR data begins like this.
            if not ros1 and data[:4] == _ZSTD_MAGIC:
                data = zstd.open(io.BytesIO(data)).read(MAX_FILE_BYTES)
            if is_livox(kind):
                return read_livox(bytes(data), ros1)
            store = typestore(ros1)
            return store.deserialize_ros1(data, kind) if ros1 else store.deserialize_cdr(data, kind)
        except PdfnetError:
            raise
        except Exception as error:
            raise PdfnetError(f"the message is no valid {kind}; record it again") from error

    def _add_topic(self, topic: str, kind: str, encoding: str) -> None:
        """Note a topic's type. An MCAP file may hold ROS 1 messages, or JSON under a ROS name."""
        is_ros = encoding in ("cdr", "ros1", "")
        self.types[topic] = full_type(kind) if is_ros else f"{kind} as {encoding}"
        if encoding == "ros1":
            self._ros1_topics.add(topic)

    def _survey(self, file: Path) -> list[int]:
        """Count a part's messages, and return the times of its first and last."""
        with self._unpacked(file) as stored:
            try:
                return self._read_index(file, stored)
            except Exception:
                span: list[int] = []
                for record in self._scan(file, stored):
                    if record.topic not in self.types:
                        self._add_topic(record.topic, record.type, record.encoding)
                    self.counts[record.topic] += 1
                    span[1:] = [record.time_ns]
                return span

    def _read_index(self, file: Path, stored: Path) -> list[int]:
        counts: Counter[str] = Counter()
        with self._open(stored) as reader:
            for connection in reader.connections:
                encoding = getattr(connection.ext, "serialization_format", "ros1")
                self._add_topic(connection.topic, connection.msgtype, encoding)
                counts[connection.topic] += connection.msgcount
            span = [int(reader.start_time), int(reader.end_time)] if counts.total() else []
        self.counts += counts
        self._indexed[file] = counts
        return span

    def _look_up(self, file: Path, stored: Path, topics: Collection[str]) -> Iterator[Record]:
        lost = sum(self._indexed[file][topic] for topic in topics)
        try:
            with self._open(stored) as reader:
                wanted = [c for c in reader.connections if c.topic in topics]
                # To rosbags, no connections means all of them.
                for connection, time, data in reader.messages(wanted) if wanted else ():
                    lost -= 1
                    yield Record(connection.topic, connection.msgtype, int(time), data)
        except Exception as error:
            self._note_damage(file, error)
        if lost > 0:
            self._note_damage(file, f"its index lists {lost} more messages")

    def _scan(
        self, file: Path, stored: Path, topics: Collection[str] | None = None
    ) -> Iterator[Record]:
        try:
            for record in SCANNERS[stored_name(file).suffix](stored):
                if topics is None or record.topic in topics:
                    yield record
        except Exception as error:
            self._note_damage(file, error)

    @contextmanager
    def _open(self, stored: Path) -> Iterator[Any]:
        if Path(f"{stored}-wal").exists():
            raise ValueError("rosbags would skip the messages in SQLite's write-ahead log")
        kind = rosbag1.Reader if stored_name(stored).suffix == ".bag" else rosbag2.Reader
        with plain_path(stored) as plain, kind(plain) as reader:
            yield reader

    @contextmanager
    def _unpacked(self, file: Path) -> Iterator[Path]:
        """Yield the part itself, or a temporary file of as much as can be decompressed."""
        if file.suffix not in ZSTD_SUFFIXES:
            yield file
            return
        with TemporaryDirectory() as folder:
            stored = Path(folder, stored_name(file))
            try:
                with stored.open("wb") as target, zstd.open(file) as source:
                    shutil.copyfileobj(source, target)
            except (EOFError, zstd.ZstdError) as error:
                self._note_damage(file, error)
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                raise PdfnetError(
                    f"{gettempdir()} has no room to decompress {file}; set TMPDIR to a larger disk"
                ) from error
            yield stored

    def _note_damage(self, file: Path, cause: Exception | str) -> None:
        self.damage = self.damage or (
            f"{file} is truncated or damaged ({one_line(cause)[:200]}), so frames may be missing; "
            "copy or record it again"
        )
