"""What `make gpu-check` runs."""

import numpy as np
import pytest

from helpers import street, write_site
from pdfnet_core import Segmenter
from pdfnet_core.engines.cpu import MOST_BOX_DRIFT, CpuEngine
from pdfnet_core.model_file import read_model

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


@pytest.mark.parametrize("path", ["torch", "graph", "triton"])
def test_each_path_agrees_as_frames_and_sizes_change(path):
    from pdfnet_core.engines.with_torch import gpu_paths

    model = read_model("default")
    paths = gpu_paths(model, torch.device("cuda"))
    if path not in paths:
        pytest.skip("needs Triton")
    engine, wide = paths[path](), street(1242, 375)
    frames = [wide, street(333, 131), wide[:, ::-1].copy(), wide]
    for frame, ours in zip(frames, [engine(frame) for frame in frames], strict=True):
        labels, confidence, maps = CpuEngine(model, 2)(frame)
        assert (ours[0] == labels).mean() >= 0.995
        assert np.abs(ours[1].astype(int) - confidence).mean() < 1
        assert np.abs(ours.box_maps.planes - maps.planes).mean() < MOST_BOX_DRIFT


@pytest.mark.parametrize("engine", ["auto", "cuda", "torch"])
def test_each_engine_takes_the_gpu_without_falling_back(engine, caplog):
    assert "fp16" in Segmenter(engine=engine).engine
    assert "failed its check" not in caplog.text


def test_training_in_mixed_precision_learns(tmp_path, caplog):
    pytest.importorskip("tensorboard")
    from pdfnet_core.training.loop import train
    from pdfnet_core.training.recipe import parse_recipe

    write_site(tmp_path / "site")
    site = [{"dataset": "folder", "root": str(tmp_path / "site"), "split": "all"}]
    recipe = {"output": str(tmp_path / "run"), "architecture": "pdfnet3-2s", "device": "cuda"}
    recipe["augment"] = {"dark": 0.05, "glare": 0.1, "rain": 0.1, "final_crop": [96, 64]}
    results = train(parse_recipe(recipe | {"train": site, "validate": site, "steps": 200}))
    assert "without a CUDA graph" not in caplog.text and "failed its check" not in caplog.text
    assert results["scores"]["site all"]["miou"] > 80


def test_the_teacher_gives_the_cpus_labels():
    pytest.importorskip("transformers")
    on_gpu, on_cpu = Segmenter("teacher"), Segmenter("teacher", device="cpu", precision="fp32")
    frame = street(621, 188)
    assert "fp16" in on_gpu.engine and (on_gpu(frame).labels == on_cpu(frame).labels).mean() > 0.99
