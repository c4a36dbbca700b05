"""COCO JSON with polygons or run lengths, as CVAT, Roboflow and others write it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pdfnet_core.classes import VOID
from pdfnet_core.datasets.coco_file import parse_coco
from pdfnet_core.datasets.exports.painted import Export, Painted, blank, size_of


def read_coco(export: Export, path: Path, keys: dict[str, Any]) -> Iterator[Painted]:
    coco = parse_coco(keys)
    labels = {name: export.label(name) for name in coco.categories if name not in coco.groups}
    subset = path.stem.partition("_")[2]  # CVAT writes instances_SUBSET.json.
    for image in coco.images:
        found = export.image(image.name, path, subset=subset)
        painted = blank(*(size := image.size or size_of(found)))
        # COCO has no order, and a small thing is more often in front of a large one than behind.
        areas = np.full(painted.shape, painted.size)
        for annotation in image.annotations:
            if not annotation.segmentation:
                export.skipped["box"] += 1
                continue
            area = (inside := annotation.inside(size)).sum()
            in_front = inside & (area <= areas)
            areas[in_front] = area
            painted[in_front] = labels[annotation.name] if annotation.name else VOID
            export.classless += not annotation.name
        yield Painted(found, painted, export.split(path, path.stem.rpartition("_")[2]))
