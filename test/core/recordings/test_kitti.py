import shutil

import numpy as np
import pytest

from helpers import as_people_save
from pdfnet_core import PdfnetError
from pdfnet_core.recordings.inputs import open_input


@pytest.fixture
def copy(drive, tmp_path):
    return shutil.copytree(drive, tmp_path / "day/drive")


def summary(path):
    items = open_input(path, geometry=True).items()
    return [{k: repr(v) for k, v in vars(item).items() if k != "read"} for item in items]


@as_people_save
def test_text_files_read_as_the_clean_ones(drive, copy, resave):
    for path in copy.rglob("*.txt"):
        path.write_bytes(resave(path.read_text()).encode())
    assert summary(copy) == summary(drive)


def test_the_drive_is_found_from_above_and_the_calibration_beside_it(drive, copy):
    for path in copy.glob("calib*"):
        path.rename(copy.parent / path.name)
    assert summary(copy.parent.parent) == summary(drive)


def test_a_lost_scan_leaves_the_others_their_times(copy):
    stamps = copy / "velodyne_points/timestamps.txt"
    lines = stamps.read_text().splitlines()
    stamps.write_text("\n".join([*lines[:2], "", *lines[3:]]))
    (copy / "velodyne_points/data/0000000002.bin").unlink()
    scans = [i for i in open_input(copy, geometry=True).items() if hasattr(i, "points")]
    assert np.array_equal(np.diff([s.header.stamp_ns for s in scans]) / 1e8, [1, 2, 1, 1])


@pytest.mark.parametrize("lost", [False, True], ids=["an editor's", "a lost scan's"])
def test_a_blank_line_shifts_no_scan_of_a_drive_copied_in_part(copy, lost):
    stamps = copy / "velodyne_points/timestamps.txt"
    lines = stamps.read_text().splitlines()
    stamps.write_text("\n".join([*lines[:2], "", *lines[2 + lost :]]))
    for number in (5, 2) if lost else (5,):
        (copy / f"velodyne_points/data/{number:010}.bin").unlink()
    scans = [i for i in open_input(copy, geometry=True).items() if hasattr(i, "points")]
    assert [s.header.stamp_ns // 10**8 % 10 for s in scans] == [0, 1, *[2] * (not lost), 3, 4]


def test_a_damaged_oxts_file_costs_only_its_own_pose(copy, caplog):
    (copy / "oxts/data/0000000003.txt").write_text("49.0 nan")
    kinds = [type(item).__name__ for item in open_input(copy, geometry=True).items()]
    assert (
        kinds.count("Fix") == kinds.count("RecordedFrame") - 1 and "3.txt holds no" in caplog.text
    )


@pytest.mark.filterwarnings("error")
def test_seeded_damage_to_the_text_files_is_read_or_named(copy):
    rng, refused = np.random.default_rng(0), 0
    words = [b"", b"\n", b":", b"nan", b"-1", b"0", b"1e308", b"9" * 5000, b"\xff", b"\0"]
    for path in rng.choice(sorted(copy.rglob("*.txt")), 200):
        whole = path.read_bytes()
        parts = whole.split(b" ")
        parts[rng.integers(len(parts))] = words[rng.integers(len(words))]
        path.write_bytes(b" ".join(parts))
        try:
            assert open_input(copy, geometry=True).frame_count == 6
        except PdfnetError as error:
            assert path.name in str(error)
            refused += 1
        path.write_bytes(whole)
    assert 20 < refused < 180


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("image_02/timestamps.txt", "yesterday", "'yesterday' is not a time"),
        ("image_02/timestamps.txt", "2020-01-01 00:00:00.0", "no line for 0000000001.png"),
        ("calib_velo_to_cam.txt", "R: 1 2 3", "'R:' with 9 numbers"),
    ],
)
def test_a_damaged_file_is_named(copy, name, text, cause):
    (copy / name).write_text(text)
    with pytest.raises(PdfnetError, match=f"{name}.*{cause}"):
        open_input(copy, geometry=True)


def test_real_stamps_keep_their_nanoseconds(data):
    frames = list(open_input(data / "kitti_raw").items())
    assert len(frames) == 10 and frames[0].header.stamp_ns == 1317042164_327963904
