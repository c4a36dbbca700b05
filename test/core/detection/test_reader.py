"""The shipped reader, on things drawn here and on real crops."""

import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from pdfnet_core.detection.crops import closer, cut
from pdfnet_core.detection.reader import Reader
from pdfnet_core.detection.reader_file import STATES
from pdfnet_core.detection.reader_network import LAYERS, tensor_shapes
from pdfnet_core.errors import PdfnetError

DATA = Path(__file__).parents[3] / "data"
RED, YELLOW, GREEN = (255, 40, 30), (255, 200, 20), (20, 255, 190)
SIGN_BOX = (120, 60, 61, 61)


@pytest.fixture(scope="module")
def reader():
    return Reader()


def sky():
    return np.full((200, 320, 3), 170, np.uint8)


def light(*lamps, unlit=((40, 40, 40),) * 4):
    """Draw an upright light. A lamp is a colour or None, and a fourth is an arrow."""
    frame = sky()
    cv2.rectangle(frame, (130, 30), (150, 30 + 20 * len(lamps)), (25, 25, 25), -1)
    for i, colour in enumerate(lamps):
        cv2.circle(frame, (140, 40 + 20 * i), 8, colour if colour and i < 3 else unlit[i], -1)
        if colour and i == 3:
            cv2.arrowedLine(frame, (135, 100), (146, 100), colour, 3, tipLength=0.6)
    return frame, [(130, 30, 21, 20 * len(lamps) + 1)], [True]


def no_entry():
    frame = sky()
    cv2.circle(frame, (150, 90), 30, (200, 25, 35), -1, cv2.LINE_AA)
    cv2.rectangle(frame, (127, 85), (173, 95), (245, 245, 245), -1)
    return frame


@pytest.mark.parametrize(
    ("lamps", "state"),
    [
        ((RED, None, None), "red"),
        ((None, YELLOW, None), "yellow"),
        ((None, None, GREEN), "green"),
        ((RED, YELLOW, None), "red"),
        ((RED, None, GREEN), "red"),
        ((None, None, None), None),
    ],
)
def test_a_light_has_its_most_restrictive_lamps_state(reader, lamps, state):
    (reading,) = reader(*light(*lamps))
    assert (reading.state, reading.kind) == (state, None)
    assert reading.state_score == (reading.chances[STATES.index(state)] if state else None)


@pytest.mark.parametrize("red", [(170, 40, 30), (255, 190, 170)], ids=["dim", "washed out"])
def test_a_red_light_with_a_green_arrow_is_not_green(reader, red):
    assert reader(*light(red, None, None, None))[0].state == "red"
    assert reader(*light(red, None, None, GREEN))[0].state in ("red", None)


def test_an_unlit_light_with_tinted_lenses_or_among_leaves_has_no_state(reader):
    tinted = (60, 25, 25), (60, 50, 20), (20, 60, 50)
    frame, boxes, is_light = light(None, None, None, unlit=tinted)
    assert reader(frame, boxes, is_light)[0].state is None
    frame[(frame == 170).all(2)] = 60, 170, 90
    assert reader(frame, boxes, is_light)[0].state is None


@pytest.mark.parametrize("box", [SIGN_BOX, (126, 64, 50, 52), (110, 58, 72, 70)])
def test_a_sign_is_named_in_a_tight_or_loose_box(reader, box):
    (reading,) = reader(no_entry(), [box], [False])
    assert (reading.kind, reading.state) == ("no entry", None)
    assert reading.kind_score == reading.chances[reader.kinds.index("no entry")]
    assert reading.real > 0.5


def test_an_empty_sky_gets_no_answer(reader):
    for reading in reader(sky(), [SIGN_BOX] * 2, [False, True]):
        assert (reading.kind, reading.state) == (None, None)
        assert reading.real < 0.5


def test_a_tiny_sign_gets_no_kind_and_casts_no_vote(reader):
    frame = cv2.resize(no_entry(), None, fx=1 / 6, fy=1 / 6, interpolation=cv2.INTER_AREA)
    (reading,) = reader(frame, [(20, 10, 10, 10)], [False])
    assert reading.kind is None
    assert not reading.chances.any()


def test_green_needs_more_certainty_than_red(reader):
    assert reader.light_reading(1, np.array([0.7, 0, 0.3])).state == "red"
    assert reader.light_reading(1, np.array([0.2, 0, 0.8])).state is None
    assert reader.light_reading(1, np.array([0, 0, 0.9])).state == "green"


def test_only_an_unsure_crop_is_read_twice(reader):
    greens = [(40, 40 + step, 40 + step) for step in range(0, 216, 5)]
    crops = [cut(frame, box) for frame, (box,), _ in (light(None, None, own) for own in greens)]
    first, second = (
        reader.chances(own, [True] * len(own))[2] for own in (crops, list(map(closer, crops)))
    )
    checked = reader.checked_chances(crops, [True] * len(crops))[2]
    unsure = np.abs(first.max(1) - 0.6) < 0.3
    assert unsure.any()
    np.testing.assert_allclose(checked[unsure], (first + second)[unsure] / 2, atol=1e-5)
    np.testing.assert_array_equal(checked[0], first[0])


def test_a_full_frame_is_read_lights_first_and_then_by_size():
    boxes = [(10, 10, side, side) for side in (20, 50, 30, 8, 40)]
    readings = Reader(max_crops=3)(sky(), boxes, [False, False, False, True, False])
    assert [reading is not None for reading in readings] == [False, True, False, True, True]


def test_a_reading_does_not_depend_on_the_other_boxes_or_the_frames_layout(reader):
    (alone,) = reader(no_entry(), [SIGN_BOX], [False])
    view = no_entry()[..., ::-1].copy()[..., ::-1]
    among = reader(view, np.array([(0, 0, 99, 99)] * 6 + [SIGN_BOX]), np.zeros(7, bool))[-1]
    np.testing.assert_allclose(among.chances, alone.chances, atol=1e-5)


def test_only_boxes_that_touch_the_frame_are_read(reader):
    touching = [(-5, -5, 10, 10), (319, 199, 50, 50), (-1e6, -1e6, 3e6, 3e6), (5, 5, 0.2, 1)]
    others = [(320, 0, 9, 9), (-9, 0, 9, 9), (5, 5, 0, 9), (5, 5, -3, 9), (5, 5, np.nan, 9)]
    readings = reader(sky(), touching + others, [False] * 9)
    assert [reading is not None for reading in readings] == [True] * 4 + [False] * 5
    assert reader(sky(), [], []) == []


@pytest.mark.parametrize(
    ("frame", "boxes", "is_light", "said"),
    [
        (sky()[..., 0], [], [], "uint8 RGB"),
        (sky() / 255, [], [], "uint8 RGB"),
        (sky(), [SIGN_BOX], [], "one for each box"),
        (sky(), [(1, 2, 3)], [True], "left, top, width and height"),
    ],
)
def test_bad_input_is_explained(reader, frame, boxes, is_light, said):
    with pytest.raises(PdfnetError, match=said):
        reader(frame, boxes, is_light)


def test_a_crop_is_centred_on_its_box():
    frame = np.zeros((100, 100, 3), np.uint8)
    frame[30:70, 20:40] = 255
    crop = cut(frame, (20, 30, 20, 40), side=40, context=2)[..., 0] > 127
    assert cv2.boundingRect(crop.astype(np.uint8)) == (10, 10, 20, 20)


def test_no_product_is_large_enough_for_openblas_to_start_threads():
    shapes = tensor_shapes({})
    for index, layer in enumerate(LAYERS):
        assert shapes[f"conv{index}.weight"][0] * np.prod(layer.tile) <= 262_144


def test_reading_imports_no_torch():
    code = (
        "import sys, numpy; from pdfnet_core.detection.reader import Reader; "
        "Reader()(numpy.zeros((9, 9, 3), 'u1'), [(0, 0, 9, 9)], [True]); "
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(not (DATA / "gtsrb").is_dir(), reason="needs data/gtsrb")
def test_real_signs_that_it_did_not_learn_from(reader):
    from tools.weights.reader.gtsrb import box_of, rows_of
    from tools.weights.reader.kinds import GTSRB_KINDS

    right = []
    for row in rows_of(DATA / "gtsrb", "val")[::10]:
        rgb = cv2.imread(str(DATA / "gtsrb" / row["Path"]))[..., ::-1]
        (reading,) = reader(rgb, [box_of(row)], [False])
        right.append(reading.kind == GTSRB_KINDS[int(row["ClassId"])])
    assert np.mean(right) > 0.95


@pytest.mark.skipif(not (DATA / "mit_lights").is_dir(), reason="needs data/mit_lights")
def test_real_red_lights_are_red_and_never_green(reader):
    states = []
    for path in sorted((DATA / "mit_lights/training/red").glob("*.jpg"))[::3]:
        rgb = cv2.imread(str(path))[..., ::-1]
        states.append(reader(rgb, [(0, 0, *rgb.shape[1::-1])], [True])[0].state)
    assert "green" not in states
    assert states.count("red") > 0.95 * len(states)
