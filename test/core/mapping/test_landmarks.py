"""Kinds, ids and verdicts, from sightings that are stated directly. Each drive starts from disk."""

import math
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from pdfnet_core.detection.detection import Detection
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.mapping.builder import MapBuilder, Observation
from pdfnet_core.mapping.level import Z_UP
from pdfnet_core.mapping.map import Map
from pdfnet_core.mapping.sightings import Bearing, Estimate, Sighting
from pdfnet_core.messages.topics import map_topics
from pdfnet_core.outputs.map_folder import load_map, save_map
from pdfnet_core.outputs.verdicts import Verdict, apply_verdicts
from tools.sim.yard import pose


def sign(kind=None, z=2.0, x=10.0, name="traffic sign", azimuth=0.0, score=1):
    found = Detection(name, score, (0, 0, 9, 9), kind=kind, kind_score=kind and 0.9)
    bearing = Bearing(found, azimuth, 0.01, 0.06, 0, 0.1, False, False)
    return Sighting(bearing, Estimate(x, 3, 0.01, 0, 0.01), z - 0.3, z + 0.3, 0.6, (0, 0, 1.5))


def drive(frames, start=None, second=100, is_in_plain_view=False):
    builder = MapBuilder(start or Map("map"), 0)
    for index, sightings in enumerate(frames):
        seen = Observation((0, 0, 1.5), sightings, lambda own: [is_in_plain_view] * len(own), None)
        builder.add(seen._replace(stamp_ns=(second + index) * SECOND), 4)
    save_map(Path("map"), builder.map())
    return load_map(Path("map"))


def kinds(content):
    return [own.kind for own in sorted(content.landmarks, key=lambda own: own.position[2])]


@pytest.mark.parametrize(("score", "needed"), [(0.9, 4), (0.55, 6), (0.32, 10)])
def test_a_doubtful_sign_needs_more_sightings(score, needed):
    assert not drive([[sign(score=score)]] * (needed - 1)).landmarks
    assert len(drive([[sign(score=score)]] * needed).landmarks) == 1


def test_a_kind_is_a_vote_and_a_misreading_makes_no_twin():
    frames = [[sign(kind)] for kind in [None] * 3 + ["stop"] * 4 + ["yield"] * 2 + ["stop"] * 4]
    (found,) = drive(frames).landmarks
    assert (found.kind, found.kind_score, found.sightings) == ("stop", pytest.approx(0.72), 13)


@pytest.mark.parametrize("read", [["stop", "yield"] * 4, ["stop"] + [None] * 7, [None] * 8])
def test_an_unsure_vote_gives_no_kind(read):
    (found,) = drive([[sign(kind)] for kind in read]).landmarks
    assert found.kind is found.kind_score is None and "kind" not in Path("map/map.json").read_text()


def test_signs_on_one_pole_stay_apart_and_sightings_without_a_kind_join_their_own():
    far, near = [sign(z=2), sign(z=2.6)], [sign("stop", 2), sign("yield", 2.6)]
    content = drive([far] * 5 + [near] * 6)
    later = drive([[sign(z=2.6)]] * 7, content)
    assert kinds(content) == kinds(later) == ["stop", "yield"]
    before = {own.kind: own.sightings for own in content.landmarks}
    assert {own.kind: own.sightings - before[own.kind] for own in later.landmarks} == {
        "stop": 0,
        "yield": 7,
    }


def test_signs_side_by_side_or_back_to_back_stay_apart():
    assert len(drive([[sign("stop"), sign("yield", x=10.3)]] * 5).landmarks) == 2
    content = drive([[sign("no entry", azimuth=math.pi)]] * 20, drive([[sign("stop")]] * 5))
    assert sorted(kinds(content)) == ["no entry", "stop"]


def test_a_later_drive_outvotes_a_sign_that_was_replaced():
    content = drive([[sign("speed limit 30")]] * 14, drive([[sign("speed limit 50")]] * 40))
    assert kinds(content) == ["speed limit 30"]


def test_a_kind_reaches_the_topics_builder():
    build = SimpleNamespace(landmarks=lambda header, placed, matrix: placed)
    landmarks = drive([[sign("stop")]] * 5).landmarks
    (placed,) = map_topics(build, Header(0, "map"), landmarks, None)["landmarks"]()
    assert (placed.detection.kind, placed.detection.kind_score) == ("stop", 0.9)


def test_ids_and_times_last_and_the_id_of_what_has_gone_is_not_used_again():
    first = drive([[sign(), sign(x=15)]] * 5)
    second = drive([[sign()]] * 30, first, 1000, is_in_plain_view=True)
    third = drive([[sign(), sign(x=20)]] * 5, second, 2000)
    assert [[own.id for own in content.landmarks] for content in (second, third)] == [
        ["1"],
        ["1", "3"],
    ]
    kept = third.landmarks[0]
    assert (kept.first_seen_ns, kept.last_seen_ns) == (100 * SECOND, 2004 * SECOND)
    assert first.id == third.id != drive([[sign(x=11)]] * 5).id


def test_a_rejected_landmark_swallows_its_sightings_and_is_never_missed():
    content, _ = apply_verdicts(drive([[sign()]] * 5), [Verdict("1", "rejected")])
    for frames in ([[sign("stop", x=10.1)]] * 9, [[]] * 40, [[sign()]] * 9):
        content = drive(frames, content, is_in_plain_view=True)
        assert not content.landmarks and [own.id for own in content.rejected] == ["1"]


def test_a_later_drive_merges_no_id_away():
    first = drive([[sign(), sign(x=11)]] * 5)
    near = [first.landmarks[0], replace(first.landmarks[1], position=(10.2, 3, 2))]
    later = drive([[sign(x=10.1)]] * 9, replace(first, landmarks=near))
    assert [own.id for own in later.landmarks] == ["1", "2"]


def test_a_twin_beside_a_rejected_landmark_is_rejected_with_it():
    content, _ = apply_verdicts(drive([[sign()]] * 5), [Verdict("1", "rejected")])
    landmarks = MapBuilder(drive([[sign(x=11)]] * 5, content), 0).landmarks
    (twin,) = landmarks
    twin.is_loaded, twin.seen_in = False, 1
    assert landmarks.merge_twins([twin], 1.2) and not landmarks.believed()


def test_rejecting_a_twin_leaves_the_other():
    twins = drive([[sign("stop"), sign("yield", x=10.2)]] * 5)
    content = drive([[sign(x=10.15)]] * 9, apply_verdicts(twins, [Verdict("2", "rejected")])[0])
    assert [(own.id, own.sightings) for own in content.landmarks] == [("1", 14)]


@pytest.mark.parametrize(
    "verdict",
    [Verdict("1", "confirmed"), Verdict("1", "corrected", "billboard", "", (13.0, 3.0, 2.0))],
)
def test_later_sightings_join_a_reviewed_landmark_and_do_not_change_it(verdict):
    content, (stated,) = apply_verdicts(drive([[sign("stop")]] * 5), [verdict])
    as_stated = sign("yield", x=stated.position[0], name=stated.name)
    (found,) = drive([[sign("yield", x=10.1)]] * 20 + [[as_stated]] * 3, content).landmarks
    assert found.description == stated.description and found.sightings == 28
    assert found.detected.kind == "yield" and found.review == verdict.verdict


def test_verdicts_and_the_maps_id_move_with_it_into_another_frame():
    verdicts = [Verdict("1", "corrected", position=(11, 3, 2)), Verdict("2", "rejected")]
    content, _ = apply_verdicts(drive([[sign(), sign(x=15)]] * 5), verdicts)
    moved = MapBuilder(content, 0).moved(pose(100), "utm", Z_UP).map()
    assert [own.position[0] for own in (*moved.landmarks, *moved.rejected)] == [111, 115]
    assert (moved.id, moved.next_id, moved.reviews) == (content.id, 3, 1)
