"""Bags that are split, compressed, renamed or incomplete."""

import shutil
import sqlite3
from contextlib import closing

import pytest
import yaml

from bag_helpers import write_bag
from helpers import street
from pdfnet_core import PdfnetError
from pdfnet_core.images import write_image
from pdfnet_core.recordings.bag.salvage import zstd
from pdfnet_core.recordings.inputs import open_input

NAMES = {
    "run_{}.db3": "sqlite3",
    "run_{}.db3.zstd": "sqlite3",
    "run_{}.mcap.zstd": "mcap",
    "{0}_run_2026_01_02-10_00_0{0}.mcap": "mcap",
    "run_2026-01-02-10-00-0{0}_{0}.bag": "ros1",
}


def write_parts(folder, name, listed=False):
    """Three parts of two frames."""
    (folder / "run").mkdir()
    parts = [folder / "run" / name.format(number) for number in range(3)]
    for number, part in enumerate(parts):
        _, file = write_bag(folder / str(number), NAMES[name], count=2, side=8, first=2 * number)
        pack = zstd.compress if part.suffix == ".zstd" else bytes
        part.write_bytes(pack(file.read_bytes()))
    if listed:
        metadata = {"rosbag2_bagfile_information": {"relative_file_paths": [p.name for p in parts]}}
        (folder / "run/metadata.yaml").write_text(yaml.dump(metadata))
    return parts


def read(path):
    """Return the frames' numbers, and the error after them."""
    numbers = []
    try:
        for frame in open_input(path).items():
            assert frame.read().shape == (8, 8, 3)
            numbers.append(frame.header.stamp_ns // 10**8 - 10)
    except PdfnetError as error:
        return numbers, str(error)
    return numbers, ""


@pytest.mark.parametrize("listed", [False, True], ids=["bare", "metadata"])
@pytest.mark.parametrize("name", NAMES)
def test_parts_read_as_one_bag_and_a_missing_one_is_named(tmp_path, name, listed):
    parts = write_parts(tmp_path, name, listed)
    assert read(tmp_path / "run") == ([0, 1, 2, 3, 4, 5], "")
    assert read(parts[1]) == ([2, 3], "")
    parts[1].unlink()
    numbers, error = read(tmp_path / "run")
    assert numbers == [0, 1, 4, 5]
    assert f"lacks {parts[1].name.removesuffix('.zstd') if listed else 'part 1'}," in error


def test_missing_ends_are_noticed_where_they_can_be(tmp_path, caplog):
    first, middle, last = write_parts(tmp_path, "run_{}.db3", listed=True)
    first.unlink(), last.unlink()
    assert "lacks run_0.db3, run_2.db3" in read(tmp_path / "run")[1]
    metadata = (tmp_path / "run/metadata.yaml").rename(tmp_path / "metadata.yaml")
    assert read(middle.parent) == ([2, 3], "") and "begins at part 1" in caplog.text
    assert "lacks run_0.db3, run_1.db3" in read(metadata)[1]


@pytest.mark.parametrize("name", NAMES)
def test_parts_that_the_metadata_does_not_list_are_read(tmp_path, name, caplog):
    first, *_ = write_parts(tmp_path, name)
    metadata = {"rosbag2_bagfile_information": {"relative_file_paths": [first.name]}}
    (tmp_path / "run/metadata.yaml").write_text(yaml.dump(metadata))
    shutil.copy(first, first.with_name(first.name.replace("run", "other")))
    assert read(tmp_path / "run") == ([0, 1, 2, 3, 4, 5], "") and "another recording" in caplog.text


def test_an_unlisted_recording_of_the_same_name_stays_out(tmp_path):
    first, *_ = write_parts(tmp_path, "run_2026-01-02-10-00-0{0}_{0}.bag", listed=True)
    for number in range(4):
        shutil.copy(first, first.with_name(f"run_2026-01-03-10-00-00_{number}.bag"))
    assert read(tmp_path / "run") == ([0, 1, 2, 3, 4, 5], "")


def test_a_cut_compressed_part_spoils_no_other(tmp_path):
    parts = write_parts(tmp_path, "run_{}.mcap.zstd")
    parts[1].write_bytes(parts[1].read_bytes()[:-40])
    numbers, error = read(tmp_path / "run")
    assert {0, 1, 4, 5} <= set(numbers) and "run_1.mcap.zstd is truncated" in error


def test_what_a_killed_recorder_leaves(tmp_path):
    parts = write_parts(tmp_path, "run_2026-01-02-10-00-0{0}_{0}.bag")
    parts[2].rename(f"{parts[2]}.active")
    parts[1].with_suffix(".bag.zstd").write_bytes(b"half compressed")
    assert read(tmp_path / "run") == ([0, 1, 2, 3, 4, 5], "")


def test_messages_that_are_still_in_sqlites_log(tmp_path):
    _, file = write_bag(tmp_path, "sqlite3", count=1, side=8)
    with closing(sqlite3.connect(file, isolation_level=None)) as recorder:
        recorder.execute("PRAGMA journal_mode=WAL")
        recorder.execute("INSERT INTO messages SELECT 9, topic_id, timestamp, data FROM messages")
        assert read(file) == ([0, 0], "")


def test_two_recordings_are_not_mixed(tmp_path):
    parts = write_parts(tmp_path, "run_{}.db3")
    shutil.copy(parts[0], parts[0].with_name("other_0.db3"))
    assert "several bags" in read(tmp_path / "run")[1]


@pytest.mark.parametrize("form", ["sqlite3-messages", "mcap-messages"])
def test_compressed_messages_need_no_metadata(tmp_path, form):
    assert read(write_bag(tmp_path, form, count=2, side=8)[1]) == ([0, 1], "")


@pytest.mark.parametrize("name", ["run #2", "what?", "50%41"])
def test_signs_in_a_path(tmp_path, name):
    path, _ = write_bag(tmp_path, "sqlite3", count=2, side=8)
    assert read(path.rename(tmp_path / name)) == ([0, 1], "")


@pytest.mark.parametrize(
    "text", ["camera: left", "{[", "rosbag2_bagfile_information: {relative_file_paths: [x.db3]}"]
)
def test_stray_metadata_is_ignored(tmp_path, text):
    path, _ = write_bag(tmp_path, "mcap", count=2, side=8)
    write_image(tmp_path / "photos/1.png", street())
    for folder, count in ((path, 2), (tmp_path / "photos", 1)):
        (folder / "metadata.yaml").write_text(text)
        assert len(list(open_input(folder).items())) == count
