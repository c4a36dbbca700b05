"""Copy a model-labelled folder, with the world's signs pasted beside its roads.

Nearly all signs that people have boxed are American, so the network would miss other countries'.
"""

import argparse
import json
import shutil
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import CITYSCAPES, VOID, class_table
from pdfnet_core.data_folder import IMAGES, MASKS, write_classes
from pdfnet_core.datasets import open_dataset
from pdfnet_core.datasets.folder import TERMS
from pdfnet_core.files import write_atomically
from pdfnet_core.images import list_images, write_image
from tools.weights import sign_faces
from tools.weights.draft_boxes import SIGNALS
from tools.weights.ego_masks import EGO_MASKS

_TERMS = (
    "GTSRB (Stallkamp, Schlipsing, Salmen and Igel): free to use, with a citation",
    "Mapillary's drawings of signs: MIT",
)
_SIGN, _POLE = (CITYSCAPES.names.index(name) for name in ("traffic sign", "pole"))
_IS_BACKDROP = class_table(
    CITYSCAPES.names, ("building", "wall", "fence", "pole", "vegetation", "terrain", "sky")
)
_IS_VERGE = class_table(CITYSCAPES.names, ("sidewalk", "terrain"))
_IS_FACADE = class_table(CITYSCAPES.names, ("building", "wall"))
_SIGNS_A_FRAME, _TRIES = 4, 40
# A plainer decoy, in grey levels of standard deviation, could be the back of a sign.
_LEAST_TEXTURE = 20
# The share of signs that catch the sun or the headlights, however dark their surroundings are.
_SUNLIT_SHARE = 0.25
_HEIGHTS, _DECOY_HEIGHTS = (11, 100), (12, 50)
"""The least and the greatest, in pixels."""

Box = tuple[int, int, int, int]


class Faces:
    def __init__(self, data: Path) -> None:
        self._gtsrb = data / "gtsrb"
        self._photographs = sign_faces.large_photographs(self._gtsrb)
        self._drawings = sorted((data / "mapillary_signs").glob("*.svg"))

    def draw(self, rng: np.random.Generator) -> Pixels:
        if rng.random() < 0.5:
            return sign_faces.drawing(self._drawings[rng.integers(len(self._drawings))])
        row = self._photographs[rng.integers(len(self._photographs))]
        return sign_faces.photograph(self._gtsrb, row)


def paste_sign(
    rgb: Pixels, labels: Pixels, face: Pixels, taken: Pixels, rng: np.random.Generator
) -> Box | None:
    """Paste a face on a pole, or on a post of its own at the verge. Return its box, if it fits."""
    height = np.exp(rng.uniform(*np.log(_HEIGHTS)))
    patch = _as_seen(face, height, rng)
    down, across = patch.shape[:2]
    on_pole, is_behind = rng.random() < 0.4, _IS_BACKDROP[labels] | (labels == VOID)
    anchors = np.argwhere(labels == _POLE if on_pole else _IS_VERGE[labels])
    for row, column in rng.choice(anchors, _TRIES) if len(anchors) else ():
        top = row - (down // 2 if on_pole else round(height * rng.uniform(3, 5.5)))
        left = column - across // 2
        window = np.s_[top : top + down, left : left + across]
        if min(top, left) < 0 or not _fits(window, (down, across), is_behind, taken):
            continue
        light = _light(rgb, (left, top, across, down))
        if not on_pole:
            _paste_post(rgb, labels, (column, top + down // 2, row), height, light, rng)
        _blend(rgb[window], patch, light, rng)
        labels[window][patch[..., 3] > 0.5] = _SIGN
        taken[window] = 1
        x, y, width, tall = cv2.boundingRect((patch[..., 3] > 0.5).view(np.uint8))
        return int(left + x), int(top + y), width, tall
    return None


def paste_decoys(
    rgb: Pixels, labels: Pixels, face: Pixels, taken: Pixels, rng: np.random.Generator
) -> None:
    """Paste letters, and a piece of the scenery in the outline of `face`. No label changes.

    Without them, the network takes whatever stands out from its surroundings for a sign.
    """
    decoys = [(sign_faces.lettering(rng), _IS_FACADE) for _ in range(2)]
    source = _free_window(_IS_BACKDROP[labels], taken, face.shape, rng)
    if source and rgb[source].mean(2).std() > _LEAST_TEXTURE:
        decoys.append((np.dstack([rgb[source], face[..., 3]]), _IS_BACKDROP))
    for decoy, is_behind in decoys:
        patch = _as_seen(decoy, np.exp(rng.uniform(*np.log(_DECOY_HEIGHTS))), rng)
        if window := _free_window(is_behind[labels], taken, patch.shape, rng):
            box = window[1].start, window[0].start, patch.shape[1], len(patch)
            _blend(rgb[window], patch, _light(rgb, box), rng)
            taken[window] = 1


def _free_window(
    allowed: Array, taken: Pixels, shape: tuple[int, ...], rng: np.random.Generator
) -> tuple[slice, slice] | None:
    down, across = shape[:2]
    for top, left in (rng.random((_TRIES, 2)) * allowed.shape).astype(int).tolist():
        window = np.s_[top : top + down, left : left + across]
        if _fits(window, (down, across), allowed, taken):
            return window
    return None


def _fits(
    window: tuple[slice, slice], shape: tuple[int, int], allowed: Array, taken: Pixels
) -> bool:
    """Say whether the window is whole, free, and nearly all on allowed pixels."""
    own = allowed[window]
    return bool(own.shape == shape and own.mean() >= 0.95 and not taken[window].any())


def _light(rgb: Pixels, box: Box) -> Array:
    """Return the colour of white near a box."""
    left, top, across, down = box
    around = rgb[max(0, top - down) : top + 2 * down, max(0, left - across) : left + 2 * across]
    return np.asarray(np.clip(np.percentile(around, 75, (0, 1)), 95, 210))


def _as_seen(face: Pixels, height: float, rng: np.random.Generator) -> Array:
    """Turn, shrink and blur a face. The result is float RGBA from 0 to 1, premultiplied."""
    rgba = face.astype(np.float32) / 255
    rgba[..., :3] /= np.percentile(rgba[..., :3][face[..., 3] > 128], 95) + 0.02
    rgba[..., :3] *= rgba[..., 3:]
    turned_away = rng.random() ** 2
    width = height * min(face.shape[1] / len(face), 3) * (1 - 0.75 * turned_away)
    small = cv2.resize(rgba, (max(5, round(width)), round(height)), interpolation=cv2.INTER_AREA)
    # Seen from below and from the side, its upper edge slopes.
    slope = rng.uniform(-0.7, 0.7) * turned_away
    margin = 3 + round(abs(slope) * width / 2)
    padded = np.pad(small, ((margin, margin), (3, 3), (0, 0)))
    size = padded.shape[1], padded.shape[0]
    turn = cv2.getRotationMatrix2D((size[0] / 2, size[1] / 2), rng.normal(0, 2), 1)
    turn[1] += slope, 0, -slope * size[0] / 2
    return cv2.GaussianBlur(cv2.warpAffine(padded, turn, size), (3, 3), rng.uniform(0.2, 0.7))


def _blend(rgb: Pixels, patch: Array, light: Array, rng: np.random.Generator) -> None:
    alpha, color = patch[..., 3:], patch[..., :3]
    grey = color.mean(2, keepdims=True)
    faded = grey + (color - grey) * rng.uniform(0.55, 1.1)
    white = (0.7 * light.mean() + 0.3 * light) * np.exp(rng.uniform(-0.4, 0.6))
    if rng.random() < _SUNLIT_SHARE:
        white *= rng.uniform(230, 340) / white.mean()
    haze = rng.uniform(0.03, 0.2)
    lit = (faded * (1 - haze) + haze * alpha) * white + alpha * rng.normal(0, 2, color.shape)
    rgb[:] = (rgb * (1 - alpha) + lit).clip(0, 255)


def _paste_post(
    rgb: Pixels,
    labels: Pixels,
    place: tuple[int, int, int],
    sign_height: float,
    light: Array,
    rng: np.random.Generator,
) -> None:
    """`place` is its column, top row and bottom row. People and vehicles stay in front of it."""
    column, top, bottom = place
    radius = max(0.8, sign_height * rng.uniform(0.04, 0.07))
    first = max(0, int(column - radius - 1))
    window = np.s_[top:bottom, first : int(column + radius + 2)]
    own = labels[window]
    across = (np.arange(own.shape[1]) + first - column) / radius
    alpha = ((1 - abs(across)) * radius + 0.5).clip(0, 1) * (own <= CITYSCAPES.names.index("sky"))
    shade = rng.uniform(0.3, 1.1) * (1 + rng.uniform(-0.4, 0.4) * across.clip(-1, 1))
    color = shade[:, None] * (0.7 * light.mean() + 0.3 * light) + rng.normal(0, 3, (*own.shape, 1))
    rgb[window] = (rgb[window] + alpha[..., None] * (color - rgb[window])).clip(0, 255)
    own[alpha > 0.5] = _POLE


def paste_signs(source: Path, boxes: Path, out: Path, faces: Faces, copies: int) -> None:
    dataset, coco = open_dataset("folder", source, "all"), json.loads(boxes.read_bytes())
    sign = next(own["id"] for own in coco["categories"] if own["name"] == "traffic sign")
    signals = [own["id"] for own in coco["categories"] if own["name"] in SIGNALS]
    known = defaultdict(list)
    for annotation in coco["annotations"]:
        # The teacher also takes satellite dishes and shop signs for signs.
        is_doubtful = annotation["iscrowd"] or annotation["category_id"] in signals
        known[annotation["image_id"]].append({**annotation, "iscrowd": int(is_doubtful)})
    ego = (
        {p.stem: p for p in list_images(source / EGO_MASKS)}
        if (source / EGO_MASKS).exists()
        else {}
    )
    images, annotations = [], []
    for number in tqdm(range(copies * len(dataset)), disable=None):
        copy, index = divmod(number, len(dataset))
        rng, stem = np.random.default_rng([len(dataset), number]), dataset.pairs[index][0].stem
        rgb, labels = (plane.copy() for plane in dataset.read(index))
        taken = np.zeros_like(labels)
        for annotation in known[index]:
            cv2.rectangle(taken, annotation["bbox"], (1,), cv2.FILLED)
        pasted = [
            paste_sign(rgb, labels, faces.draw(rng), taken, rng) for _ in range(_SIGNS_A_FRAME)
        ]
        paste_decoys(rgb, labels, faces.draw(rng), taken, rng)
        added = [{"category_id": sign, "bbox": box, "iscrowd": 0} for box in pasted if box]
        annotations += [{**own, "image_id": number} for own in known[index] + added]
        name = f"{stem}-{copy}"
        images.append({**coco["images"][index], "id": number, "file_name": f"{name}.jpg"})
        write_image(out / IMAGES / f"{name}.jpg", rgb)
        write_image(out / MASKS / f"{name}.png", labels)
        if stem in ego:
            (out / EGO_MASKS).mkdir(exist_ok=True)
            shutil.copy(ego[stem], out / EGO_MASKS / f"{name}.png")
    write_classes(out, dataset.classes)
    terms = (source / TERMS).read_text(encoding="utf-8") + "".join(f"{t}\n" for t in _TERMS)
    write_atomically(out / TERMS, terms.encode())
    content = {**coco, "images": images, "annotations": annotations}
    write_atomically(out / "boxes.json", json.dumps(content).encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds gtsrb and mapillary_signs")
    parser.add_argument("source", type=Path)
    parser.add_argument("boxes", type=Path, help="the source's, from draft_boxes")
    parser.add_argument("out", type=Path)
    parser.add_argument("--copies", type=int, default=6)
    options = parser.parse_args()
    paste_signs(options.source, options.boxes, options.out, Faces(options.data), options.copies)


if __name__ == "__main__":
    main()
