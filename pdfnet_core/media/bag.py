"""A bag as a recording: its messages, decoded."""

import logging
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, Protocol

from pdfnet_core.arrays import Pixels
from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry import Geometry
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.media import bag_topics
from pdfnet_core.media.bag_topics import camera_info_topic as camera_info_topic
from pdfnet_core.media.encodings import decode_message
from pdfnet_core.media.sensors import read_header
from pdfnet_core.media.source import DEFAULT_RATE, Frame, Recording

BAG_SUFFIXES = (".mcap", ".db3", ".bag")

_log = logging.getLogger(__name__)


class Bag(bag_topics.Topics, Protocol):
    """What a library that reads bags must give."""

    duration_ns: int

    def records(self, topics: Collection[str]) -> Iterator[tuple[str, int, bytes]]: ...

    def deserialize(self, topic: str, data: bytes) -> Any: ...


def read_with_rosbags(path: Path) -> Bag:
    from pdfnet_core.media.bag_reader import BagReader

    return BagReader(path)


def open_bag(
    path: Path,
    topic: str | None,
    geometry: bool,
    cloud: str | None,
    reader: Callable[[Path], Bag] = read_with_rosbags,
) -> Recording:
    bag = reader(path)
    image = bag_topics.image_topic(bag, topic)
    scans, others = _geometry(bag, image, cloud) if geometry else (None, {})

    def items() -> Iterator[Frame | Geometry]:
        index, failed = 0, set()
        for name, time, data in bag.records({image, *others}):
            if name == image:
                yield _frame(bag, image, index, time, data)
                index += 1
                continue
            try:
                yield from others[name](bag.deserialize(name, data))
            except PdfnetError as error:
                if name not in failed:
                    failed.add(name)
                    _log.warning("%s, %s: %s", path, name, error)

    count = bag.counts[image]
    rate = (count - 1) * SECOND / bag.duration_ns if count > 1 and bag.duration_ns else DEFAULT_RATE
    if not scans:
        return Recording(items, count, rate, bool(others), None)
    is_cloud = bag.types[scans] == bag_topics.CLOUD
    return Recording(items, count, rate, True, "cloud" if is_cloud else "depth")


def _geometry(bag: Bag, image: str, cloud: str | None) -> tuple[str | None, bag_topics.Decoders]:
    try:
        scans = bag_topics.scan_topic(bag, image, cloud)
        return scans, bag_topics.geometry_decoders(bag, image, scans)
    except PdfnetError as error:
        if cloud:
            raise
        _log.warning("no 3D positions: %s", error)
        return None, {}


def _frame(bag: Bag, topic: str, index: int, time: int, data: bytes) -> Frame:
    try:
        message = bag.deserialize(topic, data)
    except PdfnetError:
        message = None

    def read() -> Pixels:
        try:
            return decode_message(message or bag.deserialize(topic, data))
        except PdfnetError as error:
            raise PdfnetError(f"{bag.path}, {topic}, frame {index}: {error}") from error

    header = read_header(message.header) if message else Header(time, "")
    return Frame(f"{index:06}", header, time, read)
