import os
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest

from helpers import street
from pdfnet_core import PdfnetError
from pdfnet_core.media.inputs import open_input
from pdfnet_core.media.video import VideoWriter


def write_video(name):
    writer = cv2.VideoWriter(name, cv2.VideoWriter_fourcc(*"mp4v"), 10, (208, 64))
    for index in range(40):
        writer.write(np.roll(street(208, 64), 9 * index, 1))
    writer.release()
    return Path(name), bytearray(Path(name).read_bytes())


def stamps_ms(path):
    return [round(frame.header.stamp_ns / 1e6) for frame in open_input(path).items()]


def frames_before_the_error(path):
    frames = []
    with pytest.raises(PdfnetError, match=f"{path} is truncated"):
        for frame in open_input(path).items():
            frames.append(frame)
    return len(frames)


@pytest.mark.parametrize("name", ["v.mp4", "v.mov", "v.mkv", "v.avi"])
def test_a_whole_video_passes_with_bytes_after_its_end(name):
    path, data = write_video(name)
    path.write_bytes(data + b"a dashcam's notes")
    assert stamps_ms(path) == list(range(0, 4000, 100))


@pytest.mark.parametrize(("name", "least"), [("v.mp4", 0), ("v.mkv", 10), ("v.avi", 10)])
def test_a_cut_video_gives_its_frames_and_then_an_error(name, least):
    path, data = write_video(name)
    path.write_bytes(data[: len(data) * 6 // 10])
    assert least <= frames_before_the_error(path) < 40


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv", "v.avi"])
def test_the_frames_after_a_hole_are_read_too(name):
    path, data = write_video(name)
    start, count = len(data) // 8, len(data) // 4
    data[start : start + count] = bytes(count)
    path.write_bytes(data)
    assert 15 <= frames_before_the_error(path) < 40


def test_an_mp4_whose_last_frames_are_zeros():
    path, data = write_video("v.mp4")
    start, end = len(data) // 2, data.rindex(b"moov") - 4
    data[start:end] = bytes(end - start)
    path.write_bytes(data)
    assert 10 < frames_before_the_error(path) < 30


def test_a_varying_rate_gives_the_files_own_times():
    path, data = write_video("v.mp4")
    at = data.rindex(b"stts") - 4
    (tick,) = struct.unpack_from(">I", data, at + 20)
    data[at : at + 24] = struct.pack(">I4s6I", 32, b"stts", 0, 2, 20, tick // 2, 20, tick * 3 // 2)
    for box in (b"moov", b"trak", b"mdia", b"minf", b"stbl"):
        start = data.rindex(box, 0, at) - 4
        struct.pack_into(">I", data, start, struct.unpack_from(">I", data, start)[0] + 8)
    path.write_bytes(data)
    assert stamps_ms(path) == [*range(0, 1000, 50), *range(1000, 4000, 150)]


@pytest.mark.parametrize("name", [os.fsdecode(b"Stra\xdfe"), "50%d #1"], ids=["latin-1", "signs"])
def test_any_name_is_written_and_read(tmp_path, name):
    (tmp_path / name).mkdir()
    writer = VideoWriter(path := tmp_path / name / f"{name}.mp4", 10)
    writer.write(street())
    writer.write(street())
    writer.close()
    assert stamps_ms(path) == [0, 100]
