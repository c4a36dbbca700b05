"""What `make gpu-check` runs. It needs no ROS, no data and no network.

PDFNET_CHECK_DEVICE names the device. With `cpu`, this only shows that the checks themselves work.
"""

import os
import time
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml

from box_helpers import write_cars
from helpers import street, write_site
from pdfnet_core import Detector, PdfnetError, Segmenter
from pdfnet_core.engines.cpu import MOST_BOX_DRIFT, CpuEngine
from pdfnet_core.model_file import read_model
from tools.sim.street import Street

torch = pytest.importorskip("torch")
DEVICE = os.environ.get("PDFNET_CHECK_DEVICE", "cuda" * torch.cuda.is_available())
ON_GPU = DEVICE != "cpu"
ENGINES = ["auto", "torch", "cuda"] if ON_GPU else ["torch"]
CLASSES = ["pole", "traffic sign", "traffic light", "car", "person"]
BUILD_SECONDS = 480

pytestmark = pytest.mark.skipif(not DEVICE, reason="needs an NVIDIA GPU")


@pytest.fixture(autouse=True)
def nothing_falls_back(caplog):
    yield
    for record in caplog.get_records("call"):
        assert "failed its check" not in record.message
        assert "without a CUDA graph" not in record.message


def assert_agrees(found, frame, model):
    labels, confidence, maps = CpuEngine(model, 1)(frame)
    assert (found.labels == labels).mean() >= 0.995
    assert cv2.absdiff(found.confidence, confidence).mean() < 1
    assert np.abs(found.box_maps.planes - maps.planes).mean() < MOST_BOX_DRIFT


@pytest.mark.parametrize("path", ["torch", "graph", "triton"] if ON_GPU else ["torch"])
def test_each_path_agrees_as_frames_and_sizes_change(path):
    from pdfnet_core.engines.with_torch import gpu_paths

    model = read_model("default")
    paths = gpu_paths(model, torch.device(DEVICE))
    if path not in paths:
        pytest.skip("needs Triton")
    engine, wide = paths[path](), street(1242, 375)
    frames = [wide, street(333, 131), wide[:, ::-1].copy(), wide]
    for frame, found in zip(frames, [engine(frame) for frame in frames], strict=True):
        assert_agrees(found, frame, model)


@pytest.fixture(scope="module")
def short_drive():
    """Frames in which signs and lights are near enough to be read, with the CPU's results."""
    road, detector = Street(0), Detector(engine="cpu", precision="fp32", classes=CLASSES)
    frames = [road.view(metres).rgb for metres in np.arange(4) * 0.8]
    return [(frame, detector(frame)) for frame in frames]


def twin(found, others):
    """Return the detection among `others` that has the same class and nearly the same box."""
    for other in others:
        if other.name == found.name and np.abs(np.subtract(other.box, found.box)).max() <= 3:
            return other
    return None


@pytest.mark.parametrize("engine", ENGINES)
def test_the_whole_frame_has_the_cpus_boxes_kinds_and_states(engine, short_drive):
    detector, pairs, count = Detector(engine=engine, device=DEVICE, classes=CLASSES), [], 0
    assert ("fp16" if ON_GPU else "torch (cpu)") in detector.engine
    for frame, expected in short_drive:
        result = detector(frame)
        assert (result.labels == expected.labels).mean() >= 0.995
        assert cv2.absdiff(result.overlay(), expected.overlay()).mean() < 2
        twins = ((own, twin(own, result.detections)) for own in expected.detections)
        pairs += [(own, other) for own, other in twins if other]
        count += max(len(result.detections), len(expected.detections))
    # Rounding may take a detection or a reading across its threshold.
    assert len(pairs) >= 0.9 * count
    assert np.mean([abs(own.score - other.score) for own, other in pairs]) < 0.02
    for reading in ("kind", "state"):
        both = [(getattr(own, reading), getattr(other, reading)) for own, other in pairs]
        read = [(own, other) for own, other in both if own and other]
        assert read and all(own == other for own, other in read)
    ids = {(own.id, other.id) for own, other in pairs}
    assert len(ids) <= 1.1 * len(dict(ids)) < len(pairs)


@pytest.mark.skipif(not ON_GPU, reason="needs an NVIDIA GPU")
def test_the_defaults_take_the_gpu():
    assert "fp16" in Detector().engine


def test_an_onnx_network_agrees_on_each_provider(tmp_path, monkeypatch, caplog):
    runtime, _ = pytest.importorskip("onnxruntime"), pytest.importorskip("onnx")
    from pdfnet_core.engines.export import to_onnx

    providers = runtime.get_available_providers()
    if ON_GPU and "CUDAExecutionProvider" not in providers:
        pytest.skip("needs onnxruntime-gpu")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    model, frame = read_model("default"), street(621, 188)
    (tmp_path / "pdfnet.onnx").write_bytes(to_onnx(model))
    segmenter = Segmenter(tmp_path / "pdfnet.onnx", device=DEVICE)
    assert_agrees(segmenter(frame), frame, model)
    if ON_GPU and "TensorrtExecutionProvider" in providers:
        end = time.monotonic() + BUILD_SECONDS
        while segmenter.engine == "onnx (CUDA)" and "TensorRT is not used" not in caplog.text:
            assert time.monotonic() < end, "TensorRT's build has not ended"
            time.sleep(1)
            segmenter(frame)
        if "install TensorRT" in caplog.text:
            pytest.skip("CUDA agrees, but TensorRT's libraries are missing")
        assert segmenter.engine == "onnx (TensorRT)"
        assert_agrees(segmenter(frame), frame, model)


def test_training_in_mixed_precision_learns(tmp_path):
    pytest.importorskip("tensorboard")
    from pdfnet_core.training.loop import train
    from pdfnet_core.training.recipe import parse_recipe

    write_site(tmp_path / "site")
    site = [{"dataset": "folder", "root": str(tmp_path / "site"), "split": "all"}]
    recipe = {"output": str(tmp_path / "run"), "architecture": "pdfnet3-2s", "device": DEVICE}
    recipe["augment"] = {"dark": 0.05, "glare": 0.1, "rain": 0.1, "final_crop": [96, 64]}
    results = train(parse_recipe(recipe | {"train": site, "validate": site, "steps": 200}))
    assert results["scores"]["site all"]["miou"] > 80


def test_training_learns_boxes(tmp_path):
    pytest.importorskip("tensorboard")
    from pdfnet_core.training.loop import train
    from pdfnet_core.training.recipe import parse_recipe

    recipe = parse_recipe(yaml.safe_load(write_cars(tmp_path).read_text()))
    (scores,) = train(replace(recipe, device=DEVICE))["scores"].values()
    assert scores["boxes"]["car"]["all"]["f1"] > 0.8


def test_the_teacher_gives_the_cpus_labels():
    pytest.importorskip("transformers")
    try:
        exact = Segmenter("teacher", device="cpu", precision="fp32")
    except PdfnetError as error:
        if "cannot load the teacher's encoder" not in str(error):
            raise
        pytest.skip(str(error))
    quick, frame = Segmenter("teacher", device=DEVICE), street(621, 188)
    assert "fp16" in quick.engine or not ON_GPU
    assert (quick(frame).labels == exact(frame).labels).mean() > (0.99 if ON_GPU else 0.97)
