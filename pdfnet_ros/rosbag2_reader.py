"""A ROS 2 bag through ROS's own library, for where rosbags is not installed."""

from collections import Counter
from collections.abc import Collection, Generator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rclpy.serialization import deserialize_message

from pdfnet_core.errors import PdfnetError, one_line
from pdfnet_core.messages.livox import read_livox
from pdfnet_core.messages.topic_types import full_type, is_livox
from pdfnet_core.recordings.bag.decoding import read_with_rosbags
from pdfnet_core.recordings.bag.topics import Bag
from pdfnet_ros.messages import message_class


def read_bag(path: Path) -> Bag:
    """rosbags comes first, since it also reads ROS 1 bags and salvages damaged ones."""
    if find_spec("rosbags") or not find_spec("rosbag2_py") or path.suffix == ".bag":
        return read_with_rosbags(path)
    return Rosbag2Reader(path)


class Rosbag2Reader:
    def __init__(self, path: Path) -> None:
        import rosbag2_py

        self.path, self._library = path, rosbag2_py
        self.damage: str | None = None
        self._is_compressed = False
        try:
            if (path / "metadata.yaml").is_file():
                about = rosbag2_py.Info().read_metadata(str(path), "")
                self._is_compressed = bool(about.compression_format)
            else:
                about = self._open().get_metadata()
        except RuntimeError as error:
            raise self._unreadable(error) from error
        topics = about.topics_with_message_count
        self.types = {
            entry.topic_metadata.name: full_type(entry.topic_metadata.type) for entry in topics
        }
        self.counts = Counter({entry.topic_metadata.name: entry.message_count for entry in topics})
        self.duration_ns = int(about.duration.nanoseconds)

    def records(self, topics: Collection[str]) -> Generator[tuple[str, int, bytes], None, None]:
        try:
            reader = self._open()
            reader.set_filter(self._library.StorageFilter(topics=list(topics)))
            while reader.has_next():
                topic, data, time_ns = reader.read_next()
                yield topic, time_ns, data
        except RuntimeError as error:
            raise self._unreadable(error) from error

    def deserialize(self, topic: str, data: bytes) -> Any:
        if is_livox(kind := self.types[topic]):
            return read_livox(data)
        try:
            return deserialize_message(data, message_class(kind))
        except RuntimeError as error:
            raise PdfnetError(f"the message is no valid {kind}; record it again") from error

    def _open(self) -> Any:
        library = self._library
        kind = (
            library.SequentialCompressionReader if self._is_compressed else library.SequentialReader
        )
        reader = kind()
        reader.open(library.StorageOptions(uri=str(self.path)), library.ConverterOptions("", ""))
        return reader

    def _unreadable(self, error: Exception) -> PdfnetError:
        return PdfnetError(
            f"rosbag2 cannot read {self.path} ({one_line(error)}); install its storage plugin, "
            "or rosbags, which also salvages damaged bags (docs/reference/install.md)"
        )
