import cv2
import numpy as np
import pytest

from pdfnet_core.detection.detection import MAX_DETECTIONS, paint_instances
from pdfnet_core.detection.objects import find_objects

NAMES = ("road", "pole", "traffic sign", "traffic light", "cone")
POLE, SIGN, LIGHT, CONE = 1, 2, 3, 4


@pytest.fixture
def labels():
    return np.zeros((375, 1242), np.uint8)


def find(labels, sure=240, **thresholds):
    return find_objects(labels, np.full_like(labels, sure), NAMES, NAMES[1:], **thresholds)


def boxes(labels, name):
    return sorted(found.box for found in find(labels, min_chance=0) if found.name == name)


def test_a_bridge_joins_no_poles(labels):
    labels[100:105, 200:900] = POLE
    labels[40:200, 300:305] = labels[60:220, 500:506] = labels[100:250, 896:900] = POLE
    assert boxes(labels, "pole") == [(300, 40, 5, 160), (500, 60, 6, 160), (896, 100, 4, 150)]


def test_a_pole_keeps_a_lamps_arm_and_loses_a_wire(labels):
    labels[50:250, 300:305] = labels[50:53, 300:330] = POLE
    labels[50:250, 600:605] = labels[50:53, 600:900] = POLE
    assert boxes(labels, "pole") == [(300, 50, 30, 200), (600, 50, 5, 200)]


def test_a_sign_cuts_no_pole_and_keeps_its_own_pixels(labels):
    labels[50:160, 300:305], labels[70:140, 270:335] = POLE, SIGN
    found = find(labels)
    assert sorted(d.box for d in found) == [(270, 70, 65, 70), (300, 50, 5, 110)]
    classes = np.array([0, *(NAMES.index(d.name) for d in found)])
    assert np.array_equal(classes[paint_instances(found, labels.shape)], labels)


def test_poles_far_apart_in_one_column_or_side_by_side_stay_two(labels):
    labels[20:70, 300:304] = labels[200:260, 300:304] = labels[200:260, 306:310] = POLE
    assert len(boxes(labels, "pole")) == 3


def test_a_leaning_pole_is_one(labels):
    cv2.line(labels, (300, 250), (330, 50), POLE, 3)
    assert [height for *_, height in boxes(labels, "pole")] == [pytest.approx(203, abs=8)]


def test_wires_slivers_and_reflections_are_no_poles(labels):
    cv2.line(labels, (100, 20), (700, 40), POLE, 2)
    cv2.line(labels, (800, 20), (1000, 220), POLE, 2)
    labels[50:250, :3] = labels[50:250, -2:] = labels[320:, 600:605] = POLE
    assert boxes(labels, "pole") == []


@pytest.mark.parametrize("label", [SIGN, LIGHT, CONE])
def test_neighbours_part_at_their_neck(labels, label):
    labels[100:140, 300:330] = labels[100:140, 334:364] = labels[116:122, 330:334] = label
    labels[140:143, 345:349] = labels[143:173, 334:364] = label
    found = sorted(boxes(labels, NAMES[label]), key=lambda box: (box[0] > 320, box[1]))
    expected = [(300, 100, 30, 40), (334, 100, 30, 40), (334, 143, 30, 30)]
    assert np.abs(np.subtract(found, expected)).max() <= 2


def test_stacked_signs_part_where_the_network_is_unsure(labels):
    labels[100:170, 300:330] = labels[100:106, 600:606] = SIGN
    confidence = np.full_like(labels, 100)
    confidence[100:130, 300:330] = confidence[135:170, 302:328] = confidence[102, 602] = 240
    found = find_objects(labels, confidence, NAMES, NAMES[1:], min_chance=0)
    assert sorted(d.box for d in found) == [
        (300, 100, 30, 30),
        (302, 135, 26, 35),
        (600, 100, 6, 6),
    ]


def test_a_light_on_the_bonnet_is_dropped_and_one_over_a_low_horizon_is_not(labels):
    labels[:350, 500:] = CONE
    labels[320:340, 300:310] = labels[320:340, 600:610] = LIGHT
    assert boxes(labels, "traffic light") == [(600, 320, 10, 20)]


def test_a_ring_is_whole_and_what_it_holds_is_found(labels):
    cv2.circle(labels, (300, 150), 50, SIGN, 6)
    labels[140:160, 290:310] = SIGN
    assert boxes(labels, "traffic sign") == [(247, 97, 107, 107), (290, 140, 20, 20)]


def test_the_score_grows_with_confidence_and_size_and_holds_across_frame_sizes(labels):
    labels[100:130, 300:330] = labels[100:106, 600:606] = CONE
    large, small = find(labels, min_chance=0)
    assert large.box[2] == 30
    assert large.score > small.score > find(labels, 150, min_chance=0)[1].score
    tripled = find(labels.repeat(3, 0).repeat(3, 1), min_chance=0)
    assert [d.score for d in tripled] == pytest.approx([large.score, small.score])


def test_min_area_counts_pixels_and_min_score_is_the_mean_confidence(labels):
    labels[100:130, 300:330] = SIGN
    assert find(labels, 204, min_area=900, min_score=0.79, min_chance=0)
    assert not find(labels, 204, min_area=901, min_chance=0)
    assert not find(labels, 204, min_score=0.81, min_chance=0)


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (300, 2), (120, 400)])
def test_noise_gives_a_bounded_list_of_sound_detections(shape):
    noise = np.random.default_rng(0).integers(0, 5, shape, np.uint8)
    found = find(noise, min_chance=0)
    assert len(found) <= MAX_DETECTIONS
    assert np.count_nonzero(paint_instances(found, shape)) == sum(d.mask.sum() for d in found)
    assert all((noise[d.window][d.mask] == NAMES.index(d.name)).all() for d in found)
