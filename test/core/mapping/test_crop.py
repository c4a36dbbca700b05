import cv2
import numpy as np
import pytest

from pdfnet_core.detection.detection import Detection
from pdfnet_core.mapping.crop import CROP_SIDE, crop_in_context, crop_quality


@pytest.mark.parametrize("box", [(600, 100, 12, 12), (0, 0, 30, 60), (1220, 20, 14, 340)])
def test_a_crop_marks_its_landmark_among_its_surroundings(box):
    rgb = np.zeros((375, 1242, 3), np.uint8)
    rgb[Detection("pole", 1, box).window] = 0, 0, 255
    blue, green, _ = cv2.split(cv2.imdecode(np.frombuffer(crop_in_context(rgb, box), "u1"), 1))
    assert blue.shape == (CROP_SIDE, CROP_SIDE) and 0.005 < np.mean(blue > 150) < 0.25
    (x, y, w, h), mark = (cv2.boundingRect((own > 150).view("u1")) for own in (blue, green))
    assert np.allclose(mark, (x - 4, y - 4, w + 8, h + 8), atol=7)


def test_a_box_that_fills_a_thin_frame_keeps_its_shape():
    jpeg = crop_in_context(np.zeros((20, 400, 3), np.uint8), (0, 0, 400, 20))
    assert cv2.imdecode(np.frombuffer(jpeg, "u1"), 1).shape == (10, CROP_SIDE, 3)


def test_a_smaller_view_is_better_than_one_at_the_frames_edge():
    whole, at_edge = (Detection("sign", 0.9, box) for box in ((90, 90, 30, 30), (90, 4, 50, 50)))
    assert crop_quality(whole, (375, 1242)) > crop_quality(at_edge, (375, 1242))
