"""Reading and writing video files."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from pdfnet_core.arrays import Pixels
from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry.header import DEFAULT_RATE, SECOND, Header
from pdfnet_core.limits import check_size
from pdfnet_core.recordings.containers import is_broken, mp4_video_track
from pdfnet_core.recordings.plain_path import plain_path
from pdfnet_core.recordings.recording import RecordedFrame, Recording

_MAX_WRITTEN_SIDE = 4096
_MAX_BAD_FRAMES = 1000
# A trim can cut between frames that are stored out of order, and so drop the last few.
_REORDERING_SECONDS = 0.5


def open_video(path: Path) -> Recording:
    capture = _capture(path)
    rate, count = capture.get(cv2.CAP_PROP_FPS), int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
    rate = rate if 0 < rate < 1000 else DEFAULT_RATE
    period = round(SECOND / rate)
    capture.release()

    def items() -> Iterator[RecordedFrame]:
        index = time = 0
        damaged = False
        for bgr, stated, follows_failure in _decode(path):
            # OpenCV also fails on a long run of sound or data, which leaves no gap in the frames.
            is_next = 0 < stated - time < 1.5 * period if index else stated == 0
            damaged = damaged or (follows_failure and not is_next)
            # Bare streams state no times, and some files none for their last frames.
            time = stated if stated >= time and (stated or not index) else time + period
            rgb = partial(cv2.cvtColor, bgr, cv2.COLOR_BGR2RGB)
            yield RecordedFrame(f"{index:06}", Header(time, "camera"), time, rgb)
            index += 1
        is_short = index < count and _ends_early(path, index, time / SECOND, count / rate)
        if damaged or is_short or is_broken(path):
            raise PdfnetError(
                f"{path} is truncated or damaged, and gave only {index} frames; "
                "copy or record it again"
            )

    return Recording(items, count if count > 0 else None, rate)


def _decode(path: Path) -> Iterator[tuple[Pixels, int, bool]]:
    """Yield each BGR frame, its time in nanoseconds, and whether the read before it failed."""
    capture, failures = _capture(path), 0
    # A bad frame and the file's end look alike, until a good frame follows.
    while failures < _MAX_BAD_FRAMES:
        decoded, bgr = capture.read()
        if decoded:
            yield bgr, round(capture.get(cv2.CAP_PROP_POS_MSEC) * 1e6), failures > 0
        failures = 0 if decoded else failures + 1


def _ends_early(path: Path, frames: int, last_at: float, counted_seconds: float) -> bool:
    """Say whether the last frame, at `last_at` seconds, comes before the video's stated end.

    The frame count alone cannot tell, since a trimmed MP4 hides frames and an AVI counts empty
    ones.
    """
    if path.suffix.lower() == ".avi":
        return last_at + 1.5 * last_at / max(frames - 1, 1) < counted_seconds
    if track := mp4_video_track(path):
        return last_at + track.longest_frame_seconds < track.seconds - _REORDERING_SECONDS
    return False


def _capture(path: Path) -> cv2.VideoCapture:
    with plain_path(path) as plain:
        capture = cv2.VideoCapture(str(plain))
    if not capture.isOpened():
        if is_broken(path):
            raise PdfnetError(f"{path} is truncated, and lacks its index; copy or record it again")
        raise PdfnetError(
            f"{path} is not a video that OpenCV reads; give a whole video, an image, "
            "or a bag (.mcap, .db3, .bag)"
        )
    width, height = capture.get(cv2.CAP_PROP_FRAME_WIDTH), capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
    try:
        check_size(int(width), int(height))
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
            with plain_path(self._path) as plain:
                self._writer = cv2.VideoWriter(str(plain), codec, self._rate, self._size)
            if not self._writer.isOpened():
                raise PdfnetError(f"cannot write {self._path}; check that OpenCV has FFmpeg")
        if rgb.shape[1::-1] != self._size:
            rgb = cv2.resize(rgb, self._size)
        self._writer.write(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        if self._writer:
            self._writer.release()
            self._writer = None
            # OpenCV reports no failed write.
            if not mp4_video_track(self._path) or is_broken(self._path):
                raise PdfnetError(
                    f"cannot finish {self._path}; free some space, or write to another disk"
                )
