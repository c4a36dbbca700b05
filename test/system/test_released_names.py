"""Each module of release 0.1.0 still has the names that it defined."""

import importlib
from pathlib import Path

import pytest

ROWS = [
    row.split() for row in Path(__file__).with_name("released_names.txt").read_text().splitlines()
]


@pytest.mark.parametrize("row", ROWS, ids=[row[0] for row in ROWS])
def test_a_released_module_keeps_its_names(row):
    module, *names = row
    try:
        found = importlib.import_module(module)
    except ModuleNotFoundError as error:
        assert not error.name.startswith("pdfnet")
        pytest.skip(f"needs {error.name}")
    assert [name for name in names if not hasattr(found, name)] == []
