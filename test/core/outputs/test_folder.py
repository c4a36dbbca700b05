"""Nothing of the user's is lost, and a stopped run leaves results that open."""

import json
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import cv2
import pytest

from helpers import pdfnet, read_labels, read_records, street
from pdfnet_core.images import write_image
from pdfnet_core.recordings.inputs import open_input
from pdfnet_core.signals import Terminated, uninterrupted, unwinding_on_sigterm

COMMAND = [sys.executable, "-c", "import sys, pdfnet_core.cli as c; sys.exit(c.main())", "segment"]


def photos(folder, count):
    write_image(folder / "0.png", street(128, 48))
    for index in range(1, count):
        (folder / f"{index}.png").symlink_to("0.png")
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_overwrite_removes_our_files_and_leaves_the_users_among_them(tmp_path):
    images, out = photos(tmp_path / "images", 3), tmp_path / "out"
    assert pdfnet("segment", images, "--out", out) == 0
    for name in ("labels/0.txt", "labels/mine.png", "notes.txt"):
        (out / name).write_text("mine")
    assert pdfnet("segment", images / "1.png", "--out", out, "--overwrite", "--no-bag") == 0
    left = {str(path.relative_to(out)) for path in contents(out)}
    ours = {"labels/1.png", "overlays/1.png", "detections.jsonl", "overlay.mp4"}
    assert left == ours | {"labels/0.txt", "labels/mine.png", "notes.txt"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("labels/0.png", "a true mask"),
        ("overlays/0.png", "a painting"),
        ("overlay.mp4", "a film"),
        ("detections.jsonl", '{"image": 1}\n'),
        ("detections.jsonl", "no line end"),
        ("bag/bag.mcap", "a recording"),
        ("bag", "a file"),
    ],
)
def test_a_users_file_in_the_way_is_kept_and_named(tmp_path, capsys, name, text):
    (own := tmp_path / "out" / name).parent.mkdir(parents=True)
    own.write_text(text)
    for _ in range(2):
        assert pdfnet("segment", photos(tmp_path / "images", 1), "--out=out", "--overwrite") == 1
        assert f"{name} is not known as a result" in capsys.readouterr().err
        assert own.read_text() == text


def test_a_users_bag_beside_our_results_is_kept(tmp_path):
    pytest.importorskip("rosbags")
    arguments = ["segment", photos(tmp_path / "images", 1), "--out", "out", "--overwrite"]
    assert pdfnet(*arguments) == 0
    about = tmp_path / "out/bag/metadata.yaml"
    about.write_text(about.read_text().replace("/pdfnet/overlay", "/camera/image_raw"))
    before = contents(tmp_path)
    assert pdfnet(*arguments) == 1 and contents(tmp_path) == before
    assert pdfnet(*arguments, "--no-bag") == 0
    assert contents(about.parent).items() <= before.items() and len(contents(about.parent)) == 2
    about.unlink()
    assert pdfnet(*arguments) == 1 and about.with_name("bag.mcap").exists()


def test_a_run_whose_record_was_cut_short_can_be_repeated(tmp_path):
    arguments = ["segment", photos(tmp_path / "images", 3), "--out", tmp_path, "--overwrite"]
    assert pdfnet(*arguments) == 0
    lines = tmp_path / "detections.jsonl"
    lines.write_text(lines.read_text()[:100])
    assert pdfnet(*arguments) == 0 and len(read_records(tmp_path)) == 3


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_results_that_open(tmp_path, stop):
    images, out = photos(tmp_path / "images", 2000), tmp_path / "out"
    with subprocess.Popen([*COMMAND, images, "--out", out], stderr=subprocess.PIPE) as process:
        while len(list(out.glob("labels/*"))) < 5 and process.poll() is None:
            time.sleep(0.01)
        while process.poll() is None and (out / "detections.jsonl").exists():
            process.send_signal(stop)
            time.sleep(0.002)
        assert b"Traceback" not in process.stderr.read()
    labels = [cv2.imread(str(path), -1) for path in out.glob("labels/[!.]*")]
    assert 4 <= len(labels) <= len(read_records(out)) < 2000
    assert all(own.shape == (48, 128) for own in labels)
    if stop == signal.SIGTERM:
        assert len(list(open_input(out / "overlay.mp4").items())) == len(labels)
        assert len(read_records(out)) == len(labels)
        if (out / "bag").exists():
            assert len(list(open_input(out / "bag", "/pdfnet/labels").items())) == len(labels)
    assert pdfnet("segment", images / "0.png", "--out", out, "--overwrite") == 0
    assert len(read_labels(out)) == 1


def test_a_signal_waits_for_the_end_of_a_block():
    steps = []
    with pytest.raises(Terminated), unwinding_on_sigterm():
        with uninterrupted():
            signal.raise_signal(signal.SIGTERM)
            steps.append("inside")
        steps.append("after")
    assert steps == ["inside"] and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_second_signal_leaves_the_unwinding_alone_unless_the_first_was_swallowed():
    steps = []

    def frames():
        try:
            yield
        finally:
            signal.raise_signal(signal.SIGTERM)
            steps.append("closed")

    with pytest.raises(Terminated), unwinding_on_sigterm():
        with suppress(Terminated):
            signal.raise_signal(signal.SIGTERM)
        for _ in frames():
            signal.raise_signal(signal.SIGTERM)
            steps.append("went on")
    assert steps == ["closed"]


@pytest.mark.parametrize(("room", "flags"), [(300, []), (6000, []), (6000, ["--no-bag"])])
def test_a_full_disk_is_one_line(tmp_path, room, flags):
    images, out = photos(tmp_path / "images", 40), tmp_path / "out"
    done = subprocess.run(
        [*COMMAND, images, "--out", out, *flags],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    _, said = done.stderr.splitlines()
    assert done.returncode == 1 and str(out) in said and "free some space" in said
    assert all(labels is not None for labels in read_labels(out))
    *whole, _ = (out / "detections.jsonl").read_text().split("\n")
    assert len(list(map(json.loads, whole))) >= len(read_labels(out))
    assert pdfnet("segment", images / "0.png", "--out", out, "--overwrite") == 0


def test_a_stamp_past_2038_is_one_line_and_needs_no_bag(drive, tmp_path, capsys):
    pytest.importorskip("rosbags")
    stamps = shutil.copytree(drive, tmp_path / "drive") / "image_02/timestamps.txt"
    stamps.write_text(stamps.read_text().replace("2020-", "2040-"))
    arguments = ["segment", "drive", "--out", "out", "--overwrite", "--no-3d", "--every", "6"]
    assert pdfnet(*arguments) == 1 and "outside ROS's range" in capsys.readouterr().err
    assert pdfnet(*arguments, "--no-bag") == 0
