import logging
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from helpers import street
from pdfnet_core import Detector, PdfnetError, Segmenter, engines


@pytest.mark.parametrize("size", [(1, 1), (15, 3), (33, 17), (20000, 1), (2, 9000), (1920, 1080)])
def test_results_have_the_frames_size(size):
    result = Segmenter(engine="cpu")(np.full((size[1], size[0], 3), 90, np.uint8))
    for plane in (result.labels, result.confidence):
        assert (plane.shape, plane.dtype) == (size[::-1], np.uint8)


def test_a_large_frame_is_scaled_down_in_place_and_logged_once(caplog):
    caplog.set_level(logging.INFO, "pdfnet_core")
    segmenter, frame = Segmenter(engine="cpu", max_pixels=320 * 96), street()
    doubled = frame.repeat(2, 0).repeat(2, 1)
    for _ in range(2):
        assert np.array_equal(segmenter(doubled).labels[::2, ::2], segmenter(frame).labels)
    assert caplog.text.count("sees them at 320x96") == 1


def test_views_and_threads_give_the_same_result():
    segmenter, frames = Segmenter(engine="cpu"), [street()[:, ::-1], street(200, 60)] * 4
    expected = [segmenter(frame.copy()).labels for frame in frames]
    with ThreadPoolExecutor(4) as pool:
        assert all(map(np.array_equal, (r.labels for r in pool.map(segmenter, frames)), expected))


@pytest.mark.parametrize("frame", [np.zeros((8, 8), np.uint8), np.zeros((8, 8, 3)), None])
def test_other_arrays_are_refused(frame):
    with pytest.raises(PdfnetError, match="uint8 RGB"):
        Segmenter(engine="cpu")(frame)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "nope"}, "'nope' not found.*default"),
        ({"engine": "cdua"}, "did you mean 'cuda'"),
        ({"engine": "cpu", "device": "cuda"}, "cannot use the device"),
        ({"threads": 0}, "threads"),
        ({"max_pixels": 5}, "max_pixels"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises(PdfnetError, match=cause):
        Segmenter(**options)


def test_a_gpu_that_cannot_be_used_gets_a_warning_with_the_fix(monkeypatch, caplog, tmp_path):
    if pytest.importorskip("torch").cuda.is_available():
        pytest.skip("this GPU works")
    (tmp_path / "0000:01:00.0").mkdir()
    (tmp_path / "0000:01:00.0/vendor").write_text("0x10de\n")
    (tmp_path / "0000:01:00.0/class").write_text("0x030000\n")
    monkeypatch.setattr(engines, "_PCI_DEVICES", tmp_path)
    assert Segmenter().engine.startswith("cpu")
    assert "NVIDIA GPU" in caplog.text and "install a CUDA build" in caplog.text


def test_without_torch_the_cpu_works_and_the_error_names_the_interpreter():
    script = (
        "import sys; sys.modules['torch'] = None; from pdfnet_core.cli import main;"
        "assert main(['bench', '--size', '64x64']) == 0;"
        "sys.exit(main(['bench', '--engine=torch']))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 1 and "median" in done.stdout
    assert f"torch, which {sys.executable} lacks" in done.stderr


def test_a_class_that_the_model_lacks_gets_a_warning(caplog):
    detector = Detector(engine="cpu", classes=("car", "cone"))
    assert "no class 'cone'" in caplog.text
    assert {found.name for found in detector(street(1242, 375)).detections} == {"car"}
