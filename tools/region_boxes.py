"""Write COCO boxes round the signs and lights of a data set that has only masks.

Its other objects get none, since a row of cars is one region.
"""

import argparse
import json
from pathlib import Path
from typing import Any

from pdfnet_core.datasets import Dataset, open_dataset
from pdfnet_core.files import write_atomically
from pdfnet_core.perception.regions import connected_regions

_CLASSES = ("traffic light", "traffic sign")
# A smaller or emptier region is a scrap of an object, or several of them.
_LEAST_SIDE, _LEAST_FILLED = 6, 0.4


def region_boxes(dataset: Dataset) -> dict[str, Any]:
    images, annotations = [], []
    for index, (path, _) in enumerate(dataset.pairs):
        height, width = (labels := dataset.read(index)[1]).shape
        images.append({"id": index, "file_name": path.name, "width": width, "height": height})
        for category, name in enumerate(_CLASSES):
            for region in connected_regions(labels == dataset.classes.names.index(name)):
                is_clear = min(region.width, region.height) >= _LEAST_SIDE
                is_clear &= region.area >= _LEAST_FILLED * region.width * region.height
                box = {"bbox": region.box, "iscrowd": int(not is_clear)}
                annotations.append({"image_id": index, "category_id": category, **box})
    categories = [{"id": category, "name": name} for category, name in enumerate(_CLASSES)]
    return {"images": images, "annotations": annotations, "categories": categories}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("root", type=Path)
    parser.add_argument("split")
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    coco = region_boxes(open_dataset(options.dataset, options.root, options.split))
    write_atomically(options.output, json.dumps(coco).encode())


if __name__ == "__main__":
    main()
