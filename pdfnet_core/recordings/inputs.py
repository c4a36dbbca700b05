"""Opening any kind of input as a recording."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry.header import DEFAULT_RATE, SECOND, Header
from pdfnet_core.images import IMAGE_SUFFIXES, list_images, read_rgb
from pdfnet_core.recordings.bag.decoding import open_bag, read_with_rosbags
from pdfnet_core.recordings.bag.parts import METADATA, is_part, listed_parts
from pdfnet_core.recordings.bag.topics import Bag, TopicChoices
from pdfnet_core.recordings.kitti import find_drive, open_drive
from pdfnet_core.recordings.recording import RecordedFrame, Recording
from pdfnet_core.recordings.video import open_video


def open_input(
    path: Path,
    topic: str | None = None,
    geometry: bool = False,
    reader: Callable[[Path], Bag] = read_with_rosbags,
    **choices: str | None,
) -> Recording:
    """Open a bag, KITTI raw drive, video, image or folder of images.

    With `geometry`, the source also gives the scans, calibration and transforms that it holds.
    `topic` chooses a bag's images, and `choices`, the fields of `TopicChoices`, its other topics.
    """
    if not path.exists():
        raise PdfnetError(f"{path} not found; give a bag, KITTI raw drive, video or image folder")
    path = path.parent if path.name == METADATA else path
    wanted = TopicChoices(**choices)
    if _is_bag(path):
        return open_bag(path, topic, geometry, wanted, reader)
    if topic or any(wanted):
        raise PdfnetError(f"{path} is not a bag, so it has no topics; leave the topic out")
    if not path.is_dir():
        return _open_images([path]) if path.suffix.lower() in IMAGE_SUFFIXES else open_video(path)
    if images := list_images(path):
        return _open_images(images)
    return open_drive(find_drive(path), geometry)


def _is_bag(path: Path) -> bool:
    if not path.is_dir():
        return is_part(path)
    # Metadata beside pictures is a leftover; on its own, it is a bag that lost its files.
    return any(map(is_part, path.iterdir())) or bool(listed_parts(path) and not list_images(path))


def _open_images(paths: Sequence[Path]) -> Recording:
    stems = Counter(path.stem for path in paths)

    def items() -> Iterator[RecordedFrame]:
        for index, path in enumerate(paths):
            time = round(index * SECOND / DEFAULT_RATE)
            name = path.stem if stems[path.stem] == 1 else path.name
            yield RecordedFrame(name, Header(time, "camera"), time, partial(read_rgb, path))

    return Recording(items, len(paths), is_photographs=True)
