"""What we ask of ONNX Runtime's GPU providers, seen through a stand-in that runs on the CPU."""

import os
from pathlib import Path

import numpy as np
import pytest

from helpers import street
from onnx_gpu_stand_in import CPU, CUDA, TENSORRT, StandIn, runtime, write_network
from pdfnet_core import PdfnetError, Segmenter, engines

FRAME = street()


@pytest.fixture
def network(tmp_path):
    return write_network(tmp_path / "my net.onnx")


@pytest.fixture
def gpu(tmp_path, monkeypatch):
    (folder := tmp_path / "gpu").mkdir()
    stand_in = StandIn(folder)
    stand_in.install(monkeypatch.setattr)
    stand_in.install_in_children()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(engines, "_has_nvidia_gpu", lambda: True)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return stand_in


def settle(segmenter):
    """Return the labels of the first frame after TensorRT's builder has ended."""
    segmenter(FRAME)
    if builder := segmenter._engine._tensorrt._builder:
        builder._child.wait(60)
    return segmenter(FRAME).labels


def test_tensorrt_is_built_once_for_the_cameras_size_on_the_chosen_gpu(gpu, network, tmp_path):
    segmenter = Segmenter(network, device="cuda:1")
    assert segmenter.engine == "onnx (CUDA)"
    labels = settle(segmenter)
    assert segmenter.engine == "onnx (TensorRT)"
    segmenter(street(64, 48))
    assert gpu.calls("run")[-1]["provider"] == CUDA
    segmenter(FRAME)
    assert gpu.calls("run")[-1]["provider"] == TENSORRT

    calls = gpu.calls("preload", "open")
    assert [call["call"] for call in calls] == ["preload", "open"] * 3
    for call in calls[1::2]:
        assert call["providers"][CUDA] == {"device_id": 1} and not call["falls_back"]
    options = calls[-1]["providers"][TENSORRT]
    assert options["device_id"] == 1 and options["trt_engine_cache_enable"]
    assert Path(options["trt_engine_cache_path"]).parent == tmp_path / "cache/pdfnet/tensorrt"
    for bound in ("min", "opt", "max"):
        assert options[f"trt_profile_{bound}_shapes"] == "x:1x3x96x320"

    again = Segmenter(network, device="cuda:1")
    assert np.array_equal(again(FRAME).labels, labels) and again.engine == "onnx (TensorRT)"
    (build,) = gpu.calls("build")
    assert build["pid"] != os.getpid()


@pytest.mark.parametrize("apart", [False, True], ids=["in the graph", "beside the graph"])
def test_other_weights_get_another_engine(tmp_path, apart):
    from pdfnet_core.engines.tensorrt import _checksum

    saving = {"save_as_external_data": apart, "location": "net.data", "size_threshold": 0}
    checksums = []
    for seed in (0, 1, 0):
        (folder := tmp_path / str(len(checksums))).mkdir()
        checksums.append(_checksum(write_network(folder / "net.onnx", seed, **saving)))
    assert checksums[0] == checksums[2] != checksums[1]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("failing build", "no implementation for a node"),
        ("failing run", "enqueue failed"),
        ("wrong result", "agrees with CUDA's"),
    ],
)
def test_when_tensorrt_fails_cuda_goes_on_with_the_same_gpu(gpu, network, caplog, fault, cause):
    expected = Segmenter(network, device="cpu")(FRAME).labels
    gpu.set(fault)
    segmenter = Segmenter(network, device="cuda:1")
    assert np.array_equal(settle(segmenter), expected) and segmenter.engine == "onnx (CUDA)"
    assert caplog.text.count("runs on CUDA (cuda:1)") == 1 and cause in caplog.text
    assert all(call["providers"][CUDA] == {"device_id": 1} for call in gpu.calls("open")[1:])


def test_a_damaged_engine_is_removed_from_the_cache(gpu, network, tmp_path, caplog):
    settle(Segmenter(network))
    (engine,) = tmp_path.glob("cache/pdfnet/tensorrt/*/*.engine")
    engine.write_text("cut")
    settle(Segmenter(network))
    assert "could not deserialize" in caplog.text and not engine.exists()


def test_a_cache_that_cannot_be_written_leaves_cuda_running(gpu, network, tmp_path, caplog):
    (tmp_path / "cache").write_text("a file")
    assert settle(Segmenter(network)).shape == FRAME.shape[:2]
    assert "runs on CUDA" in caplog.text and str(tmp_path / "cache") in caplog.text


def test_the_builder_ends_with_its_segmenter(gpu, network):
    gpu.set("slow build")
    segmenter = Segmenter(network)
    segmenter(FRAME)
    child = segmenter._engine._tensorrt._builder._child
    assert child.poll() is None
    del segmenter
    assert child.poll() is not None


@pytest.mark.parametrize("lack", ["no libraries", "no GPU build"])
def test_a_gpu_that_is_not_got_is_never_silent(gpu, network, monkeypatch, caplog, lack):
    gpu.set(lack)
    if lack == "no GPU build":
        monkeypatch.setattr(runtime, "get_available_providers", lambda: [CPU])
    assert Segmenter(network, device="cpu").engine == "onnx (CPU)" and "GPU" not in caplog.text
    assert Segmenter(network).engine == "onnx (CPU)"
    assert "though there is an NVIDIA GPU" in caplog.text and "onnxruntime-gpu" in caplog.text
    for asked in ({"device": "cuda:1"}, {"engine": "cuda"}, {"engine": "cuda", "device": "cpu"}):
        with pytest.raises(PdfnetError, match="cannot use the device"):
            Segmenter(network, **asked)


def test_a_damaged_file_is_not_blamed_on_the_gpu(gpu, network):
    network.write_text("not a network")
    with pytest.raises(PdfnetError, match=r"cannot load .*export it again"):
        Segmenter(network, device="cuda")
