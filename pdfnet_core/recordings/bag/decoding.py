"""A bag as a recording: its messages, decoded."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pdfnet_core.arrays import Pixels
from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry import Geometry
from pdfnet_core.geometry.header import DEFAULT_RATE, SECOND, Header
from pdfnet_core.messages import sensors
from pdfnet_core.messages.encodings import decode_message
from pdfnet_core.messages.pose_reader import PoseReader
from pdfnet_core.messages.topic_types import is_cloud, is_livox
from pdfnet_core.recordings.bag.topics import (
    Bag,
    GeometryTopics,
    TopicChoices,
    first_messages,
    geometry_topics,
    image_topic,
)
from pdfnet_core.recordings.recording import RecordedFrame, Recording

_log = logging.getLogger(__name__)
_Decoders = dict[str, Callable[[Any], Sequence[Geometry]]]


def read_with_rosbags(path: Path) -> Bag:
    from pdfnet_core.recordings.bag.reader import BagReader

    return BagReader(path)


def open_bag(
    path: Path,
    topic: str | None,
    geometry: bool,
    wanted: TopicChoices,
    reader: Callable[[Path], Bag] = read_with_rosbags,
) -> Recording:
    bag = reader(path)
    image = image_topic(bag, topic)
    topics = geometry_topics(bag, image, wanted) if geometry else None
    poses = PoseReader((topics and topics.poses) or "", "give --pose-frame", wanted.pose_frame)
    decoders = _decoders(bag, image, topics, poses) if topics else {}
    count = bag.counts[image]

    def items() -> Iterator[RecordedFrame | Geometry]:
        index, failed = 0, set()
        # A calibration that is sent only now and then holds for the frames before it too.
        if topics and 2 * bag.counts[topics.info] < count:
            for name, message in first_messages(bag, [topics.info]).items():
                with suppress(PdfnetError):
                    yield from decoders[name](message)
        for name, time, data in bag.records({image, *decoders}):
            if name == image:
                frame = _frame(bag, image, index, time, data)
                index, poses.camera = index + 1, frame.header.frame_id or poses.camera or ""
                yield frame
                continue
            try:
                yield from decoders[name](bag.deserialize(name, data))
            except PdfnetError as error:
                if name not in failed:
                    failed.add(name)
                    _log.warning("%s, %s: %s", path, name, error)

    rate = (count - 1) * SECOND / bag.duration_ns if count > 1 and bag.duration_ns else DEFAULT_RATE
    if not (topics and topics.scans):
        return Recording(items, count, rate, bool(topics), None)
    is_lidar = is_cloud(bag.types[topics.scans])
    return Recording(items, count, rate, True, "cloud" if is_lidar else "depth")


def _decoders(bag: Bag, image: str, topics: GeometryTopics, poses: PoseReader) -> _Decoders:
    """Return, for each topic, a function from its message to items."""
    decoders: _Decoders = {topics.info: lambda message: [sensors.read_camera(message, image)]}
    for name in topics.transforms:
        decoders[name] = partial(poses.read_transforms, static=name.endswith("_static"))
    if topics.scans and is_livox(bag.types[topics.scans]):
        decoders[topics.scans] = lambda scan: [scan]
    elif topics.scans:
        read = sensors.read_cloud if is_cloud(bag.types[topics.scans]) else sensors.read_depth
        decoders[topics.scans] = lambda message: [read(message)]
    if topics.poses:
        decoders[topics.poses] = poses.read
    if topics.fixes:
        decoders[topics.fixes] = sensors.read_fix
    return decoders


def _frame(bag: Bag, topic: str, index: int, time: int, data: bytes) -> RecordedFrame:
    try:
        message = bag.deserialize(topic, data)
    except PdfnetError:
        message = None

    def read() -> Pixels:
        try:
            return decode_message(message or bag.deserialize(topic, data))
        except PdfnetError as error:
            raise PdfnetError(f"{bag.path}, {topic}, frame {index}: {error}") from error

    header = sensors.read_header(message.header) if message else Header(time, "")
    return RecordedFrame(f"{index:06}", header, time, read)
