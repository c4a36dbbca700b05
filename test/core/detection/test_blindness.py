from functools import cache

import cv2
import numpy as np
import pytest

from pdfnet_core import Segmenter
from pdfnet_core.classes import VOID
from pdfnet_core.detection.blindness import find_blindness
from pdfnet_core.detection.settings import DetectionSettings
from pdfnet_core.frame import Frame
from pdfnet_core.geometry.header import Header
from pdfnet_core.pipeline import ImagePipeline
from tools.sim.street import Street


@cache
def street():
    return cv2.resize(Street(0).view(0).rgb, (414, 125), interpolation=cv2.INTER_AREA)


def noisy(level, sigma):
    noise = np.random.default_rng(0).normal(0, sigma, street().shape)
    return (level + noise).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("picture", "cause"),
    [
        (lambda: noisy(0, 0), "black"),
        (lambda: cv2.putText(noisy(3, 2), "12:00", (5, 15), 0, 0.4, (255,) * 3), "black"),
        (lambda: noisy(25, 12), "no detail"),
        (lambda: noisy(np.linspace(40, 160, 414)[:, None] * [1, 0.4, 0.3], 2), "no detail"),
        (lambda: cv2.convertScaleAbs(street(), beta=225), "white"),
    ],
    ids=["black", "with a clock", "covered, at high gain", "a finger", "dazzled"],
)
def test_a_picture_that_shows_nothing(picture, cause):
    assert cause in find_blindness(picture()).cause


def test_only_what_is_blind_is_void():
    pipeline, half = (
        ImagePipeline(Segmenter("fast", threads=1), DetectionSettings()),
        street().copy(),
    )
    half[:, :200] = 0
    dim, partly, wholly = (
        pipeline(Frame(Header(0, ""), rgb)) for rgb in (street() // 4, half, half * 0)
    )
    assert not (dim.blind or partly.blind) and (dim.usable_labels[:90] != VOID).all()
    assert (partly.usable_labels[80:, :190] == VOID).all()
    assert (partly.usable_labels[:90, 220:] != VOID).all()
    assert (wholly.usable_labels == VOID).all() and (wholly.labels != VOID).all()
