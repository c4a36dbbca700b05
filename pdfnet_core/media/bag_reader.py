"""The raw messages of a ROS 2 or ROS 1 bag, whole or damaged."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from pdfnet_core.errors import PdfnetError, one_line
from pdfnet_core.media.definitions import DEFINITIONS
from pdfnet_core.media.images import in_counting_order
from pdfnet_core.media.salvage import SCANNERS, Record


@cache
def typestore(ros1: bool) -> Typestore:
    """The standard types. A bag's own definitions add nothing, and many bags have none."""
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    for name, fields in (
        DEFINITIONS | {"tf/msg/tfMessage": DEFINITIONS["tf2_msgs/msg/TFMessage"]}
    ).items():
        if name not in store.fielddefs:
            store.register(get_types_from_msg(fields, name))
    return store


class BagReader:
    # A damaged file makes the readers raise nearly anything, hence the broad handlers.

    def __init__(self, path: Path) -> None:
        contents = in_counting_order(path.iterdir()) if path.is_dir() else [path]
        self._files = [file for file in contents if file.suffix in SCANNERS]
        # The parts of one recording are NAME_0, NAME_1 and so on.
        recordings = {(re.sub(r"_\d{1,3}$", "", file.stem), file.suffix) for file in self._files}
        if len(recordings) > 1 and not (path / "metadata.yaml").exists():
            names = ", ".join(file.name for file in self._files)
            raise PdfnetError(f"{path} holds several bags; give one of {names}")
        self.path, self._ros1 = path, any(file.suffix == ".bag" for file in self._files)
        self.types: dict[str, str] = {}
        self.counts: Counter[str] = Counter()
        self.duration_ns = 0
        self.damage: str | None = None
        try:
            self._read_index()
            self._indexed = True
        except Exception as error:
            self._indexed = False
            if not self._files:
                raise PdfnetError(self._describe(error)) from error
            self._count_by_scanning()

    def records(self, topics: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        """Yield the topic, time and data of each message; then raise if some were lost."""
        for record in self._indexed_records(topics) if self._indexed else self._scan():
            if record.topic in topics:
                yield record.topic, record.time_ns, record.data
        if self.damage:
            raise PdfnetError(self.damage)

    def deserialize(self, topic: str, data: bytes) -> Any:
        store, kind = typestore(self._ros1), self.types[topic]
        try:
            return (store.deserialize_ros1 if self._ros1 else store.deserialize_cdr)(data, kind)
        except Exception as error:
            raise PdfnetError(f"the message is no valid {kind}; record it again") from error

    def _open(self) -> Any:
        return rosbag1.Reader(self.path) if self._ros1 else rosbag2.Reader(self.path)

    def _read_index(self) -> None:
        with self._open() as reader:
            for connection in reader.connections:
                self.types[connection.topic] = connection.msgtype
                self.counts[connection.topic] += connection.msgcount
            self.duration_ns = reader.duration

    def _indexed_records(self, topics: Collection[str]) -> Iterator[Record]:
        try:
            with self._open() as reader:
                wanted = [c for c in reader.connections if c.topic in topics]
                for connection, time, data in reader.messages(wanted):
                    yield Record(connection.topic, connection.msgtype, time, data)
        except Exception as error:
            self.damage = self._describe(error)

    def _count_by_scanning(self) -> None:
        first = None
        self.counts.clear()
        for record in self._scan():
            first = record.time_ns if first is None else first
            self.types[record.topic] = record.type
            self.counts[record.topic] += 1
            self.duration_ns = max(self.duration_ns, record.time_ns - first)
        if (self.path / "metadata.yaml").exists():
            self.damage = self.damage or self._describe("metadata.yaml does not fit its files")

    def _scan(self) -> Iterator[Record]:
        for file in self._files:
            try:
                yield from SCANNERS[file.suffix](file)
            except Exception as error:
                self.damage = self._describe(error)

    def _describe(self, cause: Exception | str) -> str:
        return (
            f"{self.path} is truncated or damaged ({one_line(cause)}), so frames may be missing; "
            "copy or record it again"
        )
