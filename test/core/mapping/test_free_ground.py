"""Free ground has been seen to be free, and a landmark goes only when it is seen to be gone."""

import numpy as np
import pytest

from pdfnet_core.classes import CITYSCAPES, VOID
from pdfnet_core.mapping.grid import FREE, OCCUPIED, UNKNOWN
from pdfnet_core.mapping.mapper import Mapper, MapSettings
from pdfnet_core.outputs.map_folder import load_map, save_map
from tools.sim.yard import Box, floor, look, pose, post, tour

with_and_without_lidar = pytest.mark.parametrize("camera_only", [False, True])


def mapped(views, **settings):
    mapper = Mapper(MapSettings(**settings))
    tour(mapper, views)
    return mapper


def along(boxes, xs, y=0, z=0, **options):
    return [look(boxes, pose(x, y, z), **options) for x in xs]


def states(raster, x, y):
    """Return what the cells between the given metres hold."""
    (left, right), (bottom, top) = (
        ((np.array(side) - origin) / raster.resolution).round().astype(int).clip(0)
        for side, origin in zip((x, y), raster.origin, strict=True)
    )
    return set(raster.cells[bottom:top, left:right].ravel().tolist()) or {UNKNOWN}


@with_and_without_lidar
@pytest.mark.parametrize(
    "thing",
    [
        Box("person", (9.1, 9.5), (-0.8, 0.8), (0, 0.25)),
        Box("bicycle", (9.1, 9.7), (-0.8, 0.8), (0, 0.06)),
        Box("fence", (9.1, 9.14), (0.08, 0.12), (0, 0.2)),
        post(9.1, 0.1, height=0.3, width=0.04),
    ],
    ids=lambda thing: thing.name,
)
def test_a_low_or_thin_thing_occupies_free_ground_at_once(thing, camera_only):
    clear, blocked = (look(own, pose(0), ring_rows=9) for own in ([floor()], [floor(), thing]))
    mapper = mapped([clear] * 6 + [blocked], camera_only=camera_only)
    assert OCCUPIED in states(mapper.surroundings(), (8.8, 9.6), (0, 0.2))
    assert states(mapper.map().grid.raster(512), (8.8, 9.6), (0, 0.2)) != {FREE}
    assert OCCUPIED not in states(mapper.surroundings(), (5, 8.6), (-2, 2))


@with_and_without_lidar
def test_a_lying_person_stays_when_under_the_pictures_edge_and_goes_when_gone(camera_only):
    boxes = [floor(), Box("person", (9, 9.5), (-0.8, 0.8), (0, 0.25))]
    clear = along([floor()], [0]) * 3
    mapper = mapped(clear + along(boxes, range(8)), camera_only=camera_only)
    assert OCCUPIED in states(mapper.surroundings(), (8.8, 9.6), (-0.4, 0.4))
    mapper = mapped(clear + along(boxes, [0]) * 9 + clear[:1], camera_only=camera_only)
    assert states(mapper.surroundings(), (8, 11), (-1, 1)) == {FREE}


def test_a_label_that_spills_onto_the_road_behind_occupies_nothing_there():
    view = look([floor(), Box("person", (7, 7.3), (1, 1.5), (0, 1.8))], pose(0))
    person = CITYSCAPES.names.index("person")
    view.labels[np.roll(view.labels == person, 2, axis=1)] = person
    assert OCCUPIED not in states(mapped([view] * 2).surroundings(), (8.4, 20), (-4, 4))


@with_and_without_lidar
def test_no_mapped_pole_stands_on_a_free_cell(camera_only):
    boxes = [floor(), *(post(x, y, width=0.14) for x, y in ((12.3, 2.5), (14.5, -3.1)))]
    content = mapped(along(boxes, np.arange(0, 9, 0.5)), camera_only=camera_only).map()
    raster = content.grid.raster(512)
    columns, rows = ((content.landmark_places() - raster.origin) / 0.2).astype(int).T
    assert raster.cells[rows, columns].tolist() == [OCCUPIED] * 2


@with_and_without_lidar
def test_void_pixels_neither_free_nor_occupy(camera_only):
    view = look([floor()], pose(0))
    view.labels[:, 152:168] = VOID
    raster = mapped([view] * 3, camera_only=camera_only).surroundings()
    assert states(raster, (8, 12), (-0.2, 0.2)) == {UNKNOWN}
    assert states(raster, (8, 10), (1, 2)) == {FREE}


@pytest.mark.parametrize("ring_rows", [2, 7])
@pytest.mark.parametrize(("grade", "yaw"), [(0.15, 0), (0.22, 0), (0.15, 0.5), (-0.08, 0)])
def test_a_ramp_is_free_and_what_stands_on_it_is_not(grade, yaw, ring_rows):
    sloped = pose(9, yaw=yaw, pitch=-np.arctan(grade))
    boxes = [
        Box("road", (-50, 0), (-50, 50), (-1, 0), pose(9, yaw=yaw)),
        Box("road", (0, 60), (-50, 50), (-1, 0), sloped),
        Box("wall", (0, 0.5), (-0.5, 0.5), (-0.3, 1), pose(14, 4, 5 * grade)),
    ]
    raster = mapped(along(boxes, (0, 1, 2), ring_rows=ring_rows)).surroundings()
    assert OCCUPIED not in states(raster, (5, 22), (-3, 2))
    assert FREE in states(raster, (15, 20), (-1, 1))
    assert OCCUPIED in states(raster, (13.8, 14.6), (3.4, 4.6))


def test_a_crate_that_is_labelled_road_is_no_ramp():
    crate = Box("road", (12, 12.8), (-0.6, 0.6), (0, 0.6))
    raster = mapped(along([floor(), crate], [0], ring_rows=4)).surroundings()
    assert OCCUPIED in states(raster, (11.8, 13), (-0.4, 0.4))


@with_and_without_lidar
def test_the_live_grid_is_the_vehicles_level_also_in_a_loaded_map(camera_only, tmp_path):
    lower = [floor(), post(13, 3, height=2.5), Box("wall", (16, 16.4), (-2, 2), (0, 2.5))]
    upper = [floor(2.8), post(13, 3, 2.8, height=2.5)]
    mapper = mapped(along(lower, range(8)), camera_only=camera_only)
    save_map(tmp_path, mapper.map())
    mapper = Mapper(mapper.settings, load_map(tmp_path))
    tour(mapper, along(upper, np.arange(0, 9, 0.7), z=2.8), 10)
    assert states(mapper.surroundings(), (15.6, 16.4), (-1, 1)) == {FREE}
    tour(mapper, along(lower, [3]) * 3, 20)
    assert OCCUPIED in states(mapper.surroundings(), (15.6, 16.4), (-1, 1))


@with_and_without_lidar
def test_the_levels_of_one_drive_are_saved_apart(camera_only, tmp_path):
    lower = [floor(), post(13, 3, height=2.5), Box("wall", (16, 16.4), (-2, 2), (0, 2.5))]
    upper = [floor(2.8), post(13, 3, 2.8, height=2.5)]
    mapper = mapped(along(lower, range(8)), camera_only=camera_only)
    tour(mapper, along(upper, np.arange(0, 9, 0.7), z=2.8), 10)
    save_map(tmp_path, mapper.map())
    content = load_map(tmp_path)
    assert [round(own.position[2]) for own in content.landmarks] == [1, 4]
    below, above = (states(content.grid.raster(512, n), (15.6, 16.4), (-1, 1)) for n in (0, 1))
    assert OCCUPIED in below and above == {FREE} and (tmp_path / "drivable_2.yaml").exists()


def blinded(view):
    return view._replace(labels=np.full_like(view.labels, VOID))


@with_and_without_lidar
@pytest.mark.parametrize(
    ("later", "stays"),
    [
        (lambda: look([floor()], pose(5)), False),
        (lambda: look([floor(), Box("building", (20, 22), (-9, 9), (0, 9))], pose(5)), False),
        (lambda: look([floor(), Box("building", (10, 11), (0, 9), (0, 9))], pose(5)), True),
        (lambda: look([floor(), Box("vegetation", (13, 13.2), (0, 9), (0, 3))], pose(5)), True),
        (lambda: look([floor(3)], pose(2, 0, 3)), True),
        (
            lambda: look([floor(-3), Box("building", (0, 40), (-9, 9), (-0.3, 0))], pose(2, 0, -3)),
            True,
        ),
        (lambda: blinded(look([floor()], pose(5))), True),
    ],
    ids=["gone", "gone before a house", "house", "hedge", "above", "below", "covered lens"],
)
def test_a_landmark_is_dropped_only_in_plain_view(later, stays, camera_only):
    mapper = mapped(along([floor(), post(14, 3)], np.arange(0, 9, 0.5)), camera_only=camera_only)
    assert len(mapper.map().landmarks) == 1
    tour(mapper, [later()] * 27, 10)
    assert len(mapper.map().landmarks) == stays


@pytest.mark.parametrize("speed", [(0.5, 0), (0, 0.12), (-0.14, 0), (0, -0.12)])
def test_a_pole_that_is_carried_is_no_landmark(speed):
    def view(step):
        x, y = np.add((16, 2.5), np.multiply(speed, step))
        bearer = Box("person", (x + 0.13, x + 0.4), (y - 0.4, y + 0.4), (0, 1.8))
        return look([floor(), post(x, y, height=2.2), bearer], pose(0.7 * step))

    assert not mapped(map(view, range(12))).map().landmarks


@pytest.mark.parametrize("others", [(), ((14, -3), (16, 4))])
@pytest.mark.parametrize("step", [0.005, 0.015])
def test_a_pole_that_creeps_is_no_landmark(step, others):
    standing = [floor(), *(post(*at) for at in others)]
    views = (look([*standing, post(12, 0.5 + step * n)], pose(0)) for n in range(100))
    assert len(mapped(views).map().landmarks) == len(others)


@pytest.mark.parametrize(
    ("poles", "drift"),
    [
        (((12, 2),), lambda n: pose(0, 0.004 * n)),
        (((12, 2), (13, -3), (14, 4)), lambda n: pose(0, yaw=0.0003 * n)),
    ],
)
def test_poses_that_creep_take_no_landmark_away(poles, drift):
    view = look([floor(), *(post(*at) for at in poles)], pose(0))
    landmarks = mapped(view._replace(pose=drift(n)) for n in range(100)).map().landmarks
    assert sorted(int(own.id) for own in landmarks) == [*range(1, len(poles) + 1)]


@pytest.mark.parametrize("has_pictures", [True, False])
def test_a_frozen_picture_frees_nothing_unless_the_vehicle_stands(has_pictures):
    view = look([floor(), Box("building", (9, 30), (4, 9), (0, 4)), post(9, -3)], pose(0))
    view = view._replace(rgb=np.dstack([view.labels * 9] * 3) if has_pictures else None)
    mapper = Mapper(MapSettings(camera_only=True))
    frames = tour(mapper, [view] * 3 + [view._replace(pose=pose(x)) for x in range(1, 9)])
    assert ["frozen" in own.blind for own in frames] == [False] * 3 + [True] * 8
    assert states(mapper.surroundings(), (14.4, 25), (-2, 2)) == {UNKNOWN}
    assert not any(own.blind for own in tour(mapper, along([floor()], range(4)), 10))


def test_classes_match_in_any_spelling_and_a_model_without_roads_is_told(caplog):
    views = along([floor(), post(12, 3)], range(5))
    mapper = mapped(views)
    tour(mapper, views, 10, names=[name.title() for name in CITYSCAPES.names])
    (pole,) = mapper.map().landmarks
    assert pole.sightings == 10 and not mapper.no_grid
    tour(mapper, views, 20, names=["lawn", "path", *CITYSCAPES.names[2:]])
    assert caplog.text.count("no class 'road' or 'sidewalk'; set drivable to some of: lawn") == 1
