import numpy as np
import pytest

from pdfnet_core.drawing import plan
from pdfnet_core.drawing.plan import draw_plan
from pdfnet_core.mapping.landmark import Landmark
from pdfnet_core.mapping.map import Map

SIGN = (250, 200, 0)


def signs_at(places, name="traffic sign"):
    landmarks = [
        Landmark(str(index), name, (x, y, 2), (1, 1, 1), 0.1, 5)
        for index, (x, y) in enumerate(places)
    ]
    return Map("odom", landmarks)


@pytest.fixture
def texts(monkeypatch):
    """Each text that is written."""
    written, coverage = [], plan.ink_coverage
    monkeypatch.setattr(plan, "ink_coverage", lambda *a: written.append(a[0]) or coverage(*a))
    return written


@pytest.mark.parametrize(("apart", "words", "metres"), [(8, "5 m", 5), (1500, "100 m", 100)])
def test_the_scale_bar_measures_the_distance_between_two_landmarks(apart, words, metres, texts):
    picture = draw_plan(signs_at([(0, 0), (apart, 0)]), None)
    columns = np.nonzero((picture[:300] == SIGN).all(2))[1]
    between = columns[columns > columns.mean()].mean() - columns[columns < columns.mean()].mean()
    bar = np.cumprod(picture[-24, 16:, 0] < 100).sum()
    assert words in texts and bar / between == pytest.approx(metres / apart, rel=0.03)


def test_the_legend_counts_each_class_and_names_a_landmark_for_another_script(texts):
    landmarks = [*signs_at([(0, 0), (3, 0)]).landmarks, *signs_at([(5, 5)], "столб").landmarks]
    draw_plan(Map("odom", landmarks, [(0, 0)]), None)
    assert {"traffic sign (2)", "class of landmark 0 (1)", "path"} <= set(texts)


def test_ids_of_a_crowd_do_not_cover_each_other(monkeypatch):
    inked, write = np.zeros((2000, 2000), int), plan.write

    def counting(picture, coverage, left, top, ink):
        if len(picture) > 300:
            inked[top : top + coverage.shape[0], left : left + coverage.shape[1]] += 1
        write(picture, coverage, left, top, ink)

    monkeypatch.setattr(plan, "write", counting)
    draw_plan(signs_at(np.random.default_rng(0).uniform(0, 5, (40, 2)).tolist()), None)
    assert inked.max() == 1 and inked.sum() > 20 * 100


@pytest.mark.parametrize("count", [0, 1, 5000])
def test_an_empty_map_and_a_citys_are_of_a_size_to_look_at(count):
    places = np.random.default_rng(0).uniform(0, 20_000, (count, 2)).tolist()
    picture = draw_plan(signs_at(places), None)
    assert all(320 <= side <= 1800 for side in picture.shape[:2])
    assert (picture[:-100] == SIGN).all(2).sum() >= count
