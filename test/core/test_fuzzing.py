"""Damaged copies of good files give a result or our error, under a cap on memory and time.

PDFNET_FUZZ_ROUNDS sets the number of copies of each file.
"""

import os
import subprocess
import sys

import pytest

from helpers import ROOT, random_model
from pdfnet_core.model_file import write_model

ROUNDS = int(os.environ.get("PDFNET_FUZZ_ROUNDS", 40))


def fuzz(reader, files):
    command = [sys.executable, ROOT / "test/fuzz.py", reader, str(ROUNDS), *files]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-200:] + done.stderr[-3000:]
    assert done.stdout.count("refused") > ROUNDS * len(files) / 4


def test_bags(tmp_path):
    from bag_helpers import FORMS, write_bag
    from pdfnet_core.media.salvage import zstd

    forms = [*FORMS, "mcap-messages"]
    files = [write_bag(tmp_path / form, form, count=4, side=6)[1] for form in forms]
    (tmp_path / "whole.mcap.zstd").write_bytes(zstd.compress(files[0].read_bytes()))
    fuzz("recording", [*files, tmp_path / "whole.mcap.zstd"])


def test_model_files(tmp_path):
    pytest.importorskip("safetensors")
    write_model(random_model(), tmp_path / "model.safetensors")
    fuzz("model", [tmp_path / "model.safetensors"])
