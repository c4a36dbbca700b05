"""What a rerun skips, does again and refuses. To be quick, the jobs run in this process."""

import os
import pickle
import shutil
import sys
from pathlib import Path

import pytest

from helpers import pdfnet, read_records, street
from pdfnet_core import PdfnetError
from pdfnet_core.commands.batch import run
from pdfnet_core.detection.reader_file import SHIPPED_READER
from pdfnet_core.images import write_image
from pdfnet_core.model_file import shipped_models
from pdfnet_core.outputs.job_record import read_record
from pdfnet_core.outputs.results import ResultWriter


@pytest.fixture(autouse=True)
def started(monkeypatch):
    """The threads of each job that the last command started, by its folder's name."""
    threads_of = {}

    def run_here(release, job, threads):
        job = pickle.loads(job)
        threads_of[job.folder.name], job.options.threads = threads, 1
        try:
            job.run()
        except (PdfnetError, OSError) as error:
            return str(error), [], ""
        return "", [], ""

    monkeypatch.setattr(run, "run_in_process", run_here)
    for name in ("a/1.png", "a/2.png", "b/1.png"):
        write_image(Path(name), street(64, 32))
    return threads_of


@pytest.fixture
def segment(started):
    def command(*flags, inputs=("a", "b"), status=0):
        started.clear()
        quick = "--model", "fast", "--precision", "fp32", "--no-bag"
        assert pdfnet("segment", *inputs, "--out", "out", *quick, *flags) == status
        return sorted(started)

    return command


def test_only_what_has_changed_is_done_again(segment, capsys):
    assert segment() == ["a", "b"]
    Path("out/a/labels/mine.txt").write_text("mine")
    assert segment("--jobs", 2, "--threads", 1, inputs=["./b/", Path("a").absolute(), "a"]) == []
    assert "0 done (0 frames), 2 already finished, 0 failed" in capsys.readouterr().out
    write_image(Path("b/2.png"), street(64, 32))
    assert segment() == ["b"]
    assert len(read_records(Path("out/b"))) == 2
    Path("out/a/overlay.mp4").unlink()
    assert segment() == ["a"]
    assert segment("--min-area", 9) == segment("--min-area", 9, "--overwrite") == ["a", "b"]
    assert Path("out/a/labels/mine.txt").read_text() == "mine"


@pytest.mark.parametrize("flag", ["--model", "--reader"])
def test_a_file_counts_by_its_content(flag, segment, caplog):
    shutil.copy(shipped_models()["fast"] if flag == "--model" else SHIPPED_READER, "my.safetensors")
    segment()
    assert segment(flag, "my.safetensors") == []
    Path("my.safetensors").write_text("another")
    assert segment(flag, "my.safetensors", status=1) == ["a", "b"]
    assert segment() == [], "a run that cannot start removes nothing"


def test_a_half_written_folder_is_done_again_with_its_saved_frames(segment, monkeypatch):
    write = ResultWriter.write

    def fill_the_disk(writer, drawn):
        if drawn.frame.name == "2":
            raise OSError("the disk is full")
        write(writer, drawn)

    with monkeypatch.context() as patch:
        patch.setattr(ResultWriter, "write", fill_the_disk)
        segment("--save-frames", status=1)
    assert segment("--save-frames") == ["a"]
    assert sorted(os.listdir("out/a/masks")) == ["1.png", "2.png"]
    Path("out/a/masks/1.png").write_text("corrected")
    segment("--save-frames", "--overwrite", status=1)
    assert Path("out/a/masks/1.png").read_text() == "corrected"


def test_the_results_of_a_single_run_are_neither_trusted_nor_replaced(segment, caplog):
    segment()
    assert pdfnet("segment", "b", "--out", "out/a", "--model", "fast", "--overwrite") == 0
    assert read_record(Path("out/a")) is None
    segment(status=1)
    assert "add --overwrite" in caplog.text
    assert len(read_records(Path("out/a"))) == 1


def test_one_recording_goes_straight_into_the_folder(segment, caplog):
    assert segment("--jobs", 2, inputs=["a"]) == ["out"]
    assert segment("--jobs", 2, inputs=["a"]) == []
    segment("--jobs", 2, inputs=["b"], status=1)
    assert "holds the results of" in caplog.text
    assert len(read_records(Path("out"))) == 2


def test_maps_are_localised_in_and_never_lost(segment, drive, caplog, capsys):
    inputs, map_file = [drive, "b"], Path("out/a street/map.json")
    segment(inputs=inputs)
    map_file.write_text(edited := map_file.read_text().replace("{", '{"mine": 1, ', 1))
    segment("--min-area", 9, inputs=inputs, status=1)
    assert "has been reviewed or edited" in caplog.text
    assert segment("--from-map", map_file.parent, "--overwrite", inputs=inputs, status=1) == []
    assert "would replace the map" in capsys.readouterr().err
    segment("--from-map", map_file.parent, "--out", "later", inputs=inputs, status=1)
    assert "b: --from-map needs a bag" in caplog.text
    assert read_record(Path("later/a street")).settings["from_map"]
    assert map_file.read_text() == edited


def test_results_are_not_written_into_a_recording(segment, caplog):
    assert segment("--out", ".", status=1) == []
    assert "inside it" in caplog.text


def test_the_cores_are_shared_out(segment, started, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(6))
    segment("--jobs", 4, inputs=["x", "y"], status=1)
    assert started == {"x": 3, "y": 3}
    segment("--jobs", 8, inputs="stuvwxyz", status=1)
    assert set(started.values()) == {1}


def test_only_a_cluster_needs_dask(segment, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert segment("--cluster", "tcp://127.0.0.1:8786", status=1) == []
    assert "pip install distributed" in capsys.readouterr().err
    assert segment("--jobs", 2) == ["a", "b"]
