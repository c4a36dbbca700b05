import json
from pathlib import Path

from helpers import pdfnet
from pdfnet_core.outputs.live_map import LiveMap, LiveMapSettings
from pdfnet_core.outputs.map_folder import load_map
from tools.sim.yard import floor, look, pose, post, tour

FOLDER = Path("map")


def drive(live, seconds, *places):
    view = look([floor(), *(post(*place) for place in places)], pose(0))
    tour(live.mapper, [view] * 5, seconds, "map")


def review(**by_verdict):
    verdicts = [{"id": id_, "verdict": verdict} for verdict, id_ in by_verdict.items()]
    Path("v.json").write_text(json.dumps({"map_id": load_map(FOLDER).id, "verdicts": verdicts}))
    assert pdfnet("review", FOLDER, "v.json") == 0


def states(landmarks):
    return sorted((own.id, own.review, own.sightings) for own in landmarks)


def test_a_running_nodes_saves_and_reviews_keep_each_other():
    live, posts = LiveMap(LiveMapSettings(map_folder="map")), [(12, 3), (14, -3)]
    drive(live, 1, *posts)
    live.save_and_wait()
    drive(live, 1.5, *posts, (16, 1))
    review(rejected="1")
    review(confirmed="2")
    for seconds in (2, 2.5):
        live.save_and_wait()
        drive(live, seconds, *posts, (16, 1))
    assert states(load_map(FOLDER).landmarks) == [("2", "confirmed", 15), ("3", None, 10)]

    live._saved_at -= 60
    live.save_when_due()
    live._saving.result()
    live.save_when_due()
    assert states(live.mapper.believed()) == [("2", "confirmed", 20), ("3", None, 15)]

    review(unreviewed="1", rejected="3")
    drive(live, 3, *posts, (16, 1))
    live.close()
    assert states(load_map(FOLDER).landmarks) == [("1", None, 25), ("2", "confirmed", 25)]
    assert list(Path().rglob("map.json")) == [FOLDER / "map.json"]


def test_an_edit_by_hand_is_not_taken_for_a_review():
    live = LiveMap(LiveMapSettings(map_folder="map"))
    drive(live, 1, (12, 3))
    live.save_and_wait()
    review(confirmed="1")
    edited = (FOLDER / "map.json").read_text().replace('"sigma"', '"asset": 7, "sigma"')
    (FOLDER / "map.json").write_text(edited)
    drive(live, 1.5, (12, 3))
    live.close()
    assert (FOLDER / "map.json").read_text() == edited and len(list(FOLDER.rglob("map.json"))) == 2
