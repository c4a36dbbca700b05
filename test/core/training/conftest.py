import pytest
import yaml

from helpers import write_site


@pytest.fixture
def recipe(tmp_path):
    write_site(tmp_path / "site")
    site = {"dataset": "folder", "root": "site"}
    settings = {
        "output": "run",
        "architecture": "pdfnet3-2s",
        "train": [site | {"split": "train", "per_batch": 3}],
        "validate": [site | {"split": "val"}],
        "steps": 4,
        "augment": {"crop": [48, 48], "paste": 0.3, "grey": 0},
        "schedule": {"warmup": 3},
        "threads": 1,
        "device": "cpu",
    }
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(settings))
    return tmp_path / "recipe.yaml"
