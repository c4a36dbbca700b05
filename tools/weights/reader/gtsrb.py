"""Patches from GTSRB's training photographs, parted by real sign."""

import csv
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.images import read_rgb
from pdfnet_core.training.reader.patches import PATCH_BOX, PATCH_SIDE, Patch, cut_patch
from tools.weights.reader import boards
from tools.weights.reader.camera import Rng
from tools.weights.reader.kinds import GTSRB_KINDS
from tools.weights.reader.signs import Face, one_of

Row = dict[str, str]
_MARGIN = (PATCH_SIDE - PATCH_BOX) // 2
_SYMMETRIC = (11, 12, 13, 15, 17, 18, 21, 22, 24, 26, 30, 35)
_MIRRORED = {n: n for n in _SYMMETRIC} | {19: 20, 33: 34, 36: 37, 38: 39}
_MIRRORED |= {second: first for first, second in _MIRRORED.items()}
_RINGS, _TRIANGLES, _BLUE = (*range(6), 7, 8, 9, 10, 15, 16), (11, *range(18, 32)), range(33, 41)


def rows_of(gtsrb: Path, split: str) -> list[Row]:
    """Return the rows of train, val or test. Every tenth real sign of GTSRB's Train is val."""
    with (gtsrb / ("Test.csv" if split == "test" else "Train.csv")).open(encoding="utf-8") as table:
        rows = list(csv.DictReader(table))
    if split == "test":
        return rows
    return [row for row in rows if (int(row["Path"].split("_")[1]) % 10 == 3) == (split == "val")]


def box_of(row: Row) -> tuple[int, int, int, int]:
    left, top, right, bottom = (int(row[f"Roi.{key}"]) for key in ("X1", "Y1", "X2", "Y2"))
    return left, top, right - left + 1, bottom - top + 1


def plain_patch(gtsrb: Path, row: Row) -> Patch:
    box, kind = box_of(row), GTSRB_KINDS[int(row["ClassId"])]
    return Patch(cut_patch(read_rgb(gtsrb / row["Path"]), box), False, 1, kind, box[2:])


def _in_background(patch: Patch, background: Pixels) -> Patch:
    """GTSRB keeps only a thin border, so give the sign other surroundings of like brightness."""
    inner = slice(_MARGIN - 2, 2 - _MARGIN)
    own: Array = np.zeros(patch.pixels.shape[:2], np.float32)
    own[inner, inner] = 1
    own = cv2.blur(own, (3, 3))
    gain = min((patch.pixels.mean() + 5) / (background.mean() + 5), 2)
    around = cv2.convertScaleAbs(background, alpha=gain)
    return patch._replace(pixels=cv2.blendLinear(patch.pixels, around, own, 1 - own))


def _in_box(rgba: Pixels) -> Array:
    small = cv2.resize(rgba, (PATCH_BOX, PATCH_BOX), interpolation=cv2.INTER_AREA)
    return np.pad(small, ((_MARGIN, _MARGIN), (_MARGIN, _MARGIN), (0, 0))).astype(np.float32)


class Grafter:
    """Puts a drawing's symbol into a photographed sign of the same shape and colours.

    Without these, a network learns that whatever looks photographed is one of GTSRB's kinds.
    """

    def __init__(self, faces: dict[str, list[Face]], model: Pixels, rim: int) -> None:
        """`model` is a drawing of that shape, whose outer `rim` pixels hold no symbol."""
        layer = _in_box(model)
        depth = cv2.distanceTransform((layer[..., 3] > 128).astype(np.uint8), cv2.DIST_L2, 3)
        self._inside = ((depth - rim) / 1.5).clip(0, 1)
        ring = (depth > 1) & (depth < rim - 1)

        def is_alike(face: Face) -> bool:
            difference = np.abs(_in_box(face.rgba) - layer)
            return bool(difference[..., 3].mean() < 6 and difference[ring].mean() < 35)

        groups = (own for name, own in faces.items() if name not in ("val", "test"))
        self.faces = [face for group in groups for face in group if is_alike(face)]

    def __call__(self, patch: Patch, face: Face, rng: Rng) -> Patch:
        photograph = patch.pixels.astype(np.float32)
        dark, light = np.percentile(photograph[self._inside == 1], (3, 90), 0).astype(np.float32)
        symbol = _in_box(face.rgba)[..., :3] / 255 * (light - dark) + dark
        blur = rng.uniform(0.3, 0.6) + 14 / patch.size[1]
        symbol = cv2.GaussianBlur(symbol, (0, 0), blur)
        pixels = cv2.blendLinear(symbol, photograph, self._inside, 1 - self._inside)
        return Patch(pixels.astype(np.uint8), False, 1, face.answer, patch.size, face.design)


def training_patches(
    gtsrb: Path, faces: dict[str, list[Face]], backgrounds: Pixels, rng: Rng
) -> Iterator[Patch]:
    rings = Grafter(faces, faces["no vehicles"][0].rgba, 5)
    triangles = Grafter(faces, faces["danger"][0].rgba, 4)
    discs = Grafter(faces, faces["roundabout"][0].rgba, 3)
    grafters = {n: rings for n in _RINGS if n != 15}
    grafters |= dict.fromkeys(_TRIANGLES, triangles) | dict.fromkeys(_BLUE, discs)
    for row in rows_of(gtsrb, "train"):
        patch, number = plain_patch(gtsrb, row), int(row["ClassId"])
        patches = [patch]
        if number in _MIRRORED and rng.random() < 0.5:
            patches.append(
                patch._replace(
                    pixels=cv2.flip(patch.pixels, 1), answer=GTSRB_KINDS[_MIRRORED[number]]
                )
            )
        if (grafter := grafters.get(number)) and rng.random() < 0.5:
            face = one_of(grafter.faces, rng)
            if grafter is rings and rng.random() < 0.15:
                face = Face(boards.size_limit(rng), "nothing")
            patches.append(grafter(patch, face, rng))
        for own in patches:
            background = backgrounds[rng.integers(len(backgrounds))]
            yield _in_background(own, background) if rng.random() < 0.7 else own
