"""Signs that are hard to read: made-up ones that must get no kind, and poorly seen ones."""

import re
from collections.abc import Iterator

import cv2
import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.detection.reader_file import NOTHING
from pdfnet_core.training.reader.patches import PATCH_SIDE, Patch
from tools.weights.reader import camera
from tools.weights.reader.camera import Rng
from tools.weights.reader.signs import Face, one_of

_SIDE = 72
# On another board, these symbols would mean one of the kinds.
_TAKEN = re.compile(
    "curve|turn|arrow|road|junction|lane|merge|traffic|intersection|cross|direction|keep|pass|way"
    "|truck|goods|pedestrian|bicycle|child|school|animal|speed|bump|bend|loop"
)


def _symbol(rgba: Pixels) -> Array | None:
    """Return the black ink of a yellow diamond's middle, from 0 to 1."""
    middle = rgba[16:-16, 16:-16].astype(np.float32)
    rows, columns = np.abs(np.mgrid[-19.5:20, -19.5:20])
    ink = (1 - middle[..., 0] / 220).clip(0, 1) * (rows + columns < 29)
    is_diamond = rgba[..., 3].mean() < 160 and (middle[..., 1] - middle[..., 2]).mean() > 60
    return ink if is_diamond and ink.mean() > 0.08 else None


def _blank(rng: Rng) -> tuple[Pixels, tuple[int, int], float, int]:
    """Return an empty board, the middle and the scale of its symbol, and the symbol's grey."""
    board, lot = np.zeros((_SIDE, _SIDE, 4), np.uint8), rng.random()
    red, white = (205, 25, 35, 255), (255, 255, 255, 255)
    if lot < 0.4:
        cv2.fillPoly(board, [np.array([[36, 0], [73, 71], [-1, 71]])], red, cv2.LINE_AA)
        cv2.fillPoly(board, [np.array([[36, 17], [60, 63], [12, 63]])], white, cv2.LINE_AA)
        return board, (36, 48), 0.7, 0
    if lot < 0.7:
        cv2.circle(board, (36, 36), 35, red, -1, cv2.LINE_AA)
        cv2.circle(board, (36, 36), 27, white, -1, cv2.LINE_AA)
        if lot < 0.5:
            cv2.line(board, (15, 15), (57, 57), red, 4, cv2.LINE_AA)
        return board, (36, 36), 1.05, 0
    if lot < 0.82:
        cv2.circle(board, (36, 36), 35, (15, 80, 175, 255), -1, cv2.LINE_AA)
        return board, (36, 36), 1.25, 255
    corners = np.array([[36, 0], [72, 36], [36, 72], [0, 36]])
    cv2.fillPoly(board, [corners], (250, 210, 20, 255), cv2.LINE_AA)
    cv2.polylines(board, [(corners - 36) * 11 // 12 + 36], True, (0, 0, 0, 255), 1, cv2.LINE_AA)
    return board, (36, 36), 1, 0


def made_up_faces(others: list[Face], rng: Rng) -> Iterator[Face]:
    """Print other signs' symbols, mirrored and turned, on the boards that the kinds use."""
    usable = [
        face
        for face in others
        if _symbol(face.rgba) is not None and not _TAKEN.search(face.name.partition("--")[2])
    ]
    while True:
        ink = _symbol(one_of(usable, rng).rgba)
        assert ink is not None
        board, middle, scale, grey = _blank(rng)
        angle = rng.uniform(0, 360) * (rng.random() < 0.5)
        placing = cv2.getRotationMatrix2D((20, 20), angle, scale * rng.uniform(0.85, 1.1))
        placing[:, 2] += np.subtract(middle, 20)
        ink = cv2.warpAffine(ink[:, :: rng.choice([1, -1])].copy(), placing, (_SIDE, _SIDE))
        board[..., :3] = board[..., :3] * (1 - ink[..., None]) + grey * ink[..., None]
        yield Face(board, NOTHING)


def poorly_seen_sign(patch: Patch, rng: Rng) -> Patch:
    """Show the sign burnt out, in the dark, partly shaded or hidden, smeared, or far away."""
    scene: Array = patch.pixels.astype(np.float32)
    shape = PATCH_SIDE, PATCH_SIDE
    if patch.answer == "roundabout":
        turning = cv2.getRotationMatrix2D((29.5, 29.5), rng.uniform(0, 360), 1)
        scene = cv2.warpAffine(scene, turning, shape, borderMode=cv2.BORDER_REPLICATE)
    if rng.random() < 0.2:
        shade = cv2.resize(rng.random((rng.integers(2, 7),) * 2, np.float32), shape)
        scene *= 1 - rng.uniform(0.3, 0.7) * (8 * shade - 4).clip(0, 1)[..., None]
    if rng.random() < 0.15:
        ends = rng.integers(5, 55, 2).tolist()
        start, end = (
            ((0, ends[0]), (60, ends[1])) if rng.random() < 0.5 else ((ends[0], 0), (ends[1], 60))
        )
        grey = float(scene.mean()) * rng.uniform(0.2, 1.6)
        cv2.line(scene, start, end, [grey] * 3, int(rng.integers(1, 5)))
    if rng.random() < 0.15:
        scene = cv2.blur(scene, (int(rng.choice([3, 5])), 1)[:: rng.choice([1, -1])])
    white, lot = np.percentile(scene[20:40:2, 20:40:2], 90) + 1, rng.random()
    if lot < 0.2:
        scene *= rng.uniform(250, 480) / white
    elif lot < 0.35:
        # In the dark, colours fade.
        plain = scene.mean(2, keepdims=True)
        scene = (plain + (scene - plain) * rng.uniform(0.4, 1)) * (rng.uniform(15, 45) / white) + 8
    if rng.random() < 0.4 and min(patch.size) > 24:
        side = camera.log_uniform(rng, 11 if patch.answer == "yield" else 16, 36)
        return patch._replace(pixels=camera.recorded(scene, (side * 0.9, side), rng))
    return patch._replace(pixels=scene.clip(0, 255).astype(np.uint8))
