"""A bag as a source: choosing its topics, and decoding their messages."""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pdfnet_core.arrays import Pixels
from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry import Geometry
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.media.encodings import decode_message
from pdfnet_core.media.sensors import read_camera, read_cloud, read_header, read_transforms
from pdfnet_core.media.source import DEFAULT_RATE, KITTI_TOPIC, Frame, Recording

if TYPE_CHECKING:
    from pdfnet_core.media.bag_reader import BagReader

BAG_SUFFIXES = (".mcap", ".db3", ".bag")

_log = logging.getLogger(__name__)
_IMAGES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
_KITTI_LEFT = (KITTI_TOPIC, "/kitti/image/color/left", "/camera2/left/image_raw")


def camera_info_topic(image_topic: str) -> str:
    """Return where ROS's convention puts a camera's calibration."""
    folder, slash, _ = image_topic.removesuffix("/compressed").rpartition("/")
    return f"{folder}{slash}camera_info"


def open_bag(path: Path, topic: str | None, geometry: bool, cloud: str | None) -> Recording:
    from pdfnet_core.media.bag_reader import BagReader

    bag = BagReader(path)
    image = _choose(bag, _IMAGES, topic, "image", "--topic")
    others = _geometry_topics(bag, image, cloud) if geometry else {}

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
    return Recording(items, count, rate, has_geometry=bool(others))


def _frame(bag: "BagReader", topic: str, index: int, time: int, data: bytes) -> Frame:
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


def _topics_of(bag: "BagReader", types: tuple[str, ...]) -> list[str]:
    return sorted(name for name, kind in bag.types.items() if kind in types and bag.counts[name])


def _choose(
    bag: "BagReader", types: tuple[str, ...], wanted: str | None, what: str, flag: str
) -> str:
    found = _topics_of(bag, types)
    if not found:
        topics = ", ".join(f"{name} ({kind})" for name, kind in sorted(bag.types.items()))
        raise PdfnetError(
            bag.damage
            or f"{bag.path} has no {what} messages, only {topics or 'no topics'}; give another bag"
        )
    absolute = {"/" + name.lstrip("/"): name for name in found}
    for name in ["/" + wanted.lstrip("/")] if wanted else _KITTI_LEFT:
        if name in absolute:
            return absolute[name]
    if len(found) == 1 and not wanted:
        return found[0]
    cause = f"no {what} topic {wanted}" if wanted else f"several {what} topics"
    raise PdfnetError(f"{bag.path} has {cause}; choose one with {flag}: {', '.join(found)}")


def _geometry_topics(bag: "BagReader", image: str, cloud: str | None) -> dict[str, Any]:
    """Return, for each topic that locating needs, a function from its message to items."""
    clouds = ("sensor_msgs/msg/PointCloud2",)
    if not cloud and not _topics_of(bag, clouds):
        return {}
    try:
        chosen = _choose(bag, clouds, cloud, "point cloud", "--cloud")
        infos = _topics_of(bag, ("sensor_msgs/msg/CameraInfo",))
        if (info := camera_info_topic(image)) not in infos:
            raise PdfnetError(f"{bag.path} has no {info}; record it with the images")
    except PdfnetError as error:
        if cloud:
            raise
        _log.warning("no 3D positions: %s", error)
        return {}
    transforms = _topics_of(bag, ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"))
    return {
        chosen: lambda message: [read_cloud(message)],
        info: lambda message: [read_camera(message)],
    } | {name: partial(read_transforms, static=name.endswith("_static")) for name in transforms}
