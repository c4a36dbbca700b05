import numpy as np
import pytest

from pdfnet_core.detection.detection import Detection
from pdfnet_core.geometry.header import Header
from pdfnet_core.tracking.streams import MultiCameraTracker


def ids(streams, tenth, left=100, frame="eye", shape=(300, 900)):
    pole = Detection("pole", 0.9, (left, 50, 8, 100))
    blank = np.zeros((*shape, 3), np.uint8)
    return tuple(d.id for d in streams.update([pole], Header(tenth * 10**8, frame), blank))


@pytest.mark.parametrize(
    ("behind", "other"),
    [(5, {}), (-(10**9), {}), (0, {"frame": "rear"}), (0, {"shape": (480, 900)})],
)
def test_two_cameras_on_one_topic_keep_their_ids(behind, other, caplog):
    streams = MultiCameraTracker()
    seen = [(ids(streams, t), ids(streams, t - behind, 700, **other)) for t in range(10, 30)]
    ((first, second),) = set(seen[2:])
    assert first and second and first != second and caplog.text.count("are mixed") == 1


def test_each_round_of_a_loop_has_ids_of_its_own(caplog):
    streams = MultiCameraTracker()
    rounds = [{ids(streams, tenth) for tenth in range(4)} for _ in range(9)]
    assert rounds == [{(str(number),)} for number in range(1, 10)] and not caplog.text
