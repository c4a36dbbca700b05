from types import SimpleNamespace

import numpy as np

from pdfnet_core.mapping.mapper import Mapper, MapSettings
from pdfnet_core.messages import map_updates
from pdfnet_core.messages.builder import Messages
from tools.sim.yard import floor, look, pose, post, tour


def test_only_changes_are_published_and_of_too_many_landmarks_the_nearest(monkeypatch):
    monkeypatch.setattr(map_updates, "_MOST_LANDMARKS", 2)
    mapper, sent = Mapper(MapSettings()), []
    build = Messages(lambda _, /, **fields: SimpleNamespace(**fields), np.asarray)
    updates = map_updates.MapUpdates(
        mapper, build, lambda topics: sent.extend((name, make()) for name, make in topics.items())
    )
    assert not sent
    tour(mapper, [look([floor(), post(12, 3), post(20, 1), post(15, -3)], pose(0))] * 6)
    updates.note_change(10**9)
    for _ in range(2):
        updates.publish_changes()
    assert [name for name, _ in sent] == ["drivable", "landmarks", "landmark_markers"]
    ahead = [round(own.bbox.center.position.x) for own in dict(sent)["landmarks"].detections]
    assert sorted(ahead) == [12, 15] and updates.landmark_count == 3
