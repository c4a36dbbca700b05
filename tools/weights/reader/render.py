"""Renders signs and lights onto the backgrounds that `mine` cut, and cuts GTSRB's patches."""

import argparse
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from pdfnet_core.arrays import Pixels
from pdfnet_core.images import list_images, read_rgb
from pdfnet_core.training.reader.patches import (
    Patch,
    Patches,
    cut_patch,
    read_patches,
    write_patches,
)
from tools.weights.reader import gtsrb
from tools.weights.reader.camera import Rng
from tools.weights.reader.lights import drawn_lights
from tools.weights.reader.signs import Face, drawn_signs, one_of, read_drawings, sign_patch


def left_out_signs(
    faces: dict[str, list[Face]], split: str, backgrounds: Pixels, rng: Rng
) -> Iterator[Patch]:
    """Signs whose meaning is in no training patch."""
    while True:
        yield sign_patch(one_of(faces[split], rng), faces, rng.choice(backgrounds), rng)


def mit_lights(folder: Path) -> Iterator[Patch]:
    for state in ("red", "yellow", "green"):
        for path in list_images(folder / state):
            rgb = read_rgb(path)
            size = rgb.shape[1], rgb.shape[0]
            yield Patch(cut_patch(rgb, (0, 0, *size)), True, 1, state, size)


def day_backgrounds(folder: Path) -> Pixels:
    """Most signs are seen by day, and most of these frames' pixels are dark."""
    pixels = read_patches(folder / "backgrounds.npz").pixels
    return np.asarray(pixels[(pixels.mean((1, 2, 3)) > 45) | (np.arange(len(pixels)) % 3 == 0)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path, help="the folder that mine wrote")
    parser.add_argument("--only", nargs="+", help="the files to make, without .npz")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    data, faces = options.data, read_drawings(options.data / "mapillary_signs")
    bright = day_backgrounds(options.out)
    rng, photographs = np.random.default_rng, data / "gtsrb"
    files: dict[str, Iterable[Patch]] = {
        "drawn_signs": islice(drawn_signs(faces, bright, rng(1)), 110_000),
        "drawn_lights": islice(drawn_lights(bright, rng(2)), 50_000),
        "gtsrb": gtsrb.training_patches(photographs, faces, bright, rng(3)),
        "val_drawn_signs": islice(drawn_signs(faces, bright, rng(4)), 3000),
        "val_drawn_lights": islice(drawn_lights(bright, rng(5)), 1500),
        "val_left_out": islice(left_out_signs(faces, "val", bright, rng(6)), 2000),
        "test_left_out": islice(left_out_signs(faces, "test", bright, rng(7)), 4000),
        "val_gtsrb": (gtsrb.plain_patch(photographs, r) for r in gtsrb.rows_of(photographs, "val")),
        "val_mit": mit_lights(data / "mit_lights/training"),
    }
    for name in options.only or files:
        patches = Patches.of(files[name])
        write_patches(options.out / f"{name}.npz", patches)
        print(f"{name}: {len(patches)} patches", flush=True)


if __name__ == "__main__":
    main()
