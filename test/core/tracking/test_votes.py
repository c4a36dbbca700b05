"""A track's votes, through the tracker. In each case, a letter is a frame and a space is a miss."""

import pytest

from pdfnet_core.detection.detection import Detection
from pdfnet_core.tracking.tracker import Tracker

SHAPE, TICK = (375, 1242), 100_000_000
STATES = {"r": "red", "y": "yellow", "g": "green"}
KINDS = {"S": "stop", "Y": "yield"}


def light(letter):
    state = STATES.get(letter)
    return Detection("traffic light", 0.6, (700, 90, 9, 24), state=state, state_score=state and 0.9)


def sign(letter, side=40):
    """A capital is a clear reading, and a small letter is a leaning."""
    kind, leaning = KINDS.get(letter), KINDS.get(letter.upper())
    return Detection(
        "Traffic_Sign",
        0.6,
        (700 - side // 2, 100 - side // 2, side, side),
        kind=kind,
        kind_score=kind and 0.95,
        kind_chances={leaning: 0.95 if kind else 0.7} if leaning else {},
    )


def track(detections):
    tracker = Tracker()
    shown = [tracker.update([d] if d else [], t * TICK, SHAPE) for t, d in enumerate(detections)]
    assert {own.id for frame in shown for own in frame} == {"1"}
    return [frame[0] if frame else None for frame in shown]


def spelt(make, read):
    shown = track([None if letter == " " else make(letter) for letter in read])
    letters = {word: letter for letter, word in (STATES | KINDS).items()}
    return "".join(letters.get(own.kind or own.state, "-") if own else " " for own in shown)


@pytest.mark.parametrize(
    ("read", "shown"),
    [
        ("rrgrr", "rrrrr"),
        ("rr-rr--", "rrrrrr-"),
        ("rrggg", "rrrgg"),
        ("ggrgg", "ggr-g"),
        ("ggyyr", "ggyyr"),
        ("gg-gg", "gg-gg"),
        ("gg---", "gg---"),
        ("--g--", "-----"),
        ("rr  -", "rr  -"),
        ("gg  gg", "gg  -g"),
    ],
)
def test_red_shows_at_once_and_green_is_never_held_over(read, shown):
    assert spelt(light, read) == shown


@pytest.mark.parametrize(
    ("read", "shown"),
    [
        ("SSsSssS-SS", "SSSSSSSSSS"),
        ("sssss", "-----"),
        ("----S---", "--------"),
        ("sssSs", "---SS"),
        ("SSSSYSS", "SSSS-SS"),
        ("SSSSSSYYY", "SSSSSS-YY"),
        ("SSSSSS---", "SSSSSSS--"),
        ("SSSSSS  --", "SSSSSS  --"),
    ],
)
def test_a_kind_is_steady_and_does_not_pass_to_another_sign(read, shown):
    assert spelt(sign, read) == shown


def test_a_near_reading_outweighs_many_far_ones():
    far = [sign("-", side) for side in [12] * 20 + [14, 17, 21, 26]]
    assert track([*far, sign("S", 34)])[-1].kind == "stop"
    assert track([*far, sign("S", 26)])[-1].kind is None


def test_scores_are_the_answers_own():
    signs, lights = track([*map(sign, "SSs")]), track([*map(light, "rr-")])
    assert signs[1].kind_score == pytest.approx(0.95) and 0.7 < signs[2].kind_score < 0.9
    assert [own.state_score for own in lights] == pytest.approx([0.9, 0.9, 0.6])
