"""segment_node's messages, read back by the nodes that follow it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.classes import VOID
from pdfnet_core.detection.detection import Detection
from pdfnet_core.detection.objects import category_of
from pdfnet_core.errors import PdfnetError
from pdfnet_core.frame import Frame
from pdfnet_core.geometry.header import Header
from pdfnet_core.messages.encodings import message_rows
from pdfnet_core.messages.sensors import read_header

OPTIONAL_PARTS = ("instances", "ignored")
_NEEDED_PARTS = {"labels", "detections"}
_MOST_INCOMPLETE = 10


class ResultReader:
    """Joins the messages that have one header into a frame.

    A frame waits for an optional part only if `is_published` says that its topic has a publisher.
    """

    def __init__(self, is_published: Callable[[str], bool]) -> None:
        self._is_published = is_published
        self._classes: list[str] = []
        self._incomplete: dict[Header, dict[str, Any]] = {}

    def read_classes(self, label_info: Any) -> None:
        names = {entry.class_id: entry.class_name for entry in label_info.class_map}
        self._classes = [names.get(label, "") for label in range(VOID + 1)]

    def add(self, topic: str, message: Any) -> Iterator[Frame]:
        """Return the frame that this message completes, after any older ones."""
        header = read_header(message.header)
        parts = self._incomplete.setdefault(header, {})
        parts[topic] = message
        if parts.keys() >= {*_NEEDED_PARTS, *filter(self._is_published, OPTIONAL_PARTS)}:
            # Each topic is in order, so what an older frame lacks will never come.
            return self._release(list(self._incomplete).index(header) + 1)
        return self._release(max(0, len(self._incomplete) - _MOST_INCOMPLETE))

    def flush(self) -> Iterator[Frame]:
        """Return the frames that lack only optional parts, and forget the others."""
        return self._release(len(self._incomplete))

    def _release(self, count: int) -> Iterator[Frame]:
        for parts in [self._incomplete.pop(header) for header in list(self._incomplete)[:count]]:
            if not parts.keys() >= _NEEDED_PARTS:
                continue
            if not self._classes:
                raise PdfnetError(
                    "no label_info has come; run this node in segment_node's namespace"
                )
            yield _read_frame(self._classes, **parts)


def _read_frame(
    classes: Sequence[str], labels: Any, detections: Any, instances: Any = None, ignored: Any = None
) -> Frame:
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
            found = Detection(guess.class_id, guess.score, box, entry.id)
            if len(entry.results) > 1:
                found = _with_answer(found, entry.results[1].hypothesis)
            if instances is not None and instances[found.window].shape == (height, width):
                found = replace(found, mask=instances[found.window] == number)
            detections.append(found)
    return detections


def _with_answer(found: Detection, second: Any) -> Detection:
    """A sign's second hypothesis is its kind, and a light's is its state."""
    if (category := category_of(found.name)) == "sign":
        return replace(found, kind=second.class_id, kind_score=second.score)
    if category == "light":
        return replace(found, state=second.class_id, state_score=second.score)
    return found
