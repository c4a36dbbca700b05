"""Damaged copies of good files give a result or our error, under a cap on memory and time.

PDFNET_FUZZ_ROUNDS sets the number of copies of each file.
"""

import shutil

import pytest

from helpers import ROOT, fuzz, random_model
from pdfnet_core.model_file import write_model


def test_bags(tmp_path):
    from bag_helpers import FORMS, write_bag
    from pdfnet_core.recordings.bag.salvage import zstd

    forms = [*FORMS, "mcap-messages"]
    files = [write_bag(tmp_path / form, form, count=4, side=6)[1] for form in forms]
    (tmp_path / "whole.mcap.zstd").write_bytes(zstd.compress(files[0].read_bytes()))
    fuzz("recording", [*files, tmp_path / "whole.mcap.zstd"])


def test_model_files(tmp_path):
    pytest.importorskip("safetensors")
    write_model(random_model(), tmp_path / "model.safetensors")
    fuzz("model", [tmp_path / "model.safetensors"])


@pytest.mark.parametrize("version", [1, 2])
def test_maps(version, tmp_path):
    fuzz("map", [shutil.copy(ROOT / f"test/released/map-{version}/map.json", tmp_path)])


def test_a_drives_calibration_times_and_poses(drive, tmp_path):
    own = shutil.copytree(drive, tmp_path / "drive")
    for image in sorted(own.glob("image_02/data/*"))[2:]:
        image.unlink()
    texts = [*own.glob("calib*"), own / "oxts/data/0000000001.txt", own / "image_02/timestamps.txt"]
    fuzz("drive", texts, refused=0.1)
