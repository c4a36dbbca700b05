"""Reading and writing video files."""

import struct
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from pdfnet_core.arrays import Pixels
from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.media.limits import check_size
from pdfnet_core.media.source import DEFAULT_RATE, Frame, Recording

_MAX_WRITTEN_SIDE = 4096


def open_video(path: Path) -> Recording:
    capture = _capture(path)
    rate, count = capture.get(cv2.CAP_PROP_FPS), int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
    rate = rate if 0 < rate < 1000 else DEFAULT_RATE
    capture.release()

    def items() -> Iterator[Frame]:
        capture, index = _capture(path), 0
        while (read := capture.read())[0]:
            time, rgb = (
                round(index * SECOND / rate),
                partial(cv2.cvtColor, read[1], cv2.COLOR_BGR2RGB),
            )
            yield Frame(f"{index:06}", Header(time, "camera"), time, rgb)
            index += 1
        # Other containers only estimate their count.
        if path.suffix.lower() == ".avi" and index < count:
            raise PdfnetError(f"{path} ends after {index} of its {count} frames; copy it again")

    return Recording(items, count if count > 0 else None, rate)


def _capture(path: Path) -> cv2.VideoCapture:
    capture = cv2.VideoCapture(str(path.resolve()))
    if not capture.isOpened():
        raise PdfnetError(
            f"{path} is not a video that OpenCV reads; give a whole video, an image, "
            "or a bag (.mcap, .db3, .bag)"
        )
    try:
        check_size(
            int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        )
    except PdfnetError as error:
        raise PdfnetError(f"{path}: {error}") from error
    return capture


class VideoWriter:
    """An MP4 of the first frame's size, to which later frames are scaled."""

    def __init__(self, path: Path, rate: float) -> None:
        self._path, self._rate = path, round(min(max(rate, 1), 60), 2)
        self._writer: cv2.VideoWriter | None = None

    def write(self, rgb: Pixels) -> None:
        if self._writer is None:
            sides = np.array(rgb.shape[1::-1]) * min(1, _MAX_WRITTEN_SIDE / max(rgb.shape))
            # The codec takes even sizes only.
            self._size = tuple(max(16, int(side) + int(side) % 2) for side in sides)
            codec = cv2.VideoWriter_fourcc(*"mp4v")  # type: ignore[attr-defined]
            self._writer = cv2.VideoWriter(str(self._path.resolve()), codec, self._rate, self._size)
            if not self._writer.isOpened():
                raise PdfnetError(f"cannot write {self._path}; check that OpenCV has FFmpeg")
        self._writer.write(cv2.cvtColor(cv2.resize(rgb, self._size), cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        if self._writer:
            self._writer.release()
            self._writer = None
            # OpenCV reports no failed write.
            if not _is_whole_mp4(self._path):
                raise PdfnetError(
                    f"cannot finish {self._path}; free some space, or write to another disk"
                )


def _is_whole_mp4(path: Path) -> bool:
    """Say whether the file's boxes fill it exactly, with the index among them."""
    kinds, position, length = set(), 0, path.stat().st_size
    with path.open("rb") as file:
        while position + 8 <= length:
            file.seek(position)
            size, kind, long_size = struct.unpack(">I4sQ", file.read(16).ljust(16, b"\0"))
            kinds.add(kind)
            position += max(8, {0: length - position, 1: long_size}.get(size, size))
    return position == length and b"moov" in kinds
