"""Choosing among a bag's topics."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry import Geometry
from pdfnet_core.media import sensors
from pdfnet_core.media.source import KITTI_TOPIC

Decoders = dict[str, Callable[[Any], Sequence[Geometry]]]
"""For each topic, a function from its message to items."""

CLOUD, IMAGE = "sensor_msgs/msg/PointCloud2", "sensor_msgs/msg/Image"

_log = logging.getLogger(__name__)
_KITTI_LEFT = (KITTI_TOPIC, "/kitti/image/color/left", "/camera2/left/image_raw")


class Topics(Protocol):
    @property
    def path(self) -> Path: ...
    @property
    def types(self) -> Mapping[str, str]: ...
    @property
    def counts(self) -> Mapping[str, int]: ...
    @property
    def damage(self) -> str | None: ...


def camera_info_topic(image_topic: str) -> str:
    """Return where ROS's convention puts a camera's calibration."""
    folder, slash, _ = image_topic.removesuffix("/compressed").rpartition("/")
    return f"{folder}{slash}camera_info"


def image_topic(bag: Topics, wanted: str | None) -> str:
    found = _of_type(bag, IMAGE, "sensor_msgs/msg/CompressedImage")
    pictures = [name for name in found if not _is_depth(name)]
    return _choose(bag, found if wanted or not pictures else pictures, wanted, "image", "--topic")


def scan_topic(bag: Topics, image: str, wanted: str | None) -> str | None:
    """Return the topic of clouds or, failing that, of depth images."""
    clouds, images = _of_type(bag, CLOUD), [name for name in _of_type(bag, IMAGE) if name != image]
    found = clouds + images if wanted else clouds or list(filter(_is_depth, images))
    return (
        _choose(bag, found, wanted, "point cloud or depth", "--cloud") if found or wanted else None
    )


def geometry_decoders(bag: Topics, image: str, scans: str | None) -> Decoders:
    """Return nothing if the bag has neither scans nor poses to go with the images."""
    transforms = _of_type(bag, "tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
    odometries = _of_type(bag, "nav_msgs/msg/Odometry")
    has_poses = odometries or any(not name.endswith("_static") for name in transforms)
    has_info = (info := camera_info_topic(image)) in _of_type(bag, "sensor_msgs/msg/CameraInfo")
    if scans and not has_info:
        raise PdfnetError(f"{bag.path} has no {info}; record it with the images")
    if not (scans or (has_info and has_poses)):
        return {}
    decoders: Decoders = {info: lambda message: [sensors.read_camera(message, image)]}
    for name in transforms:
        decoders[name] = partial(sensors.read_transforms, static=name.endswith("_static"))
    if scans:
        read = sensors.read_cloud if bag.types[scans] == CLOUD else sensors.read_depth
        decoders[scans] = lambda message: [read(message)]
    if odometries:
        decoders[_best(odometries)] = sensors.read_odometry
    if fixes := _of_type(bag, "sensor_msgs/msg/NavSatFix"):
        decoders[_best(fixes)] = sensors.read_fix
    return decoders


def _of_type(bag: Topics, *types: str) -> list[str]:
    return sorted(name for name, kind in bag.types.items() if kind in types and bag.counts[name])


def _is_depth(topic: str) -> bool:
    return "depth" in topic.lower()


def _best(topics: list[str]) -> str:
    """robot_localization calls its estimates filtered; else the shortest name is the usual one."""
    best = min(topics, key=lambda name: ("filtered" not in name, len(name)))
    if len(topics) > 1:
        _log.info("of %s, reading %s", ", ".join(topics), best)
    return best


def _choose(bag: Topics, found: list[str], wanted: str | None, what: str, flag: str) -> str:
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
