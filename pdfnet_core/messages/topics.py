"""The topics of each stage's results. A message is built only when it is asked for."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import VOID, color_for
from pdfnet_core.detection.detection import Detection, paint_instances
from pdfnet_core.drawing.overlay import colorize, draw_overlay
from pdfnet_core.frame import Frame, Placement
from pdfnet_core.geometry.header import Header
from pdfnet_core.geometry.rigid import move, rigid
from pdfnet_core.mapping.grid import RESOLUTION, UNKNOWN, Raster
from pdfnet_core.mapping.landmark import Landmark
from pdfnet_core.mapping.level import Z_UP, Up, is_mirrored, rotation_to
from pdfnet_core.messages.builder import Messages

Topics = dict[str, Callable[[], Any]]


def result_topics(build: Messages, header: Any, frame: Frame) -> Topics:
    found, shape = frame.detections, frame.labels.shape
    return {
        "labels": lambda: build.image(header, frame.labels),
        "detections": lambda: build.detections(header, found),
        "instances": lambda: build.image(header, paint_instances(found, shape)),
        "ignored": lambda: build.image(header, (frame.usable_labels == VOID) * np.uint8(255)),
        "confidence": lambda: build.image(header, frame.confidence),
        "overlay": lambda: build.image(header, draw_overlay(frame)),
        "color": lambda: build.image(header, colorize(frame.labels, frame.label_set)),
    }


def costmap_topics(build: Messages, header: Any, frame: Frame, last_rgb: Pixels | None) -> Topics:
    """A picture that repeats the last is all void, or a frozen camera would free unseen ground."""

    def usable_labels() -> Any:
        is_repeat = last_rgb is not None and np.array_equal(last_rgb, frame.rgb)
        labels = np.full_like(frame.labels, VOID) if is_repeat else frame.usable_labels
        return build.image(header, labels)

    return {"usable_labels": usable_labels}


def located_topics(build: Messages, frame: Frame) -> Topics:
    seen, to_target = frame.points, frame.to_target
    header = build.header(Header(frame.header.stamp_ns, frame.target_frame))

    def labelled_points() -> Any:
        assert seen
        labels = frame.usable_labels[seen.rows, seen.columns].astype("<u4")
        colors = np.zeros(256, "<u4")
        for label, name in enumerate(frame.classes):
            colors[label] = int.from_bytes(bytes(color_for(name)), "big")
        # PCL's convention, which RViz follows, calls the packed colour a float.
        fields = {"rgb": colors[labels].view("<f4"), "label": labels}
        return build.cloud(header, move(to_target, seen.points), fields, is_dense=True)

    topics: Topics = {
        "detections_3d": lambda: build.landmarks(header, frame.placements, to_target),
        "markers": lambda: build.markers(header, frame.placements, to_target),
    }
    return topics | ({"labelled_points": labelled_points} if seen else {})


def map_topics(
    build: Messages,
    header: Any,
    landmarks: Sequence[Landmark],
    raster: Raster | None,
    up: Up = Z_UP,
) -> Topics:
    upright = rigid(rotation_to(up), np.zeros(3))
    placed = [
        Placement(
            Detection(
                own.name, 1.0, (0, 0, 0, 0), own.id, kind=own.kind, kind_score=own.kind_score
            ),
            tuple(own.position @ upright[:3, :3]),
            own.size,
            tuple(np.eye(3).ravel() * own.sigma**2),
        )
        for own in landmarks
    ]
    shown, turn = raster or Raster(np.full((1, 1), UNKNOWN, np.int8), (0, 0), RESOLUTION), upright
    if is_mirrored(up):
        # Nav2 reads no orientation, so with z down the grid keeps the frame's own x and y.
        shown = shown._replace(height=-shown.height)
        turn = rigid(rotation_to(np.negative(up)), np.zeros(3))
    if turn[2, 2] == 1:
        shown = shown._replace(height=0.0)
    return {
        "landmarks": lambda: build.landmarks(header, placed, upright),
        "landmark_markers": lambda: build.markers(header, placed, upright, up=(0, 0, 1)),
        "drivable": lambda: build.occupancy(header, shown, turn),
    }
