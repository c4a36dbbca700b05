"""Rendered drives with true labels, so that the truth of the map is known. -s shows the figures."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from pdfnet_core.classes import CITYSCAPES
from pdfnet_core.detection.detection import DEFAULT_CLASSES
from pdfnet_core.detection.objects import find_objects
from pdfnet_core.mapping.grid import FREE, OCCUPIED, UNKNOWN
from pdfnet_core.mapping.mapper import Mapper, MapSettings
from tools.sim import survey
from tools.sim.solid import GROUND, Solid
from tools.sim.street import Street
from tools.sim.survey import TO_MAP, judge, shoot

METRES = range(0, 50, 2)


@cache
def street():
    made = Street(0)
    for kind, center, half in (
        ("vegetation", (0, GROUND - 3.6, 20), (3, 0.9, 1.5)),  # A branch over the road.
        ("vegetation", (-4, GROUND - 0.5, 34), (0.5, 0.5, 2)),  # A hedge on it.
    ):
        made.solids.append(Solid(kind, np.array(center), np.array(half), np.zeros(3)))
    return made


@cache
def shots(aside=0.0):
    return [shoot(street(), ahead, aside) for ahead in METRES]


def drive(shots, mapper=None, start=0, shift=lambda index: (0, 0, 0), **settings):
    return survey.drive(shots, mapper or Mapper(MapSettings(**settings)), start, shift)


def cell(mapper, x, y, live=False):
    raster = mapper.surroundings() if live else mapper.grid.raster(8192)
    column, row = ((np.array([x, y]) - raster.origin) / raster.resolution).astype(int)
    return raster.cells[row, column]


def with_solid(shot_at, solid):
    changed = Street(0)
    changed.solids = [*street().solids, solid]
    return shoot(changed, shot_at, 0)


def test_a_second_pass_in_another_lane_adds_no_twins():
    mapper, rng = drive(shots()), np.random.default_rng(0)
    first = {own.id: own.sightings for own in mapper.map().landmarks}
    drive(shots(-2.5), mapper, 100, lambda _: np.array([0.07, -0.07, 0]) + rng.normal(0, 0.03, 3))
    verdict = judge(street(), shots() + shots(-2.5), mapper.map().landmarks)
    print(verdict)
    assert min(verdict.precision, verdict.recall) >= 0.95 and verdict.twins == 0
    later = {own.id: own.sightings for own in mapper.map().landmarks}
    assert sum(later[id_] > count for id_, count in first.items()) > 0.9 * len(first)


def test_a_second_pass_from_the_origin_is_joined_to_the_first():
    mapper = drive(shots())
    drive(shots(-2.5)[:1], mapper, 1000)
    assert len(mapper.maps()) == 2
    drive(shots(-2.5)[1:], mapper, 1001)
    assert len(mapper.maps()) == 1


def test_sizes_and_heights_are_the_whole_things():
    poles = [s for s in street().solids if s.kind == "pole"]
    errors = []
    for own in drive(shots()).map().landmarks:
        if own.name == "pole":
            true = min(poles, key=lambda s: np.linalg.norm((TO_MAP @ s.center - own.position)[:2]))
            errors.append([own.position[2] + true.center[1], own.size[2] - 2 * true.half[1]])
    # Cars and trees hide a part of some from first to last.
    assert len(errors) > 8 and np.median(np.abs(errors), 0).max() < 0.1


def test_the_camera_alone_finds_them_if_it_moves():
    """It sees too little of those at the start, and those far past the end lie nearly ahead."""
    landmarks = drive(shots(), camera_only=True).map().landmarks
    verdict = judge(street(), shots(), landmarks, 0.5)
    assert verdict.precision == 1 and verdict.twins == 0
    passed = [s for s in street().solids if s.kind in DEFAULT_CLASSES and 20 < s.center[2] < 60]
    assert sum(20 < own.position[0] < 60 for own in landmarks) == len(passed) == 10
    assert not drive(shots()[:1] * 12, camera_only=True).map().landmarks
    assert drive(shots()[:1] * 12).map().landmarks


def test_the_camera_alone_bears_poses_that_slide_sideways():
    mapper = drive(shots(), shift=lambda index: (0, 0.3 * np.sin(index / 4), 0), camera_only=True)
    verdict = judge(street(), shots(), mapper.map().landmarks, 1)
    assert verdict.precision >= 0.95 and verdict.recall >= 0.6


def test_what_moves_and_what_has_gone_are_dropped():
    def post(z):
        return Solid("pole", np.array([2.0, 0.4, z]), np.array([0.08, 1.25, 0.08]), np.zeros(3))

    def on_the_road(mapper):
        return [own for own in mapper.map().landmarks if -2.5 < own.position[1] < 0]

    assert not on_the_road(drive([with_solid(at, post(12 + 0.6 * at)) for at in METRES[:8]]))
    mapper = drive([with_solid(at, post(27)) for at in METRES[:5]])
    assert len(on_the_road(mapper)) == 1
    for start in (100, 200):
        drive(shots()[:12], mapper, start)
    assert not on_the_road(mapper)


@pytest.mark.parametrize(("light_ahead", "is_mapped"), [(12, False), (17, True)])
def test_a_light_on_a_van_is_not_mapped_but_one_that_shows_above_it_is(light_ahead, is_mapped):
    scene = Street(0)
    scene.solids = [
        Solid("car", np.array([0, GROUND - 0.9, 13.8]), np.array([0.9, 0.9, 2]), np.zeros(3)),
        Solid(
            "traffic light",
            np.array([0, GROUND - 2.05, light_ahead]),
            np.array([0.15, 0.25, 0.15]),
            np.zeros(3),
        ),
    ]
    views = [shoot(scene, ahead / 4, 0) for ahead in range(6)]
    assert all([found.name for found in view.detections] == ["traffic light"] for view in views)
    assert len(drive(views).map().landmarks) == is_mapped


@pytest.mark.parametrize("lasting", [True, False])
@pytest.mark.parametrize("metres", [2, 300])
def test_a_jump_of_the_pose_makes_no_twins(lasting, metres):
    def shift(index):
        return (0, metres * (index == 12 or (lasting and index > 12)), 0)

    plain, jumped = drive(shots()), drive(shots(), shift=shift)
    assert abs(len(jumped.map().landmarks) - len(plain.map().landmarks)) <= 1
    if not lasting:
        assert judge(street(), shots(), jumped.map().landmarks).precision >= 0.95
        assert jumped.grid.tiles.keys() == plain.grid.tiles.keys()


def test_a_drive_that_loops_keeps_its_landmarks():
    mapper = drive(shots())
    first = [own.id for own in mapper.map().landmarks]
    assert [own.id for own in drive(shots(), mapper).map().landmarks] == first


@pytest.mark.parametrize("settings", [{}, {"camera_only": True, "camera_height": GROUND}])
def test_a_branch_overhead_is_free_and_a_hedge_is_not(settings):
    mapper = drive(shots(), **settings)
    assert {cell(mapper, x, 0) for x in np.arange(8, 50, 0.2)} == {FREE}
    assert OCCUPIED in {cell(mapper, 32 + ahead, 4) for ahead in (-0.1, 0.1, 0.3)}
    assert cell(mapper, 34, 4) != FREE and cell(mapper, 1, 0) == UNKNOWN


def test_a_passing_car_blocks_the_live_grid_and_leaves_no_trail():
    car = Solid("car", np.array([0, 0.9, 12.0]), np.array([0.9, 0.7, 2]), np.zeros(3))
    mapper = drive(shots()[:1] * 3 + [with_solid(0, car)] * 5)
    assert cell(mapper, 10.1, 0, live=True) == OCCUPIED and cell(mapper, 10.1, 0) != OCCUPIED


def test_a_sign_on_a_vehicle_is_no_landmark():
    shot = shots()[0]
    labels = shot.labels.copy()
    labels[120:300, 500:700], labels[200:230, 590:620] = 14, 7
    found = find_objects(labels, np.full_like(labels, 255), CITYSCAPES.names, DEFAULT_CLASSES)
    assert any(own.box[0] == 590 for own in found)
    mapped = drive([replace(shot, labels=labels, detections=found)] * 6).map().landmarks
    assert mapped and not [own for own in mapped if abs(own.position[1]) < 2]


def test_without_the_cameras_height_it_says_how_to_get_a_grid(caplog):
    assert not drive(shots()[:4], camera_only=True).grid.tiles
    assert caplog.text.count("set camera_height") == 1
