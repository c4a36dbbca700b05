from dataclasses import replace

import pytest

from pdfnet_core import PdfnetError
from pdfnet_core.mapping.grid import Grid
from pdfnet_core.mapping.landmark import Landmark
from pdfnet_core.mapping.map import Map
from pdfnet_core.mapping.mapper import Mapper, MapSettings
from pdfnet_core.mapping.tile import BLANK
from pdfnet_core.outputs.map_folder import load_map, save_map
from pdfnet_core.outputs.map_keeper import MapKeeper
from tools.sim.yard import floor, look, pose, post, tour


def with_pole(x, crop=None):
    pole = Landmark("1", "pole", (x, 3, 1.3), (0.24, 0.24, 2.6), 0.05, 9, crop)
    return Map("map", [pole], ((0, 0),))


def saved(folder):
    """Return where each map's pole is, the folder's own first."""
    maps = sorted(folder.rglob("map.json"), key=lambda path: path.parent.parts)
    return [load_map(path.parent).landmarks[0].position[0] for path in maps]


@pytest.fixture
def folder(tmp_path):
    save_map(tmp_path / "maps", with_pole(10))
    return tmp_path / "maps"


def started(folder):
    keeper = MapKeeper()
    return keeper, keeper.load(folder)


def test_only_changes_are_saved_and_without_a_folder_into_one_new_one(folder, tmp_path):
    (keeper, content), before = started(folder), (folder / "map.json").stat()
    keeper.save_changes({0: content, 1: Map("map")}, folder).result()
    assert (folder / "map.json").stat().st_ino == before.st_ino and saved(folder) == [10]
    keeper = MapKeeper()
    for x in (11, 12):
        keeper.save_changes({0: with_pole(x)}, None).result()
    (new,) = tmp_path.glob("pdfnet_map_*")
    assert keeper.save({0: with_pole(13)}, None).result() == new / "map.json" and saved(new) == [13]


def test_after_clearing_only_a_request_replaces_the_earlier_map(folder):
    keeper, _ = started(folder)
    keeper.save_changes({1: with_pole(11)}, folder).result()
    assert saved(folder) == [10, 11]
    keeper.save({1: with_pole(12)}, folder).result()
    assert saved(folder) == [12, 11]


def test_a_request_does_not_replace_a_map_that_the_run_has_left(folder):
    keeper, content = started(folder)
    path = keeper.save({0: content, 1: with_pole(11)}, folder).result()
    assert saved(folder) == [10, 11] and path.parent.parent == folder


@pytest.mark.parametrize("how", ["save", "save_changes"])
def test_what_another_node_has_saved_is_kept(folder, how):
    (first, _), (second, _) = started(folder), started(folder)
    for keeper, x in ((first, 11), (second, 12), (first, 13), (second, 14)):
        getattr(keeper, how)({0: with_pole(x)}, folder).result()
    assert saved(folder) == [13, 14]


def test_another_map_and_a_users_file_are_kept(folder, tmp_path):
    keeper = MapKeeper()
    with pytest.raises(PdfnetError, match="is another map"):
        keeper.save({0: with_pole(11)}, folder).result()
    (tmp_path / "map.png").write_text("mine")
    keeper.save_changes({0: with_pole(11)}, tmp_path).result()
    assert saved(tmp_path) == [10, 11] and (tmp_path / "map.png").read_text() == "mine"


def test_a_landmark_that_is_seen_again_without_a_picture_keeps_its_crop(tmp_path):
    save_map(tmp_path, with_pole(12, b"picture"))
    keeper, content = started(tmp_path)
    mapper = Mapper(MapSettings(), content)
    tour(mapper, [look([floor(), post(12, 3)], pose(0))] * 4, world="map")
    keeper.save_changes(mapper.maps(), tmp_path).result()
    (pole,) = load_map(tmp_path).landmarks
    assert (pole.sightings, pole.crop) == (13, b"picture")


def test_a_save_that_fails_removes_no_crop(tmp_path):
    save_map(tmp_path, with_pole(12, b"picture"))
    (tmp_path / ".map.json.partial").mkdir()
    with pytest.raises(IsADirectoryError):
        save_map(tmp_path, replace(with_pole(12), landmarks=[]))
    assert load_map(tmp_path).landmarks[0].crop == b"picture"


@pytest.mark.parametrize("how", ["save", "save_changes"])
def test_a_map_that_cannot_be_saved_does_not_hold_back_the_later_ones(folder, how):
    keeper, _ = started(folder)
    (folder / ".map.json.partial").mkdir()
    maps = {0: with_pole(11), 1: with_pole(12), 2: with_pole(13)}
    with pytest.raises(IsADirectoryError):
        getattr(keeper, how)(maps, folder).result()
    assert saved(folder) == [10, 12, 13]
    (folder / ".map.json.partial").rmdir()
    getattr(keeper, how)(maps, folder).result()
    assert saved(folder) == [11, 12, 13]


def test_what_a_maps_files_lack_is_said_once(tmp_path, caplog):
    keeper, grid = MapKeeper(), Grid({(0, 0): (BLANK,), (0, 9999): (BLANK,)})
    one_spot = [(0, 0, 49, 8.4)]
    wrong = [(2 * k, 0, k * k % 7 / 7, k * k % 11 / 11) for k in range(20)]
    for fixes in (one_spot, one_spot, wrong, wrong):
        keeper.save_changes({0: replace(with_pole(11), grid=grid, fixes=fixes)}, tmp_path).result()
    for words in ("kilometres from the rest", "all from one spot", "fixes disagree"):
        assert caplog.text.count(words) == 1


def test_while_the_folder_cannot_be_written_the_working_folder_has_the_map(folder, tmp_path):
    keeper, _ = started(folder)
    (folder / ".map.json.partial").mkdir()
    for x in (11, 12):
        with pytest.raises(IsADirectoryError):
            keeper.save_changes({0: with_pole(x)}, folder).result()
    (spare,) = tmp_path.glob("pdfnet_map_*")
    assert saved(folder) == [10] and saved(spare) == [12]
