"""segment_node's messages, read back by the nodes that follow it."""

from typing import Any

from pdfnet_core.perception.detect import Detection


def read_detections(message: Any) -> list[Detection]:
    """Read a Detection2DArray, leaving out the entries without a class or a finite box."""
    detections = []
    for entry in message.detections:
        center, width, height = entry.bbox.center.position, entry.bbox.size_x, entry.bbox.size_y
        box = (center.x - width / 2, center.y - height / 2, width, height)
        if entry.results and all(abs(side) < 1e6 for side in box):
            guess, (left, top, width, height) = entry.results[0].hypothesis, map(round, box)
            box = (left, top, width, height)
            detections.append(Detection(guess.class_id, guess.score, box, entry.id))
    return detections
