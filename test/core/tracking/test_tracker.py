import numpy as np

from helpers import street
from pdfnet_core.detection.detection import Detection
from pdfnet_core.images import list_images, read_rgb
from pdfnet_core.tracking.tracker import Tracker

SHAPE, TICK = (375, 1242), 100_000_000


def pole(x, name="pole"):
    return Detection(name, 0.9, (round(x), 100, 4, 90))


def ids(frames, stamps=None):
    tracker, stamps = Tracker(), stamps or range(len(frames))
    return [
        [d.id for d in tracker.update(f, s * TICK, SHAPE)]
        for f, s in zip(frames, stamps, strict=True)
    ]


def test_a_pole_that_moves_further_than_its_width_keeps_its_id():
    assert ids([[pole(621 + 720 * 4 / z)] for z in range(20, 5, -1)]) == [["1"]] * 15


def test_ids_survive_a_sharp_turn():
    frames = [[pole(x - 35 * max(0, t - 3)) for x in (500, 590, 800, 930)] for t in range(10)]
    assert ids(frames) == [["1", "2", "3", "4"]] * 10


def test_a_short_miss_keeps_the_id_and_a_long_one_does_not():
    assert ids([[pole(700)]] * 2 + [[]] * 3 + [[pole(700)]])[-1] == ["1"]
    assert ids([[pole(700)]] * 2 + [[]] * 9 + [[pole(700)]] * 2)[-1] == ["2"]


def test_a_flicker_is_held_back_and_a_newcomer_shows_from_its_second_frame():
    assert ids([[], [pole(100)], [], [], [pole(900)], [pole(900)]]) == [[]] * 5 + [["1"]]


def test_classes_do_not_mix():
    assert ids([[pole(700)], *[[pole(700, "traffic sign")]] * 2]) == [["1"], [], ["2"]]


def test_a_van_that_is_a_car_and_then_a_truck_keeps_its_id():
    assert ids([[pole(700, name)] for name in ("car", "truck", "car")]) == [["1"]] * 3


def car(left, width=120):
    return Detection("car", 0.9, (left, 150, width, 80))


def test_a_hidden_car_keeps_its_id_for_a_second():
    assert ids([[car(700)]] * 3 + [[]] * 8 + [[car(710)]])[-1] == ["1"]
    assert ids([[car(700)]] * 3 + [[]] * 12 + [[car(700)]] * 2)[-1] == ["2"]


def test_a_car_that_is_covered_from_one_side_does_not_pass_its_id_to_another():
    covered = [[car(700, width)] for width in (160, 160, 160, 110, 60)]
    assert ids(covered + [[]] * 4 + [[car(550, 60)]] * 2)[-1] == ["2"]


def test_one_box_around_two_vehicles_takes_the_id_of_the_nearer():
    far, near = (Detection("car", 0.9, box) for box in ((700, 150, 130, 90), (790, 150, 90, 125)))
    assert ids([[far, near]] * 3 + [[Detection("car", 0.9, (700, 150, 180, 125))]])[-1] == ["2"]


def test_a_slim_person_who_passes_fast_is_reported_under_one_id():
    frames = [[pole(621 + 720 * 4 / z, "person")] for z in range(20, 5, -1)]
    assert ids(frames) == [["1"]] * 15


def test_time_jumping_back_starts_anew_and_standing_still_does_not():
    assert ids([[pole(700)]] * 4, [5, 6, 0, 1]) == [["1"], ["1"], ["2"], ["2"]]
    assert ids([[pole(700)]] * 3, [0, 0, 0]) == [["1"]] * 3


def ids_over(pictures):
    tracker, seen = Tracker(), []
    for index, rgb in enumerate(pictures):
        tracker.see(rgb)
        seen += [found.id for found in tracker.update([pole(700)], index * TICK, SHAPE)]
    return seen


def test_another_scene_starts_anew_and_a_turn_or_a_blank_frame_does_not():
    turned, other = np.roll(street(), 20, 1), street()[::-1].copy()
    assert ids_over([street(), turned, other, 0 * other, other]) == ["1", "1", "2", "2", "2"]


def test_a_real_drive_is_one_scene(data):
    assert set(ids_over(map(read_rgb, list_images(data / "kitti_clip")[::3]))) == {"1"}


def test_a_row_of_posts_that_appears_at_once_keeps_its_ids():
    """Each post moves nearly to where its neighbour was."""
    wide, tracker, shown = street(1600, 375), Tracker(), []
    for frame in range(6):
        tracker.see(wide[:, 24 * frame :][:, :1242])
        posts = [pole(x - 24 * frame) for x in (560, 586, 612, 638)] if frame else []
        shown.append([own.id for own in tracker.update(posts, frame * TICK, SHAPE)])
    assert shown[2:] == [["1", "2", "3", "4"]] * 4


def shown_newcomers(paths):
    """Return in how many pictures after the first a thing that only that one has is reported."""
    tracker, shown = Tracker(), []
    for index, rgb in enumerate(map(read_rgb, paths)):
        tracker.see(rgb)
        shown += tracker.update([pole(300, f"thing {index}")], index * TICK, rgb.shape[:2])
    return len(shown) - 1


def test_photographs_lose_nothing_and_a_film_loses_its_flickers(data):
    assert shown_newcomers(list_images(data / "camvid/train")[70:110]) == 39
    assert shown_newcomers(list_images(data / "kitti_semantics/training/image_2")[:30]) == 29
    assert shown_newcomers(list_images(data / "kitti_clip")[:15]) == 0
