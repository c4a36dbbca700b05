import cv2
import numpy as np
import pytest

from pdfnet_core import PdfnetError
from pdfnet_core.classes import VOID
from pdfnet_core.detection.ignore_mask import IgnoreMask

LOWER = np.repeat(np.uint8([0, 0, 1]), 3)[:, None].repeat(16, 1)
FORMS = {
    "ones": LOWER,
    "16-bit": LOWER.astype(np.uint16),
    "larger": 255 * LOWER.repeat(20, 0).repeat(20, 1),
    "blue": np.dstack([LOWER, 0 * LOWER, 0 * LOWER]),
    "opaque": np.dstack([LOWER] * 3 + [np.full_like(LOWER, 255)]),
    "black on a transparent layer": np.dstack([0 * LOWER] * 3 + [255 * LOWER]),
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_and_size_of_the_frames_aspect(tmp_path, form):
    cv2.imwrite("bonnet.png", FORMS[form])
    labels = IgnoreMask(tmp_path / "bonnet.png")(np.full((90, 160), 5, np.uint8))
    assert (labels[:60] == 5).all() and (labels[60:] == VOID).all()


def test_another_aspect_and_no_picture_are_refused(tmp_path):
    cv2.imwrite("bonnet.png", LOWER)
    with pytest.raises(PdfnetError, match=r"bonnet\.png is 16x9, and the frame 160x120"):
        IgnoreMask(tmp_path / "bonnet.png")(np.zeros((120, 160), np.uint8))
    (tmp_path / "empty.png").touch()
    (tmp_path / "text.png").write_text("no picture")
    for name in ("empty.png", "text.png", "absent.png", "."):
        with pytest.raises(PdfnetError, match="is missing or is no picture"):
            IgnoreMask(tmp_path / name)
