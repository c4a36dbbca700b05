import json
import shutil
from pathlib import Path

import pytest

from helpers import ROOT, as_people_save, pdfnet
from pdfnet_core.outputs.map_folder import further_maps, load_map, save_map

VERDICTS = (ROOT / "test/released/verdicts-1.json").read_text()


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(ROOT / "test/released/map-2", tmp_path / "my map")


def review(folder, text):
    Path("my verdicts.json").write_bytes(text.encode())
    return pdfnet("review", folder, "my verdicts.json")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@as_people_save
def test_verdicts_reach_every_file_and_can_be_applied_again(folder, resave, capsys):
    assert review(folder, resave(VERDICTS)) == 0
    assert "1 corrected, 1 rejected, 1 unreviewed again" in capsys.readouterr().out
    content, once = load_map(folder), contents(folder)
    assert [(own.id, own.name, own.position[0], own.review) for own in content.landmarks] == [
        ("7", "lamp post", 41.5, "corrected"),
        ("10", "pole", 44, None),
    ]
    assert [own.id for own in content.rejected] == ["9"] and "surveyor" in content.user_keys
    for name in ("landmarks.csv", "map.geojson", "changes.json"):
        assert b"lamp post" in once[folder / name] and b"traffic sign" not in once[folder / name]
    assert review(folder, VERDICTS) == 0 and contents(folder) == once


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("5f0c", "aaaa", "for another map (its map_id is"),
        ('"id":"10"', '"id":"99"', "never had a landmark '99'"),
        ("[44,5,1]", "[74,5,1]", "'10' is another thing in this copy"),
        ('"id":"10"', '"id":"9"', "2 verdicts on landmark '9'"),
        ('"version": 1', '"version": 2', "format 2"),
        ('"rejected"', '"reject"', "did you mean 'rejected'"),
        ("41.5", "NaN", "must be a number"),
        ("lamp post", " ", "class is empty"),
        ("]}\n", "", "cannot be read as verdicts"),
        ('"verdicts"', '"landmarks"', "no list of `verdicts`"),
    ],
)
def test_a_wrong_file_is_refused_and_changes_nothing(folder, old, new, cause, capsys):
    before = contents(folder)
    assert review(folder, VERDICTS.replace(old, new)) == 1 and contents(folder) == before
    assert cause in (error := capsys.readouterr().err) and "my verdicts.json" in error


def test_a_verdict_on_what_has_gone_since_is_skipped(folder, caplog):
    assert review(folder, VERDICTS.replace('"id":"10"', '"id":"8"')) == 0
    assert "skipped: 8" in caplog.text and len(load_map(folder).rejected) == 2


def test_without_verdicts_an_older_map_gets_its_page_and_keeps_its_further_maps(tmp_path):
    folder = shutil.copytree(ROOT / "test/released/map-1", tmp_path / "old")
    assert pdfnet("review", folder) == 0 and (folder / "map.html").exists()
    save_map(folder, content := load_map(folder), further=["map_2"])
    verdicts = {"map_id": content.id, "verdicts": [{"id": "7", "verdict": "confirmed"}]}
    assert review(folder, json.dumps(verdicts)) == 0 and further_maps(folder) == [folder / "map_2"]
    assert pdfnet("review", "my verdicts.json", folder) == 1
