"""Choosing among a bag's topics."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Generator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry.transforms import strip_slash
from pdfnet_core.messages import topic_types
from pdfnet_core.messages.calibration_topics import camera_info_topic, info_by_frame, info_by_name
from pdfnet_core.messages.sensors import read_depth
from pdfnet_core.recordings.recording import KITTI_TOPIC

_log = logging.getLogger(__name__)
_KITTI_LEFT = (KITTI_TOPIC, "/kitti/image/color/left", "/camera2/left/image_raw")
_PICTURES = (topic_types.IMAGE, topic_types.COMPRESSED)


class Bag(Protocol):
    """A bag reader, backed by rosbags or by rosbag2_py."""

    path: Path
    types: dict[str, str]
    counts: Counter[str]
    damage: str | None
    duration_ns: int

    def records(self, topics: Collection[str]) -> Generator[tuple[str, int, bytes], None, None]: ...

    def deserialize(self, topic: str, data: bytes) -> Any:
        """Return the message, or for Livox's the Scan that it holds."""


class TopicChoices(NamedTuple):
    """The user's choices. Whatever is None is chosen for them."""

    cloud: str | None = None
    camera_info: str | None = None
    odometry: str | None = None
    pose_frame: str | None = None


class GeometryTopics(NamedTuple):
    info: str
    transforms: list[str]
    scans: str | None
    poses: str | None
    fixes: str | None


def image_topic(bag: Bag, wanted: str | None) -> str:
    found = _of_type(bag, *_PICTURES)
    pictures = [name for name in found if not topic_types.is_depth(name, bag.types[name])]
    return _choose(bag, found if wanted or not pictures else pictures, wanted, "image", "--topic")


def geometry_topics(bag: Bag, image: str, wanted: TopicChoices) -> GeometryTopics | None:
    """Return None if the bag has no calibration, or neither scans nor poses to go with it."""
    _refuse_unreadable(bag, [strip_slash(name) for name in (wanted.cloud, wanted.odometry) if name])
    scans = _or_warn(lambda: _scan_topic(bag, image, wanted.cloud), wanted.cloud, "no 3D positions")
    poses, transforms = _pose_topic(bag, wanted.odometry), _of_type(bag, *topic_types.TF)
    moving = next((name for name in transforms if not name.endswith("_static")), None)
    fixes = min(_of_type(bag, topic_types.FIX), key=_preference, default=None)
    if not (scans or poses or moving):
        _log_unused(bag, image, {})
        return None
    _log_unused(bag, image, {"ranges": scans, "poses": poses or moving, "fixes": fixes})
    info = _or_warn(
        lambda: _info_topic(bag, image, wanted.camera_info),
        any(wanted),
        f"no 3D positions and no map from {scans or poses or moving}",
    )
    return GeometryTopics(info, transforms, scans, poses, fixes) if info else None


def first_messages(bag: Bag, topics: Collection[str]) -> dict[str, Any]:
    """Return each topic's first message. Damage is ignored here, and reported by the full read."""
    messages: dict[str, Any] = {}
    with suppress(PdfnetError), closing(bag.records(topics)) as records:
        for topic, _, data in records:
            if topic not in messages:
                with suppress(PdfnetError):
                    messages[topic] = bag.deserialize(topic, data)
            if len(messages) == len(topics):
                break
    return messages


def _refuse_unreadable(bag: Bag, topics: list[str]) -> None:
    for name, kind in bag.types.items():
        if strip_slash(name) in topics and (reason := topic_types.why_unreadable(kind)):
            raise PdfnetError(f"{bag.path}, {name} ({kind}): {reason}")


def _or_warn(choose: Callable[[], str | None], is_asked_for: object, loss: str) -> str | None:
    try:
        return choose()
    except PdfnetError as error:
        if is_asked_for:
            raise
        _log.warning("%s: %s", loss, error)
        return None


def _scan_topic(bag: Bag, image: str, wanted: str | None) -> str | None:
    """Return the topic of clouds or, failing that, of depth images."""
    clouds = _of_type(bag, *filter(topic_types.is_cloud, bag.types.values()))
    images = [name for name in _of_type(bag, *_PICTURES) if name != image]
    if wanted:
        found = clouds + images
    else:
        found = _of_type(bag, topic_types.CLOUD) or clouds or _depth_topics(bag, image, images)
    return (
        _choose(bag, found, wanted, "point cloud or depth", "--cloud") if found or wanted else None
    )


def _depth_topics(bag: Bag, image: str, images: list[str]) -> list[str]:
    """Return the depth topics. Of several, keep one transport of each in the camera's frame."""
    found = [name for name in images if topic_types.is_depth(name, bag.types[name])]
    if len(found) < 2:
        return found
    first, frames = first_messages(bag, [image, *found]), {}
    for name in found:
        with suppress(PdfnetError, KeyError):
            frames[name] = strip_slash(read_depth(first[name]).header.frame_id)
    camera = strip_slash(first[image].header.frame_id) if image in first else None
    found = [name for name in frames if frames[name] == camera] or list(frames) or found
    streams: dict[str, str] = {}
    for name in found:
        streams.setdefault(name.partition("/compressed")[0], name)
    return list(streams.values())


def _pose_topic(bag: Bag, wanted: str | None) -> str | None:
    found = _of_type(bag, *topic_types.POSES)
    if wanted:
        return _choose(bag, found, wanted, "pose", "--odometry")
    if odometries := _of_type(bag, topic_types.ODOMETRY):
        return min(odometries, key=_preference)
    # A localiser such as AMCL sends a pose only now and then.
    likely = (name for name in found if topic_types.is_vehicle_pose(name, bag.types[name]))
    return min(likely, key=lambda name: (-bag.counts[name], _preference(name)), default=None)


def _info_topic(bag: Bag, image: str, wanted: str | None) -> str:
    found = _of_type(bag, topic_types.CAMERA_INFO)
    if wanted:
        return _choose(bag, found, wanted, "CameraInfo", "--camera-info")
    if not found:
        raise PdfnetError(
            f"{bag.path} has no {camera_info_topic(image)}; record it with the images"
        )
    if named := info_by_name(image, found):
        return named
    frames = {name: m.header.frame_id for name, m in first_messages(bag, [image, *found]).items()}
    if chosen := info_by_frame(image, frames.pop(image, ""), frames):
        _log.info("the calibration of %s is taken from %s", image, chosen)
        return chosen
    raise PdfnetError(
        f"{bag.path} has no {camera_info_topic(image)}, and no other CameraInfo is clearly that "
        f"camera's; choose one with --camera-info: {', '.join(found)}"
    )


def _log_unused(bag: Bag, image: str, used: Mapping[str, str | None]) -> None:
    """Log the geometry topics that are not used. `used` maps each kind of content to its topic."""
    groups: dict[tuple[int, str], list[str]] = defaultdict(list)
    for name, kind in sorted(bag.types.items()):
        held = topic_types.content(name, kind)
        if held and name not in (image, *used.values()):
            level = logging.INFO if used.get(held) else logging.WARNING
            if reason := _why_unused(bag, name, held, used.get(held)):
                groups[level, reason].append(f"{name} ({kind})")
    for (level, reason), names in groups.items():
        _log.log(level, "not using %s: %s", ", ".join(names), reason)


def _why_unused(bag: Bag, name: str, held: str, instead: str | None) -> str | None:
    if not bag.counts[name]:
        return "it has no messages"
    if reason := topic_types.why_unreadable(bag.types[name]):
        return reason
    if held == "poses" and not topic_types.is_vehicle_pose(name, bag.types[name]):
        return "by its name it is not the vehicle's pose; if it is, give it with --odometry"
    if instead:
        flag = {"ranges": "; see --cloud", "poses": "; see --odometry"}.get(held, "")
        return f"the {held} come from {instead}{flag}"
    # Ranges that could not be chosen among have been listed already.
    return "fixes need a map, and so poses or a lidar" if held == "fixes" else None


def _of_type(bag: Bag, *kinds: str) -> list[str]:
    return sorted(name for name, kind in bag.types.items() if kind in kinds and bag.counts[name])


def _preference(topic: str) -> tuple[bool, int]:
    """Return a sort key: robot_localization's `filtered` topics first, then the shortest name."""
    return "filtered" not in topic, len(topic)


def _choose(bag: Bag, found: list[str], wanted: str | None, what: str, flag: str) -> str:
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
