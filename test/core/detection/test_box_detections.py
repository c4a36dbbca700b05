"""From box maps, painted here as a perfect network would give them, to detections."""

import numpy as np
import pytest

from pdfnet_core.box_maps import (
    CELL,
    EGO,
    HEAT,
    OFFSET,
    PRIOR,
    UNCALIBRATED,
    UNIT_CELLS,
    BoxHead,
    BoxMaps,
)
from pdfnet_core.classes import VOID
from pdfnet_core.detection.detection import paint_instances
from pdfnet_core.detection.ego import without_ego
from pdfnet_core.detection.objects import find_objects
from pdfnet_core.engines.segmentation import Segmentation

NAMES = ("road", "pole", "Traffic_Sign", "car", "truck")
POLE, SIGN, CAR, TRUCK = 1, 2, 3, 4
HEAD = BoxHead(("traffic sign", "car", "truck"), (UNCALIBRATED,) * 3)


class Frame:
    def __init__(self):
        self.labels = np.zeros((200, 400), np.uint8)
        self.maps = BoxMaps(HEAD, np.zeros((HEAD.planes, 50, 100), np.float32))

    def add(self, name, box, chance=0.9, aside=0):
        center, size = np.add(box[:2], np.divide(box[2:], 2)) / CELL, np.divide(box[2:], CELL)
        column, row = center.astype(int) + np.array([aside, 0])
        cell = self.maps.planes[:, row, column]
        cell[:4] = *(center - (column + 0.5, row + 0.5)) / size, *np.log(size / UNIT_CELLS)
        cell[HEAT][HEAD.classes.index(name)] = np.log(chance / (1 - chance)) - PRIOR

    def find(self, wanted=NAMES[1:], **limits):
        found = Segmentation(self.labels, np.full_like(self.labels, 240), self.maps)
        planes = without_ego(found), found.confidence
        return find_objects(*planes, NAMES, wanted, box_maps=self.maps, **limits)


@pytest.fixture
def frame():
    return Frame()


def test_a_row_of_cars_is_one_box_each_and_the_nearer_owns_the_overlap(frame):
    frame.labels[100:160, 50:130], frame.labels[100:140, 130:170] = CAR, TRUCK
    frame.add("car", (110, 100, 60, 40), 0.9), frame.add("car", (50, 100, 80, 60), 0.7)
    far, near = frame.find()
    assert (far.box, near.box) == ((110, 100, 60, 40), (50, 100, 80, 60))
    assert (far.score, near.score) == pytest.approx((0.9, 0.7))
    assert np.bincount(paint_instances([far, near], (200, 400)).ravel())[1:].tolist() == [
        1600,
        4800,
    ]


def test_a_vehicles_box_grows_to_its_labels_and_a_signs_does_not(frame):
    frame.labels[0:160, 50:250], frame.labels[20:60, 300:320] = TRUCK, SIGN
    frame.add("truck", (90, 30, 120, 100)), frame.add("traffic sign", (300, 20, 20, 20), 0.8)
    truck, sign = frame.find()
    assert (truck.box, sign.box) == ((50, 0, 200, 160), (300, 20, 20, 20))
    assert truck.mask.all()


def test_a_box_grows_neither_over_another_nor_along_a_whole_row(frame):
    frame.labels[100:140] = CAR
    frame.add("car", (100, 100, 60, 40)), frame.add("car", (164, 100, 40, 40), 0.5)
    assert [own.box for own in frame.find()] == [(70, 100, 94, 40), (164, 100, 60, 40)]
    assert [own.box for own in frame.find(min_chance=0.8)] == [(70, 100, 94, 40)]


def test_a_box_does_not_grow_onto_the_bonnet(frame):
    frame.labels[100:, 100:160] = CAR
    frame.maps.planes[EGO, 40:] = 9
    frame.add("car", (100, 100, 60, 52))
    assert frame.find()[0].box == (100, 100, 60, 60)


def test_a_van_is_one_object_of_its_likelier_class(frame):
    frame.add("car", (50, 100, 80, 60), 0.6), frame.add("truck", (52, 100, 80, 60), 0.8, aside=3)
    assert [found.name for found in frame.find()] == ["truck"]
    assert frame.find(["car"]) == []


def test_the_cells_around_a_peak_outvote_it(frame):
    for aside in range(-12, 13):
        frame.add("truck", (100, 50, 160, 100), 0.7 - abs(aside) / 1000, aside)
    frame.add("truck", (130, 50, 100, 100), 0.75)
    (found,) = frame.find()
    assert found.box[2] > 140


def test_a_box_inside_a_better_one_scores_less(frame):
    frame.add("truck", (100, 50, 160, 100))
    frame.add("car", (100, 120, 40, 30), 0.5), frame.add("car", (300, 120, 40, 30), 0.5)
    head = BoxHead(HEAD.classes, ((0, 1, 0, -np.log(1.5)),) * 3)
    frame.maps = BoxMaps(head, frame.maps.planes)
    assert [own.score for own in frame.find()] == pytest.approx([0.9, 0.5, 0.4], abs=0.01)


def test_only_classes_without_boxes_come_from_regions(frame):
    frame.labels[20:150, 300:305], frame.labels[20:50, 100:130] = POLE, SIGN
    assert [found.name for found in frame.find()] == ["pole"]


def test_a_box_that_the_labels_missed_takes_its_middle(frame):
    frame.add("traffic sign", (100, 20, 20, 20))
    (found,) = frame.find(["traffic sign"])
    assert found.mask[5:15, 5:15].all() and found.mask.sum() == 100
    assert frame.find(min_area=100) and not frame.find(min_area=101)
    assert not frame.find(min_chance=0.91) and not frame.find(min_score=0.95)


def test_a_box_is_cut_to_the_frame_and_scales_with_it(frame):
    frame.add("car", (360, 100, 60, 40))
    assert frame.find()[0].box == (360, 100, 40, 40)
    frame.maps, frame.labels = frame.maps.scaled(2, 3), np.zeros((600, 800), np.uint8)
    assert frame.find()[0].box == (720, 300, 80, 120)


def test_nothing_is_found_on_the_bonnet_which_must_reach_the_frames_edge(frame):
    frame.add("traffic sign", (100, 170, 20, 20)), frame.add("car", (200, 60, 60, 40))
    frame.labels[160:, 300:305] = POLE
    frame.maps.planes[EGO, 40:] = frame.maps.planes[EGO, 10:30] = 9
    assert [found.name for found in frame.find(min_chance=0)] == ["car"]
    usable = without_ego(Segmentation(frame.labels, frame.labels, frame.maps))
    assert (usable[160:] == VOID).all() and (usable[:160] != VOID).all()


def test_noise_gives_a_bounded_list_of_sound_detections(frame):
    frame.maps.planes[:] = np.random.default_rng(0).normal(0, 30, frame.maps.planes.shape)
    frame.maps.planes[EGO] = 0
    frame.maps.planes[OFFSET] /= 100  # Or every box would leave the frame.
    found = frame.find(min_chance=0)
    assert 0 < len(found) <= 256
    assert all(d.mask.shape == frame.labels[d.window].shape == d.box[:1:-1] for d in found)
