"""Frames with draft masks, as our data folder and in the forms that labelling tools import."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import LabelSet
from pdfnet_core.data_folder import IMAGES, write_classes, write_frame
from pdfnet_core.engines.segmentation import Segmentation
from pdfnet_core.files import write_atomically
from pdfnet_core.frame import Frame
from pdfnet_core.images import encode_image
from pdfnet_core.outputs.cvat_drafts import cvat_archive, cvat_labels
from pdfnet_core.outputs.frame_choice import FrameSelector
from pdfnet_core.outputs.labelme_drafts import LABELME, VERSION, marked

_CVAT_MASKS, _CVAT_LABELS = "cvat.zip", "cvat-labels.json"
FOR_TOOLS = _CVAT_MASKS, _CVAT_LABELS, LABELME
_MIN_POLYGON_PIXELS = 6


class Drafts:
    """Writes frames with draft masks, for a person to correct.

    With `pick`, only that many are written, on closing. `redraft` is another model to label them.
    """

    def __init__(
        self,
        folder: Path,
        classes: LabelSet,
        tool: str | None = None,
        pick: int | None = None,
        redraft: Callable[[Pixels], Segmentation] | None = None,
    ) -> None:
        self._folder, self._classes, self._tool, self._redraft = folder, classes, tool, redraft
        self._selector = FrameSelector[tuple[str, Pixels, Pixels]](pick) if pick else None
        self._for_cvat: dict[str, bytes] = {}

    def add(self, frame: Frame) -> None:
        if self._selector:
            draft = frame.name, frame.rgb, frame.labels
            self._selector.offer(draft, frame.rgb, frame.labels, frame.confidence)
        else:
            self.write(frame.name, frame.rgb, frame.labels)

    def write(self, name: str, rgb: Pixels, labels: Pixels) -> None:
        labels = self._redraft(rgb).labels if self._redraft else labels
        write_classes(self._folder, self._classes)
        write_frame(self._folder, name, rgb, labels, self._classes)
        if self._tool == "cvat":
            self._for_cvat[name] = encode_image(labels, ".png")
        elif self._tool == "labelme":
            keys = marked(_labelme(name, labels, self._classes), labels)
            write_atomically(self._folder / LABELME / f"{name}.json", json.dumps(keys).encode())

    def close(self) -> None:
        try:
            for draft in self._selector.chosen() if self._selector else ():
                self.write(*draft)
        finally:
            if self._for_cvat:
                self._write_for_cvat()

    def _write_for_cvat(self) -> None:
        write_atomically(self._folder / _CVAT_MASKS, cvat_archive(self._classes, self._for_cvat))
        write_atomically(self._folder / _CVAT_LABELS, cvat_labels(self._classes))


def _labelme(name: str, labels: Pixels, classes: LabelSet) -> dict[str, Any]:
    """Return labelme's JSON. Polygons have no holes, so smaller ones are drawn over larger."""
    outlines = []
    for label in np.unique(labels).tolist():
        contours, hierarchy = cv2.findContours(
            (labels == label).view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
        )
        for contour, (*_, parent) in zip(contours, hierarchy[0], strict=True):
            area = cv2.contourArea(contour) + cv2.arcLength(contour, True) / 2 + 1
            if parent < 0 and area >= _MIN_POLYGON_PIXELS:
                outlines.append((area, label, contour[:, 0].tolist()))
    shapes = [
        {
            "label": classes.names[label] if label < len(classes.names) else "__ignore__",
            "points": points + points[-1:] * (3 - len(points)),
            "group_id": None,
            "shape_type": "polygon",
            "flags": {},
        }
        for _, label, points in sorted(outlines, reverse=True)
    ]
    picture = {"imagePath": f"../{IMAGES}/{name}.png", "imageData": None}
    size = {"imageHeight": labels.shape[0], "imageWidth": labels.shape[1]}
    return {"version": VERSION, "flags": {}, "shapes": shapes, **picture, **size}
