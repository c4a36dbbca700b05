import shutil

import cv2
import numpy as np
import pytest

from helpers import pdfnet, read_labels, read_records, street
from pdfnet_core import Segmenter
from pdfnet_core.images import read_rgb, write_image


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "my photos").mkdir()
    for name, width in (("1.png", 320), ("2.JPG", 201), ("10.png", 64)):
        write_image(tmp_path / "my photos" / name, street(width))
    (tmp_path / "my photos/._1.png").write_text("metadata")
    return tmp_path / "my photos"


def test_a_drive_gives_labels_video_and_placed_detections(drive, tmp_path):
    assert pdfnet("segment", drive, "--out", tmp_path) == 0
    frames, segmenter = sorted(drive.glob("image_02/data/*")), Segmenter()
    assert len(read_labels(tmp_path)) == len(frames)
    assert np.array_equal(read_labels(tmp_path)[3], segmenter(read_rgb(frames[3])).labels)
    video = cv2.VideoCapture(str(tmp_path / "overlay.mp4"))
    assert video.get(cv2.CAP_PROP_FRAME_COUNT) == len(frames)
    records = read_records(tmp_path)
    assert np.array_equal(np.diff([r["stamp_ns"] for r in records]), [100_000_000] * 5)
    assert any("position" in found and found["id"] for found in records[-1]["detections"])


def test_frames_side_by_side_give_the_same_files_as_one_at_a_time(drive, tmp_path):
    for threads in (1, 3):
        assert pdfnet("segment", drive, "--out", f"{threads}", "--threads", threads) == 0
    for name in ("detections.jsonl", "bag/bag.mcap", "overlay.mp4", "landmarks.csv"):
        assert (tmp_path / "1" / name).read_bytes() == (tmp_path / "3" / name).read_bytes()
    assert np.array_equal(read_labels(tmp_path / "1"), read_labels(tmp_path / "3"))


def test_bench_times_each_stage_of_a_recordings_beginning_and_leaves_nothing(
    drive, tmp_path, capsys
):
    assert pdfnet("bench", drive, "--frames", 4, "--no-bag") == 0
    *table, summary = capsys.readouterr().out.splitlines()[1:]
    times = {line[:28].strip(): float(line[28:].split()[0]) for line in table}
    assert {"decoding", "the network", "locating", "mapping", "writing the video"} < times.keys()
    assert "writing the bag" not in times and "each of 4 frames" in summary
    assert 0 < times["the network"] < times["all"] and not any(tmp_path.iterdir())
    assert pdfnet("bench", drive, "--size", "64x64") == 1
    assert "drop --size" in capsys.readouterr().err


def test_the_bag_opens_in_the_formats_own_reader(photos, tmp_path):
    mcap, decoding = pytest.importorskip("mcap.reader"), pytest.importorskip("mcap_ros2.decoder")
    assert pdfnet("segment", photos, "--out", tmp_path, "--classes", "building") == 0
    topics = {}
    with (tmp_path / "bag/bag.mcap").open("rb") as file:
        reader = mcap.make_reader(file, True, [decoding.DecoderFactory()])
        for _, channel, _, decoded in reader.iter_decoded_messages():
            topics.setdefault(channel.topic.removeprefix("/pdfnet/"), []).append(decoded)
    assert set(topics) == {"labels", "confidence", "overlay", "color", "detections", "label_info"}
    assert topics["labels"][0].data == read_labels(tmp_path)[0].tobytes()
    assert topics["label_info"][0].class_map[5].class_name == "pole"
    first = topics["detections"][0].detections[0]
    assert first.bbox.size_x == read_records(tmp_path)[0]["detections"][0]["box"][2]


def test_images_of_any_size_keep_their_names_and_order(photos, tmp_path):
    assert pdfnet("segment", photos, "--out", tmp_path) == 0
    assert [record["frame"] for record in read_records(tmp_path)] == ["1", "2", "10"]
    assert cv2.imread(str(tmp_path / "labels/2.png"), -1).shape == (96, 201)
    assert cv2.imread(str(tmp_path / "overlays/2.png")).shape == (96, 201, 3)


def test_an_ignore_mask_hides_detections_and_no_labels(tmp_path, capsys):
    write_image(tmp_path / "street.png", street(1242, 375))
    write_image(tmp_path / "left.png", np.repeat(np.uint8([[255, 0]]), 207, 1).repeat(125, 0))
    write_image(tmp_path / "square.png", np.zeros((50, 50), np.uint8))
    for out, flags in (("all", []), ("right", ["--ignore", "left.png"])):
        assert pdfnet("segment", "street.png", "--out", out, "--no-bag", *flags) == 0
    every, right = (
        [d["box"] for d in read_records(tmp_path / o)[0]["detections"]] for o in ("all", "right")
    )
    assert right == [box for box in every if box[0] > 621] and 0 < len(right) < len(every)
    assert np.array_equal(read_labels(tmp_path / "all"), read_labels(tmp_path / "right"))
    assert pdfnet("segment", "street.png", "--out", "bad", "--ignore", "square.png") == 1
    assert "square.png is 50x50" in capsys.readouterr().err


def test_earlier_results_are_replaced_only_when_asked(photos, tmp_path, capsys):
    assert pdfnet("segment", photos, "--out", tmp_path) == 0
    assert pdfnet("segment", photos / "1.png", "--out", tmp_path) == 1
    assert "--overwrite" in capsys.readouterr().err and len(read_labels(tmp_path)) == 3
    assert pdfnet("segment", tmp_path / "nothing", "--out", tmp_path, "--overwrite") == 1
    assert pdfnet("segment", tmp_path / "overlay.mp4", "--out", tmp_path, "--overwrite") == 1
    assert len(read_labels(tmp_path)) == 3
    assert pdfnet("segment", photos / "1.png", "--out", tmp_path, "--overwrite") == 0
    assert len(read_labels(tmp_path)) == 1 and photos.exists()


def test_a_video_is_read(photos, tmp_path):
    pdfnet("segment", photos, "--out", tmp_path / "first")
    assert pdfnet("segment", tmp_path / "first/overlay.mp4", "--out", tmp_path / "second") == 0
    assert [labels.shape for labels in read_labels(tmp_path / "second")] == [(96, 320)] * 3


def test_a_bad_frame_is_skipped_and_fails_the_command(photos, tmp_path, caplog):
    (photos / "3.png").write_bytes(b"")
    assert pdfnet("segment", photos, "--out", tmp_path) == 1
    assert "3.png is not a readable image" in caplog.text and len(read_labels(tmp_path)) == 3


def test_saved_frames_are_a_data_set_whose_masks_are_never_replaced(photos, tmp_path):
    pytest.importorskip("PIL")
    from pdfnet_core.datasets import open_dataset

    arguments = ["segment", photos, "--out", tmp_path, "--every", "2", "--save-frames"]
    assert pdfnet(*arguments) == 0
    dataset = open_dataset("folder", tmp_path, "all")
    rgb, labels = dataset.read(0)
    assert len(dataset) == 2 and dataset.classes.names == Segmenter().classes
    assert np.array_equal(rgb, street()) and np.array_equal(labels, read_labels(tmp_path)[0])
    shutil.rmtree(tmp_path / "images")
    assert pdfnet(*arguments, "--overwrite") == 1
    assert (tmp_path / "masks/1.png").exists()
