import subprocess
import sys

import numpy as np
import pytest

from bag_helpers import FORMS, frame, header, make, write_bag
from helpers import pdfnet, read_labels
from pdfnet_core import PdfnetError
from pdfnet_core.recordings.bag.reader import typestore
from pdfnet_core.recordings.inputs import open_input


def assert_holds(frames, count):
    assert len(frames) == count
    for index, read in enumerate(frames):
        assert read.header == ((index + 10) * 10**8, "eye")
        assert np.array_equal(read.read(), frame(index))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_a_folder_and_bare(tmp_path, form):
    for path in write_bag(tmp_path, form):
        source = open_input(path)
        assert (source.frame_count, round(source.rate)) == (60, 10)
        assert_holds(list(source.items()), 60)


@pytest.mark.parametrize("form", FORMS)
def test_a_truncated_bag_gives_its_frames_and_then_an_error(tmp_path, form):
    path, file = write_bag(tmp_path, form)
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 6 // 10])
    frames = []
    with pytest.raises(PdfnetError, match=r"a bag.* is truncated"):
        for item in open_input(path).items():
            frames.append(item)
    assert 33 <= len(frames) <= 36
    assert_holds(frames, len(frames))


@pytest.mark.parametrize("form", ["mcap", "sqlite3"])
def test_a_folder_without_its_metadata_is_read(tmp_path, form):
    path, _ = write_bag(tmp_path, form)
    (path / "metadata.yaml").unlink()
    assert_holds(list(open_input(path).items()), 60)


@pytest.mark.parametrize(
    ("name", "profile"),
    [
        ("sensor_msgs/Image", "ros2"),
        ("sensor_msgs::msg::Image", "ros2"),
        ("sensor_msgs/Image", ""),
        ("sensor_msgs/Image", "ros1"),
    ],
)
def test_an_mcap_file_that_spells_its_types_otherwise(tmp_path, name, profile):
    ros1, kind = profile == "ros1", "sensor_msgs/msg/Image"
    serialize = typestore(True).serialize_ros1 if ros1 else typestore(False).serialize_cdr
    fields = {"height": 128, "width": 128, "step": 384, "encoding": "rgb8"}
    with (tmp_path / "m.mcap").open("wb") as file:
        writer = pytest.importorskip("mcap.writer").Writer(file)
        writer.start(profile)
        schema = writer.register_schema(name, "ros1msg" if ros1 else "ros2msg", b"")
        channel = writer.register_channel("/camera", "ros1" if ros1 else "cdr", schema)
        writer.add_message(writer.register_channel("/text", "json", schema), 0, b"{}", 0)
        for index in range(2):
            stamped = header("eye", index + 10, ros1)
            image = make(kind, ros1, header=stamped, data=frame(index).ravel(), **fields)
            writer.add_message(channel, index, bytes(serialize(image, kind)), index)
        writer.finish()
    assert_holds(list(open_input(tmp_path / "m.mcap").items()), 2)


def test_the_command_keeps_a_truncated_bags_results_and_fails(kitti_bag, tmp_path, capsys):
    content = kitti_bag.read_bytes()
    (tmp_path / "cut.mcap").write_bytes(content[: len(content) // 2])
    assert pdfnet("segment", tmp_path / "cut.mcap", "--out", tmp_path) == 1
    assert "truncated" in capsys.readouterr().err and len(read_labels(tmp_path)) in (4, 5)
    assert open_input(tmp_path / "bag", "/pdfnet/overlay").frame_count == len(read_labels(tmp_path))


@pytest.mark.parametrize("name", ["x.mcap", "x.db3", "x.bag"])
@pytest.mark.parametrize("content", [b"", b"not a bag" * 99], ids=["empty", "text"])
def test_a_file_that_is_no_bag_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(PdfnetError, match=f"{name} is truncated or damaged"):
        open_input(tmp_path / name)


def test_among_several_topics_it_takes_kittis_or_asks(tmp_path):
    path, _ = write_bag(tmp_path / "plain", "mcap", ["/left", "/right"], 2)
    with pytest.raises(PdfnetError, match=r"several image topics.*--topic: /left, /right"):
        open_input(path)
    with pytest.raises(PdfnetError, match="no image topic /middle"):
        open_input(path, "/middle")
    assert open_input(path, "right").frame_count == 2
    path, _ = write_bag(tmp_path / "kitti", "mcap", ["/a", "/kitti/camera_color_left/image_raw"], 3)
    assert open_input(path).frame_count == 3


def test_memory_does_not_grow_with_the_bag(tmp_path):
    script = (
        "import sys; from pdfnet_core.cli import main; assert not main(sys.argv[1:]);"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    peaks = []
    # The shorter bag must be long enough to fill the writers' queues.
    for count in (100, 500):
        path, _ = write_bag(tmp_path / str(count), "mcap", count=count, side=256)
        arguments = ["segment", path, "--out", path.parent, "--max-pixels", "1024"]
        peaks.append(
            int(subprocess.check_output([sys.executable, "-c", script, *arguments]).split()[-1])
        )
    assert peaks[1] < 1.1 * peaks[0]


def test_bags_of_other_tools(data):
    bags = data / "bags"
    for name in ("ros1_compressed.bag", "sqlite3_no_definitions"):
        source = open_input(bags / name)
        assert len([item.read() for item in source.items()]) == source.frame_count > 0
    with pytest.raises(PdfnetError, match=r"no image messages, only .*std_msgs/msg/String"):
        open_input(bags / "no_images")
    with pytest.raises(PdfnetError, match="several image topics") as refusal:
        open_input(bags / "many_topics_no_metadata.mcap")
    for topic in str(refusal.value).partition("--topic: ")[2].split(", "):
        assert next(open_input(bags / "many_topics_no_metadata.mcap", topic).items()).read().any()
