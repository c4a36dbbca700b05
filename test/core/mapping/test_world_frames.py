"""Frames that start again, jump to UTM, point down or lean; and fixes that are wrong."""

import json
from functools import cache

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from pdfnet_core.geometry.earth import Fix
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.geometry.rigid import from_euler, from_quaternion, move, rigid
from pdfnet_core.locating.settings import LocateSettings
from pdfnet_core.mapping.georeference import longitudes_and_latitudes
from pdfnet_core.mapping.grid import FREE, OCCUPIED, UNKNOWN, Grid, Marks
from pdfnet_core.mapping.level import Z_UP
from pdfnet_core.mapping.mapper import Mapper, MapSettings
from pdfnet_core.messages.builder import Messages
from pdfnet_core.messages.topics import map_topics
from pdfnet_core.outputs.map_folder import load_map, save_map
from pdfnet_core.pipeline import SpatialPipeline
from tools.sim.yard import CAMERA, MOUNTING, Box, floor, frame_items, look, pose, post, tour

HERE, THERE = ((13, 3), (15, -3), (18, 4)), ((12, -2), (16, 2))
METRES_A_DEGREE = np.array([73_171.8, 111_209.7])
UTM = pose(456_000, 5_428_000, 110, yaw=0.7)


@cache
def street(poles, frames=8, step=1):
    return [look([floor(), *(post(*at) for at in poles)], pose(step * n)) for n in range(frames)]


def told(views, matrix):
    return [view._replace(pose=matrix @ view.pose) for view in views]


def mapped(views, start=None, world="odom", **settings):
    mapper = Mapper(MapSettings(**settings), start)
    tour(mapper, views, world=world)
    return mapper


def places(content):
    return sorted(tuple(np.round(own.position[:2]).tolist()) for own in content.landmarks)


def are_near(found, true):
    return len(found) == len(true) and cdist(true, found).min(1).max() < 0.25


def free_cells(content):
    return int((content.grid.raster(8192).cells == FREE).sum())


@pytest.mark.parametrize("world", ["odom", "map", "camera_init"])
def test_a_run_that_starts_elsewhere_leaves_the_earlier_map_as_it_was(world):
    earlier = mapped(street(HERE), world=world).map()
    kept, new = mapped(street(THERE), earlier, world).maps().values()
    assert kept is earlier and places(new) == [(12, -2), (16, 2)]


def test_odometry_that_shows_nothing_known_is_not_trusted_but_a_localiser_is():
    for world, count in (("odom", 2), ("map", 1)):
        earlier = mapped(street(HERE), world=world).map()
        assert len(mapped(told(street(()), pose(0, yaw=3)), earlier, world).maps()) == count


def test_a_run_that_finds_the_landmarks_or_has_gone_on_adds_to_the_map():
    earlier = mapped(street(HERE)).map()
    (again,) = mapped(street((*HERE, (20, -2))), earlier).maps().values()
    assert [own.id for own in again.landmarks] == ["1", "2", "3", "4"]
    (further,) = mapped(told(street(THERE), pose(60)), earlier).maps().values()
    assert len(further.landmarks) == 5


@pytest.mark.parametrize("pause", [0, 9])
def test_odometry_that_starts_again_in_a_run_begins_another_map(pause):
    mapper = mapped(street(HERE))
    before = mapper.map()
    tour(mapper, street(THERE), 1.8 + pause)
    kept, new = mapper.maps().values()
    assert kept is before and len(new.landmarks) == 2


def test_a_pause_before_setting_off_does_not_settle_whether_the_map_fits():
    for world, poles, count in (("odom", HERE, 1), ("map", THERE, 2)):
        earlier = mapped(street(HERE), world=world).map()
        mapper = mapped(street(poles)[:1], earlier, world)
        tour(mapper, street(poles), 5, world)
        maps = list(mapper.maps().values())
        assert len(maps) == count and (count == 1 or maps[0] is earlier)


@pytest.mark.parametrize("world", ["odom", "lidar_odometry"])
def test_a_pause_near_the_origin_begins_no_second_map(world):
    mapper = Mapper(MapSettings())
    pipeline = SpatialPipeline(LocateSettings(), True, mapper)
    pipeline.add(CAMERA)
    pipeline.add(MOUNTING)
    for tenth, view in zip((*range(10, 14), *range(90, 94)), street((), 8, 0.3), strict=True):
        for item in frame_items(view, tenth * 10**8, world):
            pipeline.add(item)
    assert mapper.map().path
    assert len(mapper.maps()) == 1


@pytest.mark.parametrize(("world", "count"), [("odom", 1), ("lidar_odometry", 2)])
def test_only_the_lidars_poses_start_again_with_a_new_pipeline(world, count):
    mapper = mapped(street(HERE, 8, 0.2), world=world)
    tour(mapper, street((), 2), 9, world)
    assert len(mapper.maps()) == count


@pytest.mark.parametrize("frames", [1, 2, 5])
@pytest.mark.parametrize("at", [0, 4])
def test_poses_of_zero_among_utm_lose_nothing_and_add_nothing(at, frames):
    views = told(street(HERE, 18, 0.4), UTM)
    lost = [view._replace(pose=np.eye(4)) for view in views[at : at + frames]]
    others = views[:at] + views[at + frames :]
    plain = mapped(others, world="map").map()
    (content,) = mapped(views[:at] + lost + views[at + frames :], world="map").maps().values()
    assert places(content) == places(mapped(views).map())
    assert free_cells(content) > 0.9 * free_cells(plain)
    assert np.abs(np.subtract(content.path, UTM[:2, 3])).max() < 20


def test_what_was_mapped_before_the_first_fix_moves_into_utm():
    views = street(HERE, 12)
    plain = mapped(told(views, UTM)).map()
    (content,) = mapped(views[:6] + told(views[6:], UTM)).maps().values()
    assert places(content) == places(plain) and content.path[0] == plain.path[0]
    assert free_cells(content) == pytest.approx(free_cells(plain), rel=0.06)


def test_a_grid_that_moves_frees_no_unknown_strip():
    x, y = np.mgrid[0.1:6:0.2, 0.1:6:0.2].reshape(2, -1)
    grid, ground, is_ditch = Grid(), np.array([x, y, 0 * x]), abs(x - 3.1) < 0.3
    grid.add(Marks(unsure=ground[:, is_ditch], free=ground[:, ~is_ditch]))
    assert np.array_equal(grid.moved(np.eye(4)).raster(999).cells, grid.raster(999).cells)


def test_a_grid_that_moves_keeps_its_covered_cells_apart_from_the_occupied_ones():
    x, y = np.mgrid[20.1:30:0.2, 20.1:30:0.2].reshape(2, -1)
    grid, ground, is_wall = Grid(), np.array([x, y, 0 * x]), abs(y - 25.5) < 0.1
    grid.add(Marks(free=ground[:, ~is_wall], fixed=ground[:, is_wall]))
    grid.add(Marks(resting=ground[:, (abs(x - 25.6) < 1) & (y < 23)]))
    assert np.array_equal(grid.moved(np.eye(4)).raster(999).cells, grid.raster(999).cells)
    before, after = grid.around((25, 22), 1), Grid(grid.moved(UTM).tiles).raster(999)
    assert (before.cells == OCCUPIED).sum() > is_wall.sum()

    def states(places):
        columns, rows = ((move(UTM, places)[:2].T - after.origin) // after.resolution).T.astype(int)
        return set(after.cells[rows, columns].tolist())

    assert states(ground[:, is_wall] + 0.05) == {OCCUPIED}
    assert states(ground[:, (abs(x - 25.6) < 1) & (y < 23)] + 0.05) == {UNKNOWN}


def test_a_grid_with_a_far_part_is_saved_without_it_and_says_so(tmp_path, caplog):
    content = mapped(told(street(()), UTM)).map()
    free = free_cells(content)
    content.grid.tiles[0, 0] = next(iter(content.grid.tiles.values()))
    save_map(tmp_path, content)
    assert free_cells(load_map(tmp_path)) == free and "kilometres from the rest" in caplog.text


TURNS = {
    "z down": from_euler(np.pi, 0, np.pi / 2),
    "tilted by 15": from_euler(0, np.radians(15), 0),
    "tilted by 90": from_euler(np.pi / 2, 0, 0.4),
    "tilted by 160": from_euler(np.radians(160), 0, 1),
}


@pytest.mark.parametrize("said", TURNS)
def test_a_frame_that_is_not_level(said, tmp_path, caplog):
    caplog.set_level("INFO")
    turn, mapper = rigid(TURNS[said], np.array([5, -7, 3])), Mapper(MapSettings())
    survey = SpatialPipeline(LocateSettings(), True, mapper)
    survey.add(CAMERA), survey.add(MOUNTING)
    for x, view in enumerate(told(street(HERE), turn)):
        survey.add(Fix(Header(x * SECOND // 10, "base_link"), 49, 8.4 + x / METRES_A_DEGREE[0], 0))
        for item in frame_items(view, x * SECOND // 10):
            survey.add(item)
    save_map(tmp_path, mapper.map())
    content = load_map(tmp_path)
    middles = move(turn, np.c_[HERE, [1.3] * 3].T).T
    assert are_near([own.position for own in content.landmarks], middles)
    features = json.loads((tmp_path / "map.geojson").read_text())["features"]
    degrees = np.subtract([own["geometry"]["coordinates"] for own in features], (8.4, 49))
    assert are_near(degrees * METRES_A_DEGREE, HERE) and said in caplog.text

    build = Messages(lambda _, /, **fields: type("Message", (), fields), np.asarray)
    topics = map_topics(build, build.header(Header(0, "")), [], mapper.surroundings(), mapper.up)
    grid = topics["drivable"]()
    origin, q = grid.info.origin.position, grid.info.origin.orientation
    axes = from_quaternion([q.x, q.y, q.z, q.w])
    ground = move(turn, np.array([[12.9, 3, 0], [13, -3, 0.0]]).T).T - [
        origin.x,
        origin.y,
        origin.z,
    ]
    columns, rows, _ = (ground @ axes / 0.2).astype(int).T
    assert grid.data[rows, columns].tolist() == [OCCUPIED, FREE]
    assert np.allclose(axes, np.eye(3)) == (said == "z down")


def test_a_start_on_a_steep_street_is_no_tilted_frame():
    sloped = pose(0, pitch=-0.2)
    boxes = [Box("road", (-9, 90), (-9, 9), (-1, 0), sloped), post(10, 3, 2, 3, 0.14)]
    assert mapped([look(boxes, sloped)] * 3).up == Z_UP


@pytest.mark.parametrize("metres", [8, 300, 5e6])
@pytest.mark.parametrize("bad", [[0], [3, 9, 15], range(14, 20)])
def test_a_few_bad_fixes_do_not_move_the_map(bad, metres):
    x = np.arange(0, 40, 2.0)
    fixes = np.c_[x, 0 * x, 49 + 0 * x, 8.4 + x / METRES_A_DEGREE[0]]
    fixes[bad, 2] -= metres / METRES_A_DEGREE[1]
    found = longitudes_and_latitudes(np.array(HERE, float), fixes)
    assert np.allclose((found - (8.4, 49)) * METRES_A_DEGREE, HERE, atol=0.02)


def test_fixes_that_are_mostly_wrong_place_nothing():
    fixes = np.c_[np.arange(0, 40, 2), np.zeros(20), np.random.default_rng(0).random((20, 2))]
    assert np.isnan(longitudes_and_latitudes(np.array(HERE, float), fixes)).all()
