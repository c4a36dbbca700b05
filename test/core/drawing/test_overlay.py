import itertools
from dataclasses import replace

import numpy as np
import pytest

from pdfnet_core.classes import CITYSCAPES, VOID
from pdfnet_core.detection.detection import Detection
from pdfnet_core.drawing.layout import Layout
from pdfnet_core.drawing.overlay import caption, colorize, draw_overlay
from pdfnet_core.frame import Frame, Placement
from pdfnet_core.geometry.header import Header

LIGHT = Detection("traffic light", 0.874, (300, 100, 20, 50), "7", "red")


def frame_of(width, height, detections):
    rgb, labels = np.full((height, width, 3), 90, np.uint8), np.zeros((height, width), np.uint8)
    names, palette = CITYSCAPES.names, CITYSCAPES.palette
    return Frame(
        Header(0, ""), rgb, classes=names, palette=palette, labels=labels, detections=detections
    )


@pytest.fixture
def captions(monkeypatch):
    """The boxes of the captions that are drawn."""
    boxes, place = [], Layout.place

    def recording(*arguments):
        if box := place(*arguments):
            boxes.append(box)
        return box

    monkeypatch.setattr(Layout, "place", recording)
    return boxes


def overlap(one, other):
    return all(one[i] < other[i] + other[i + 2] and other[i] < one[i] + one[i + 2] for i in (0, 1))


def test_a_caption_has_name_state_score_distance_and_id():
    assert caption(LIGHT, 14.6, ()) == ("red traffic light", "87%", "15 m", "#7")
    assert caption(Detection("pole", 0.5, LIGHT.box), None, ()) == ("pole", "50%", "", "")
    assert caption(LIGHT, 7.14, ()).distance == "7.1 m"


@pytest.mark.parametrize(("kind", "shown"), [("speed limit 30",) * 2, ("止まれ", "traffic sign")])
def test_a_signs_caption_is_its_kind(kind, shown):
    assert caption(Detection("traffic sign", 0.5, LIGHT.box, kind=kind), None, ()).name == shown


@pytest.mark.parametrize(
    ("name", "shown"),
    [("Straßenschild", "Strassenschild"), ("poteau é\n2", "poteau e 2"), ("信号機", "class 1")],
)
def test_a_name_that_the_font_lacks_is_respelt_or_numbered(name, shown):
    assert caption(Detection(name, 0.5, LIGHT.box), None, ("road", name)).name == shown


def test_a_located_frame_shows_the_distance_from_the_camera(captions):
    frame = frame_of(640, 360, [LIGHT])

    def located(*position):
        return draw_overlay(replace(frame, placements=[Placement(LIGHT, position, (1, 1, 1))]))

    draw_overlay(frame)
    assert np.array_equal(located(12, 0, 16), located(0, 0, 20))
    assert not np.array_equal(located(0, 0, 16), located(0, 0, 20))
    assert captions[1][2] > captions[0][2]


def test_a_light_is_neither_tinted_nor_drawn_over_and_the_frame_is_left_alone():
    frame = frame_of(640, 360, [LIGHT, Detection("pole", 0.9, (305, 90, 8, 200))])
    picture = draw_overlay(frame)
    assert (frame.rgb == 90).all() and (picture[-1, -1] != 90).all()
    assert (picture[LIGHT.window][1:-1, 1:-1] == 90).all()


@pytest.mark.parametrize(
    ("width", "height", "fewest"),
    [(160, 120, 3), (1242, 375, 45), (720, 1280, 45), (3840, 2160, 45), (9, 5, 0)],
)
def test_fifty_captions_are_apart_and_within_the_frame(width, height, fewest, captions):
    rng, side = np.random.default_rng(0), max(min(width, height) // 25, 1)
    corners = rng.integers(0, (width - side + 1, height - side + 1), (50, 2)).tolist()
    corners[:2] = (0, 0), (width - side, height - side)
    signs = [Detection("traffic sign", 0.5, (*at, side, side), "123") for at in corners]
    assert draw_overlay(frame_of(width, height, signs)).shape == (height, width, 3)
    assert len(captions) >= fewest
    assert all(0 <= x <= width - w and 0 <= y <= height - h for x, y, w, h in captions)
    assert not any(itertools.starmap(overlap, itertools.combinations(captions, 2)))
    assert not any(overlap(box, sign.box) for box in captions for sign in signs)


def test_colours_are_the_palettes_and_void_is_black():
    labels = np.array([[0, 9, 7, 9, VOID]], np.uint8)[:, ::2]
    colors = [CITYSCAPES.palette[0], CITYSCAPES.palette[7], (0, 0, 0)]
    assert np.array_equal(colorize(labels, CITYSCAPES), [colors])
