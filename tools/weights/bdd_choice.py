"""Choosing the BDD100K frames that are worth a teacher's time."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from pdfnet_core.datasets.boxes import Box
from pdfnet_core.images import read_rgb
from pdfnet_core.training.weather import is_night

_RIDE_LETTERS = 8
_WORTH = {
    "train": 50,
    "motorcycle": 12,
    "rider": 12,
    "bicycle": 6,
    "bus": 5,
    "truck": 1.5,
    "person": 0.7,
    "traffic light": 0.7,
    "traffic sign": 0.4,
}
_CLEAR_HEIGHT = 0.06
"""A box's worth grows until it is this share of the frame's height."""


def varied_frames(
    paths: Sequence[Path], boxes: Mapping[str, Sequence[Box]], taken: Collection[Path]
) -> Iterator[Path]:
    """Yield the frames that are not `taken`, two in five at night for as long as both kinds last.

    Every ride gives one frame before any gives a second, and frames with rare objects come sooner.
    """
    worth = [1 + sum(map(_worth, boxes.get(path.stem, ()))) for path in paths]
    luck = np.random.default_rng(0).exponential(size=len(paths))
    turns: dict[str, int] = {path.stem[:_RIDE_LETTERS]: 1 for path in taken}
    ranked: list[tuple[int, int, Path]] = []
    for path in (paths[index] for index in np.argsort(luck / worth)):
        if path not in taken:
            ride = path.stem[:_RIDE_LETTERS]
            turns[ride] = turns.get(ride, 0) + 1
            ranked.append((turns[ride], len(ranked), path))
    unread = deque(path for *_, path in sorted(ranked))
    waiting: dict[bool, deque[Path]] = {True: deque(), False: deque()}
    for position in range(len(unread)):
        night = position % 5 in (0, 2)
        while unread and not waiting[night]:
            waiting[is_night(read_rgb(unread[0]))].append(unread.popleft())
        yield (waiting[night] or waiting[not night]).popleft()


def _worth(box: Box) -> float:
    return _WORTH.get(box.name, 0) * min(1, (box.bottom - box.top) / _CLEAR_HEIGHT) ** 2
