import os
from collections import Counter
from pathlib import Path

import cv2
import numpy as np
import pytest

from pdfnet_core.detection.detection import Detection
from pdfnet_core.detection.lamps import light_color, with_colors
from pdfnet_core.images import list_images, read_rgb

LAMPS = {"red": (255, 40, 50), "yellow": (255, 180, 20), "green": (20, 240, 170)}
HOUSINGS = {"black": (35, 35, 40), "yellow": (215, 170, 40), "night": (5, 5, 5)}


def light(lit, housing="black", color=None):
    picture = np.full((60, 22, 3), HOUSINGS[housing], np.uint8)
    for place, name in enumerate(LAMPS):
        cv2.circle(picture, (11, 11 + 19 * place), 7, (20, 20, 20), -1)
        if name == lit:
            cv2.circle(picture, (11, 11 + 19 * place), 8, color or LAMPS[name], -1)
            if housing == "night":
                cv2.circle(picture, (11, 11 + 19 * place), 6, (255, 255, 255), -1)
    return cv2.GaussianBlur(picture, (3, 3), 0)


@pytest.mark.parametrize("turns", [0, 1, 3], ids=["upright", "red left", "red right"])
@pytest.mark.parametrize("housing", HOUSINGS)
@pytest.mark.parametrize("lit", [*LAMPS, None])
def test_each_lamp_in_each_housing(lit, housing, turns):
    assert light_color(np.ascontiguousarray(np.rot90(light(lit, housing), turns))) == lit


def test_an_overexposed_red_looks_amber_but_is_at_the_top():
    assert light_color(light("red", color=LAMPS["yellow"])) == "red"


@pytest.mark.parametrize("behind", [(150, 215, 215), (90, 160, 50)], ids=["tinted sky", "leaves"])
def test_what_shows_round_a_dark_light_is_not_green(behind):
    framed = cv2.copyMakeBorder(light(None), 5, 5, 5, 5, cv2.BORDER_CONSTANT, value=behind)
    assert light_color(framed) is None


@pytest.mark.parametrize("left", [0, 80])
def test_a_box_whose_lower_end_is_sky_is_green_only_with_a_lamp(left):
    rgb = np.full((200, 200, 3), (150, 215, 215), np.uint8)
    found = Detection("traffic light", 1, (left, 70, 22, 60))
    rgb[found.window][:40] = light(None)[:40]
    assert light_color(rgb[found.window]) == "green"
    assert with_colors([found], rgb)[0].state is None
    rgb[found.window] = light("green")
    assert with_colors([found], rgb)[0].state == "green"


def test_unsure_is_not_green():
    assert light_color(np.maximum(light("red"), light("green"))) != "green"
    assert light_color(light("green", color=(255, 255, 255))) is None
    assert light_color(np.zeros((1, 1, 3), np.uint8)) is None


def test_mits_test_crops():
    folder = Path(os.environ.get("PDFNET_LIGHTS", "absent"), "test")
    if not folder.is_dir():
        pytest.skip("needs MIT's crops of traffic lights; set PDFNET_LIGHTS")
    seen = Counter(
        (true, light_color(read_rgb(path))) for true in LAMPS for path in list_images(folder / true)
    )
    right = sum(seen[color, color] for color in LAMPS)
    print(f"\n{right} of {seen.total()} right: {dict(seen)}")
    assert right >= 0.95 * seen.total() and not seen["red", "green"]
