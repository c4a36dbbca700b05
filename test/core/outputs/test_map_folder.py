import json
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml

from helpers import ROOT, as_people_save, pdfnet, read_records
from pdfnet_core import PdfnetError
from pdfnet_core.classes import CITYSCAPES
from pdfnet_core.mapping.georeference import longitudes_and_latitudes
from pdfnet_core.mapping.mapper import Mapper, MapSettings
from pdfnet_core.outputs import map_format
from pdfnet_core.outputs.folder import claim_folder
from pdfnet_core.outputs.map_folder import load_map, save_map
from pdfnet_core.outputs.results import ResultWriter
from pdfnet_core.recordings.inputs import open_input
from stop_helpers import MOMENTS, in_every_way, stopped


def landmarks(folder):
    return json.loads((folder / "map.json").read_text())["landmarks"]


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def mapped(drive, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mapped")
    assert pdfnet("segment", drive, "--out", folder, "--no-bag") == 0
    return folder


@pytest.fixture
def folder(mapped, tmp_path):
    return shutil.copytree(mapped, tmp_path / "my map")


def test_a_drive_gives_every_file(mapped):
    found, about = landmarks(mapped), yaml.safe_load((mapped / "drivable.yaml").read_text())
    assert len(found) >= 4 and cv2.imread(str(mapped / "map.png")) is not None
    assert all(cv2.imread(str(mapped / f"crops/{own['id']}.jpg")) is not None for own in found)
    shades = cv2.imread(str(mapped / about["image"]), -1)
    column, row = ((np.array([14, 0]) - about["origin"][:2]) / about["resolution"]).astype(int)
    assert shades[-1 - row, column] == 254 and set(np.unique(shades)) == {0, 205, 254}
    features = json.loads((mapped / "map.geojson").read_text())["features"]
    for own, feature in zip(found, features, strict=True):
        # The drive heads east from 49 N, 8.4 E.
        metres = np.subtract(feature["geometry"]["coordinates"], (8.4, 49)) * (73_100, 111_200)
        assert np.allclose(metres, own["position"][:2], atol=0.1)


def test_a_map_is_loaded_and_saved_whole(folder, tmp_path):
    save_map(tmp_path / "again", Mapper(MapSettings(), load_map(folder)).map())
    again, first = contents(tmp_path / "again"), contents(folder)
    assert len(again) > 8 and all(
        first[name] == own
        for name, own in again.items()
        if name.name not in ("map.png", "map.geojson", "landmarks.csv", "map.html")
    )


@as_people_save
def test_a_map_as_people_save_it(folder, mapped, resave):
    (folder / "map.json").write_bytes(resave((folder / "map.json").read_text()).encode())
    assert load_map(folder) == load_map(mapped)


@pytest.mark.parametrize("version", [1, 2])
def test_the_released_formats_open(version, tmp_path):
    content = load_map(ROOT / f"test/released/map-{version}")
    save_map(tmp_path / "again", content)
    assert (again := load_map(tmp_path / "again")) == content
    assert again.grid.tiles == content.grid.tiles and content.grid.level_count() == version
    assert [own.name for own in content.landmarks] == ["pole", "traffic sign"]
    assert content.landmarks[0].position == (41.2, -6.3, 1.1) and content.grid.raster(512)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[: len(text) // 2],
        lambda text: "",
        lambda text: text.replace('"version": 2', '"version": 3'),
        lambda text: text.replace('"id": "2"', '"id": "1"'),
        lambda text: text.replace('"sigma": ', '"sigma": -'),
        lambda text: text.replace('"votes": "', '"votes": "AAAA'),
    ],
)
def test_a_damaged_map_is_named_and_kept(folder, mapped, drive, damage, capsys):
    (folder / "map.json").write_text(damage((folder / "map.json").read_text()))
    before = contents(folder)
    with pytest.raises(PdfnetError, match=r"my map/map\.json"):
        save_map(folder, load_map(mapped))
    assert pdfnet("segment", drive, "--out", folder, "--overwrite") == 1
    assert "map.json" in capsys.readouterr().err and contents(folder) == before


def test_a_map_with_too_many_values_is_neither_read_nor_written(folder, monkeypatch):
    content, before = load_map(folder), contents(folder)
    monkeypatch.setattr(map_format, "_MAX_VALUES", 50)
    with pytest.raises(PdfnetError, match="holds over 50 values"):
        load_map(folder)
    with pytest.raises(PdfnetError, match="would not open again"):
        save_map(folder, content, earlier=[folder / name for name in before])
    assert contents(folder) == before


def test_further_maps_of_a_recording_are_replaced_with_it_and_no_other_folder(folder, drive):
    content = load_map(folder)
    shutil.copytree(ROOT / "test/released/map-1", folder / "map_2")
    (folder / "detections.jsonl").unlink()
    with ResultWriter(folder, CITYSCAPES, 10, False, False) as writer:
        writer.write_map(content, [content])
    assert load_map(folder / "map_3") == content
    shutil.rmtree(folder / "labels")
    claim_folder(folder, drive, overwrite=True, save_frames=False, maps=True)
    assert [path.name for path in folder.glob("map*")] == ["map_2"]


def test_only_the_maps_own_files_are_replaced(folder, drive, tmp_path):
    (folder / "crops/mine.jpg").write_text("mine")
    text = (folder / "map.json").read_text()
    (folder / "map.json").write_text(
        text.replace('"files": [', '"files": ["crops/mine.jpg", "../x", ')
    )
    (tmp_path / "x").write_text("mine")
    assert pdfnet("segment", drive, "--out", folder, "--overwrite", "--no-map", "--every", 6) == 0
    assert [path.name for path in folder.glob("crops/*")] == ["mine.jpg"] and (
        tmp_path / "x"
    ).exists()
    (folder / "map.png").write_text("mine")
    assert pdfnet("segment", drive, "--out", folder, "--overwrite") == 1
    assert (folder / "map.png").read_text() == "mine"


@pytest.fixture
def unposed(drive, tmp_path):
    return shutil.copytree(drive, tmp_path / "unposed", ignore=shutil.ignore_patterns("oxts"))


def test_without_poses_it_says_once_what_would_give_a_map(unposed, tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "pdfnet_core.geometry.lidar_odometry", None)
    assert pdfnet("segment", unposed, "--out", tmp_path, "--no-bag") == 0
    assert caplog.text.count("pip install kiss-icp") == 1 and not (tmp_path / "map.json").exists()
    assert any("position" in own for own in read_records(tmp_path)[-1]["detections"])


def test_a_lidar_gives_the_poses(data, tmp_path):
    pytest.importorskip("kiss_icp")
    shutil.copytree(data / "kitti_raw", "raw", ignore=shutil.ignore_patterns("oxts"))
    assert pdfnet("segment", "raw", "--out", "lidar", "--no-bag") == 0
    assert pdfnet("segment", data / "kitti_raw", "--out", "oxts", "--no-bag") == 0
    ours, theirs = load_map(tmp_path / "lidar"), load_map(tmp_path / "oxts")
    assert ours.frame == "lidar_odometry" and len(ours.landmarks) >= 0.7 * len(theirs.landmarks) > 0
    lengths = [np.linalg.norm(np.subtract(own.path[-1], own.path[0])) for own in (ours, theirs)]
    assert lengths[0] == pytest.approx(lengths[1], abs=0.6)


def test_a_turned_frame_is_put_on_the_earth_across_the_date_line():
    along = np.arange(0, 100, 2.0)
    # The map's x points north-east, on the equator.
    fixes = np.c_[
        along,
        0 * along,
        along / 2**0.5 / 110_574,
        (359.9997 + along / 2**0.5 / 111_319) % 360 - 180,
    ]
    ((longitude, latitude),) = longitudes_and_latitudes(np.array([[50.0, 10]]), fixes)
    assert latitude * 110_574 == pytest.approx(60 / 2**0.5, abs=0.01)
    assert (longitude - 179.9997) * 111_319 == pytest.approx(40 / 2**0.5, abs=0.01)
    assert longitudes_and_latitudes(np.zeros((1, 2)), fixes[:1].repeat(5, 0)) is None


@in_every_way
def test_a_stopped_drive_leaves_files_that_open_and_can_be_run_again(drive, stop):
    for moment in range(MOMENTS):
        (out := Path(str(moment))).mkdir()
        (out / "notes.txt").write_text("mine")
        arguments = ["segment", drive, "--out", out, "--overwrite"]
        stopped(arguments, stop, moment, out / "detections.jsonl", 1.5)
        assert all(cv2.imread(str(path)) is not None for path in out.rglob("[!.]*.png"))
        lines = "".join(path.read_text() for path in out.glob("*.jsonl")).split("\n")
        frames = len(list(map(json.loads, lines[:-1])))
        assert not (out / "map.json").exists() or load_map(out).frame == "odom"
        if stop == "SIGTERM" and frames:
            for path, topic in ((out / "overlay.mp4", None), (out / "bag", "/pdfnet/labels")):
                assert len(list(open_input(path, topic).items())) == frames
        assert pdfnet(*arguments, "--every", 6) == 0 and (out / "notes.txt").read_text() == "mine"
