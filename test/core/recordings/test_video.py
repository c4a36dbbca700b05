import os
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest

from helpers import street
from pdfnet_core import PdfnetError
from pdfnet_core.recordings.inputs import open_input
from pdfnet_core.recordings.video import VideoWriter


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


def box(kind, *parts):
    content = b"".join(parts)
    return struct.pack(">I", 8 + len(content)) + kind + content


def table(kind, *numbers):
    return box(kind, struct.pack(f">{1 + len(numbers)}I", 0, *numbers))


def data_track(seconds):
    """One byte a millisecond, read from the file's start."""
    count = 1000 * seconds
    samples = [
        box(b"stsd", struct.pack(">II", 0, 1), box(b"camm", struct.pack(">6xH", 1))),
        table(b"stts", 1, count, 1),
        table(b"stsc", 1, 1, 1, 1),
        table(b"stsz", 1, count),
        table(b"stco", count, *[0] * count),
    ]
    media = [
        table(b"mdhd", 0, 0, 1000, count, 0),
        box(b"hdlr", bytes(8), b"meta", bytes(13)),
        box(b"minf", table(b"nmhd"), box(b"stbl", *samples)),
    ]
    return box(b"trak", table(b"tkhd", 0, 0, 2, 0, count, *[0] * 15), box(b"mdia", *media))


def trimmed(data, data_seconds):
    """Show the frames from 1 s to 3 s, and put a data track before the video's."""
    edit, movie, video = (data.rindex(kind) - 4 for kind in (b"elst", b"moov", b"trak"))
    (tick,) = struct.unpack_from(">I", data, data.rindex(b"stts") + 16)
    struct.pack_into(">II", data, edit + 16, 2000, 10 * tick)
    struct.pack_into(">II", data, data.rindex(b"mvhd") + 16, 1000, 1000 * data_seconds)
    tracks = data[movie + 8 : video], data_track(data_seconds), data[video:]
    return data[:movie] + box(b"moov", *tracks)


@pytest.mark.parametrize("data_seconds", [4, 20])
def test_a_trimmed_video_with_a_longer_data_track_is_whole(data_seconds):
    path, data = write_video("v.mp4")
    path.write_bytes(trimmed(data, data_seconds))
    assert stamps_ms(path) == list(range(0, 2000, 100))


def test_a_trimmed_video_that_lost_its_last_frames_is_not():
    path, data = write_video("v.mp4")
    start, end = len(data) * 4 // 10, data.rindex(b"moov") - 4
    data[start:end] = bytes(end - start)
    path.write_bytes(trimmed(data, 4))
    assert 0 < frames_before_the_error(path) < 15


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
