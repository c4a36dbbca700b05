"""segment_node's messages, read back by the nodes that follow it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.classes import VOID
from pdfnet_core.detection.detection import Detection
from pdfnet_core.errors import PdfnetError
from pdfnet_core.frame import Frame
from pdfnet_core.messages.encodings import message_rows
from pdfnet_core.messages.sensors import read_header


def read_classes(message: Any) -> list[str]:
    """Read a LabelInfo as a name for every possible label."""
    names = {entry.class_id: entry.class_name for entry in message.class_map}
    return [names.get(label, "") for label in range(VOID + 1)]


def read_frame(
    labels: Any, detections: Any, instances: Any, ignored: Any, classes: Sequence[str]
) -> Frame:
    """Read one frame's messages, of which `instances` and `ignored` may be None."""
    owners = None if instances is None else message_rows(instances, "u2", 1)[..., 0]
    pixels = message_rows(labels, "u1", 1)[..., 0]
    if ignored is not None:
        if (mask := message_rows(ignored, "u1", 1)[..., 0]).shape != pixels.shape:
            raise PdfnetError("`ignored` and `labels` differ in size; take both from one node")
        pixels = np.where(mask, np.uint8(VOID), pixels)
    return Frame.from_labels(
        read_header(labels.header), pixels, classes, read_detections(detections, owners)
    )


def read_detections(message: Any, instances: Array | None = None) -> list[Detection]:
    """Read a Detection2DArray, leaving out the entries without a class or a finite box."""
    detections = []
    for number, entry in enumerate(message.detections, 1):
        center, width, height = entry.bbox.center.position, entry.bbox.size_x, entry.bbox.size_y
        box = (center.x - width / 2, center.y - height / 2, width, height)
        if entry.results and all(abs(side) < 1e6 for side in box):
            guess, (left, top, width, height) = entry.results[0].hypothesis, map(round, box)
            box = (left, top, width, height)
            state = entry.results[1].hypothesis.class_id if len(entry.results) > 1 else None
            found = Detection(guess.class_id, guess.score, box, entry.id, state)
            if instances is not None and instances[found.window].shape == (height, width):
                found = replace(found, mask=instances[found.window] == number)
            detections.append(found)
    return detections
