"""Patches of drawn signs on real backgrounds."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from pdfnet_core.arrays import Pixels
from pdfnet_core.training.reader.patches import PATCH_BOX, UNKNOWN, Patch
from tools.weights.reader import boards, camera
from tools.weights.reader.camera import Rng
from tools.weights.reader.kinds import KINDS, sort_drawings, split_of_other
from tools.weights.sign_faces import drawing

_COMMON = (
    *("stop", "yield", "no entry", "priority road", "pedestrian crossing", "one way"),
    *(f"speed limit {speed}" for speed in (25, 30, 40, 50)),
)


class Face(NamedTuple):
    rgba: Pixels
    answer: str
    design: int = UNKNOWN
    name: str = ""


def read_drawings(folder: Path) -> dict[str, list[Face]]:
    """Return the faces of each kind, and those of other signs under train, val and test."""
    answers = sort_drawings(sorted(path.stem for path in folder.glob("*.svg")))
    faces: dict[str, list[Face]] = {}
    for stem, answer in sorted(answers.items()):
        group = split_of_other(stem) if answer == "nothing" else answer
        own = faces.setdefault(group, [])
        rgba = cv2.resize(drawing(folder / f"{stem}.svg"), (72, 72), interpolation=cv2.INTER_AREA)
        own.append(Face(rgba, answer, len(own) if group == "train" else UNKNOWN, stem))
    # America's school sign is drawn with a plate below it, and is often seen without one.
    school = next(face for face in faces["children"] if "school-zone" in face.name)
    faces["children"] += [school._replace(rgba=school.rgba[:50])] * 2
    return faces


def one_of(faces: list[Face], rng: Rng) -> Face:
    return faces[rng.integers(len(faces))]


def _is_round(rgba: Pixels) -> bool:
    return bool(0.74 < rgba[..., 3].mean() / 255 < 0.83)


def _speed_limit(face: Pixels, speed: int, rng: Rng) -> Pixels:
    lot = rng.random()
    if lot < 0.15 or (lot < 0.5 and speed % 10 and speed > 5):
        return boards.american_limit(speed, rng)
    if lot > 0.65:
        face = boards.round_limit(speed, rng)
    if not _is_round(face):
        return face
    lot = rng.random()
    if lot < (0.4 if speed in (10, 20, 30) else 0.08):
        return boards.zone(face, rng)
    if lot > 0.9:
        return boards.as_led(face, rng)
    return boards.in_blue_ink(face) if lot > 0.7 else face


def named_face(faces: dict[str, list[Face]], rng: Rng) -> Face:
    """Return a face of one of the kinds, as it may be made somewhere."""
    kinds = _COMMON if rng.random() < 0.25 else KINDS
    kind = kinds[rng.integers(len(kinds))]
    rgba, lot = one_of(faces[kind], rng).rgba, rng.random()
    if kind.startswith("speed limit"):
        rgba = _speed_limit(rgba, int(kind.split()[-1]), rng)
    elif kind == "end of speed limit" and lot < 0.5:
        limit = boards.round_limit(int(rng.choice([20, 30, 30, 50, 60, 70, 100])), rng)
        rgba = boards.struck_out(boards.zone(limit, rng) if lot < 0.3 else limit)
    elif kind == "roundabout":
        rgba = boards.turned(rgba, rng)
    elif kind == "yield" and lot < 0.4:
        rgba = boards.american_yield(rng)
    elif kind == "no entry" and lot < 0.5:
        rgba = boards.do_not_enter(rgba, rng)
    elif kind in ("no u-turn", "no left turn", "no right turn", "no trucks") and lot < 0.6:
        rgba = boards.on_board(rgba, boards.WHITE, rng)
    elif kind == "no parking" and lot < 0.4:
        rgba = boards.zone(rgba, rng) if lot < 0.2 else boards.on_board(rgba, boards.WHITE, rng)
    elif kind in ("pedestrian crossing", "children", "bicycle crossing") and lot < 0.4:
        # America paints these yellow-green.
        is_yellow = rgba[..., 1].astype(int) - rgba[..., 2] > 100
        rgba = np.where(is_yellow[..., None], rgba * (0.8, 1, 1, 1), rgba).astype(np.uint8)
    return Face(rgba, kind)


def other_face(faces: dict[str, list[Face]], rng: Rng) -> Face:
    """Return a real sign that must get no kind."""
    face, lot = one_of(faces["train"], rng), rng.random()
    if lot < 0.07:
        return Face(boards.size_limit(rng), "nothing")
    if lot < 0.08:
        return Face(boards.japanese_slow(rng), "nothing")
    if lot < 0.11:
        return Face(boards.numbered_board(rng), "nothing")
    if lot < 0.19:
        return Face(boards.back(named_face(faces, rng).rgba, rng), "nothing")
    if lot < 0.29:
        return Face(boards.text_board(rng, is_advertising=False), "nothing")
    if lot < 0.4 and _is_round(face.rgba):
        return face._replace(rgba=boards.zone(face.rgba, rng))
    return face


def sign_patch(
    face: Face, faces: dict[str, list[Face]], background: Pixels, rng: Rng, real: int = 1
) -> Patch:
    scene = camera.with_pole(background, rng)
    transform = camera.placing(face.rgba, rng)
    layer = camera.warped(face.rgba, transform)
    if rng.random() < 0.3:
        # Another sign on the same pole.
        neighbour = named_face(faces, rng) if rng.random() < 0.4 else one_of(faces["train"], rng)
        shift = np.eye(3)
        shift[1, 2] = rng.choice([-1, 1]) * PATCH_BOX * rng.uniform(1, 1.15)
        beside = camera.warped(neighbour.rgba, shift @ camera.placing(neighbour.rgba, rng))
        layer = np.where(layer[..., 3:] >= beside[..., 3:], layer, beside)
    scene = camera.over(scene, camera.weathered(layer, scene, rng))
    height = camera.log_uniform(rng, 14, 60)
    size = height * rng.uniform(0.6, 1.05), height
    return Patch(camera.recorded(scene, size, rng), False, real, face.answer, size, face.design)


def drawn_signs(faces: dict[str, list[Face]], backgrounds: Pixels, rng: Rng) -> Iterator[Patch]:
    while True:
        background, lot = backgrounds[rng.integers(len(backgrounds))], rng.random()
        if lot < 0.03:
            advertising = Face(boards.text_board(rng, is_advertising=True), "nothing")
            yield sign_patch(advertising, faces, background, rng, real=0)
        else:
            face = named_face(faces, rng) if lot < 0.6 else other_face(faces, rng)
            yield sign_patch(face, faces, background, rng)
