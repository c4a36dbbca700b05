"""Which CameraInfo topic belongs to an image topic."""

import re
from collections.abc import Collection, Mapping

from pdfnet_core.geometry.transforms import strip_slash

_TRANSPORT = re.compile(r"/(compressed|compressedDepth)$")
_FILLERS = {"camera", "cam", "info", "camerainfo", "calibration", "calib", "intrinsics"}
_EYES = {"left", "right"}


def camera_info_topic(image_topic: str) -> str:
    """Return where ROS's convention puts a camera's calibration."""
    folder, slash, _ = _TRANSPORT.sub("", image_topic).rpartition("/")
    return f"{folder}{slash}camera_info"


def info_by_name(image_topic: str, topics: Collection[str]) -> str | None:
    """Return the topic below the image's, as AirSim has it, or else the conventional one."""
    names = f"{_TRANSPORT.sub('', image_topic)}/camera_info", camera_info_topic(image_topic)
    found = (own for name in names for own in topics if strip_slash(own) == strip_slash(name))
    return next(found, None)


def info_by_frame(image_topic: str, frame: str, frames: Mapping[str, str]) -> str | None:
    """Return the one CameraInfo topic whose frame and name fit the image's, or else None."""
    words = _words(image_topic)

    def fits(topic: str) -> bool:
        extra = _words(topic) - words
        if not (frame and frames[topic]):
            return not extra
        # A stereo pair may share one frame.
        is_other_eye = extra & _EYES and words & _EYES
        return strip_slash(frames[topic]) == strip_slash(frame) and not is_other_eye

    similarity = {own: len(_words(own) & words) - len(_words(own) - words) for own in frames}
    best, *others = sorted(filter(fits, frames), key=lambda own: -similarity[own]) or [""]
    return best if best and all(similarity[own] < similarity[best] for own in others) else None


def _words(topic: str) -> set[str]:
    return set(re.findall(r"[a-z]+|\d+", topic.lower())) - _FILLERS
