import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from helpers import ROOT
from pdfnet_core.mapping.landmark import Landmark
from pdfnet_core.mapping.map import Map
from pdfnet_core.mapping.mapper import Mapper, MapSettings
from pdfnet_core.outputs.map_folder import load_map, map_files, save_map
from tools.sim.yard import floor, look, pose, post, tour

RELEASED = ROOT / "test/released"


def rows(folder):
    with (folder / "landmarks.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read(path):
    return json.loads(path.read_text())


def test_the_lists_have_the_live_landmarks_and_the_changes(tmp_path):
    save_map(tmp_path, load_map(RELEASED / "map-2"))
    (pole, sign), features = rows(tmp_path), read(tmp_path / "map.geojson")["features"]
    assert (sign["id"], sign["kind"], sign["x"], sign["height"]) == ("9", "stop", "41.200", "0.60")
    assert (sign["first_seen"], pole["first_seen"]) == ("2020-01-01 00:00:00", "")
    assert (sign["review"], sign["change"], pole["change"]) == ("corrected", "new", "confirmed")
    assert [own["properties"].get("kind") for own in features] == [None, "stop"]
    assert [float(sign["longitude"]), float(sign["latitude"])] == features[1]["geometry"][
        "coordinates"
    ]
    changes = read(tmp_path / "changes.json")
    listed = [[own["id"] for own in changes[key]] for key in ("new", "gone", "confirmed")]
    assert listed == [["9"], ["8"], ["7"]] and changes["not_passed"] == []
    assert set(map_files(tmp_path)) == set(tmp_path.iterdir())
    save_map(tmp_path, replace(load_map(tmp_path), changes=None))
    assert not (tmp_path / "changes.json").exists()


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        *((own, f"'{own}") for own in ("=1+1", "+1", "-1", "@SUM(A1)", " =1", "007", "1e5", "1/2")),
        *((own, own) for own in ('a, "b"\nc', "止まれ", "speed limit 30", "12")),
        ("a;=1+1", "a;'=1+1"),
        ("../../up", "'../../up"),
    ],
)
def test_users_text_stays_text(text, cell, tmp_path):
    own = Landmark(text, text, (-1, 2, 3), (1, 1, 1), 0.1, 5, b"picture", kind=text)
    save_map(folder := tmp_path / "a/b", Map("map", [own]))
    (row,) = rows(folder)
    assert (row["id"], row["class"], row["kind"], row["x"]) == (cell, cell, cell, "-1.000")
    assert list(tmp_path.rglob("*.jpg")) == [folder / row["crop"]]
    assert load_map(folder).landmarks[0].crop == b"picture"


@pytest.mark.parametrize("version", [1, 2])
def test_a_users_keys_survive_a_drive(version):
    keys = read(RELEASED / "map-1/map.json") | {"version": version, "frame": "map"}
    added = {'my "key"': {"class": "A", "id": [1.23456789, None]}, "owner": "Straßenamt"}
    keys["landmarks"][0] |= added
    (folder := Path("map")).mkdir()
    (folder / "map.json").write_text(json.dumps(keys | added))
    mapper = Mapper(MapSettings(), first := load_map(folder))
    tour(mapper, [look([floor(), post(41.2, -6.3)], pose(28, -3))] * 4, world="map")
    save_map(folder, mapper.map())
    saved = read(folder / "map.json")
    pole = saved["landmarks"][0]
    assert saved.items() >= added.items() and pole.items() >= added.items()
    assert pole["sightings"] == 27 and "first_seen_ns" not in pole and "last_seen_ns" in pole
    assert (saved["version"], saved["next_id"], saved["map_id"]) == (2, 10, first.id) and first.id


def test_format_1_is_migrated_whole():
    shutil.copytree(RELEASED / "map-1", "map")
    save_map(Path("map"), load_map(Path("map")))
    before, after = read(RELEASED / "map-1/map.json"), read(Path("map/map.json"))
    assert all(after[key] == before[key] for key in ("frame", "landmarks", "path", "fixes"))
    assert after["grid"][0].items() >= before["grid"][0].items()
