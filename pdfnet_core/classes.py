"""Label sets, their palettes, and the mappings between them."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from pdfnet_core.arrays import Array

VOID = 255
"""The label of a pixel whose class is unknown."""

BACKGROUND = "background"

Color = tuple[int, int, int]


@dataclass(frozen=True)
class LabelSet:
    """Class names and their RGB colours, in label order."""

    names: tuple[str, ...]
    palette: tuple[Color, ...]

    def with_void(self) -> "LabelSet":
        """Return the set of a model that learns void as one more class, as the paper's do."""
        return LabelSet((*self.names, "void"), (*self.palette, (0, 0, 0)))

    def distinct(self) -> "LabelSet":
        """Return the set with a unique colour for each class. Black is kept for void."""
        colors: list[Color] = []
        for red, green, blue in self.palette:
            while (red, green, blue) in ((0, 0, 0), *colors):
                blue = (blue + 1) % 256
            colors.append((red, green, blue))
        return LabelSet(self.names, tuple(colors))


def _label_set(colors: dict[str, Color]) -> LabelSet:
    return LabelSet(tuple(colors), tuple(colors.values()))


CITYSCAPES = _label_set(
    {
        "road": (128, 64, 128),
        "sidewalk": (244, 35, 232),
        "building": (70, 70, 70),
        "wall": (102, 102, 156),
        "fence": (190, 153, 153),
        "pole": (153, 153, 153),
        "traffic light": (250, 170, 30),
        "traffic sign": (220, 220, 0),
        "vegetation": (107, 142, 35),
        "terrain": (152, 251, 152),
        "sky": (70, 130, 180),
        "person": (220, 20, 60),
        "rider": (255, 0, 0),
        "car": (0, 0, 142),
        "truck": (0, 0, 70),
        "bus": (0, 60, 100),
        "train": (0, 80, 100),
        "motorcycle": (0, 0, 230),
        "bicycle": (119, 11, 32),
    }
)
CITYSCAPES_LABEL_IDS = (7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33)
"""The labelId of each class, in trainId order. The other ids, up to 33, are void."""

CAMVID = _label_set(
    {
        "sky": (128, 128, 128),
        "building": (128, 0, 0),
        "pole": (192, 192, 128),
        "road": (128, 64, 128),
        "sidewalk": (0, 0, 192),
        "tree": (128, 128, 0),
        "sign": (192, 128, 128),
        "fence": (64, 64, 128),
        "car": (64, 0, 128),
        "pedestrian": (64, 64, 0),
        "bicyclist": (0, 128, 192),
    }
)

CITYSCAPES_CATEGORIES = {
    "flat": ("road", "sidewalk"),
    "construction": ("building", "wall", "fence"),
    "object": ("pole", "traffic light", "traffic sign"),
    "nature": ("vegetation", "terrain"),
    "sky": ("sky",),
    "human": ("person", "rider"),
    "vehicle": ("car", "truck", "bus", "train", "motorcycle", "bicycle"),
}

LARGE_VEHICLES = ("car", "truck", "bus", "train")

MOVABLE = (
    *CITYSCAPES_CATEGORIES["human"],
    *CITYSCAPES_CATEGORIES["vehicle"],
    "pedestrian",
    "bicyclist",
)

# One object could be taken for any class of its group, and must still get one box and one id.
_GROUPS = {"rider": "person", "truck": "car", "bus": "car", "train": "car", "motorcycle": "bicycle"}

# Where a data set lacks the class on the left, it labels those pixels with the one on the right.
_BROADER = {
    "wall": "building",
    "traffic light": "sign",
    "traffic sign": "sign",
    "vegetation": "tree",
    "terrain": "tree",
    "person": "pedestrian",
    "rider": "bicyclist",
    "motorcycle": "bicyclist",
    "bicycle": "bicyclist",
    "truck": "car",
    "bus": "car",
    "train": "car",
}
_RUN_TOGETHER = {name.replace(" ", ""): name for name in CITYSCAPES.names}


def color_for(name: str) -> Color:
    """Return Cityscapes' colour for a class, or else one that depends on the name alone."""
    if spelling(name) in CITYSCAPES.names:
        return CITYSCAPES.palette[CITYSCAPES.names.index(spelling(name))]
    red, green, blue = (48 + byte * 13 // 16 for byte in hashlib.sha256(name.encode()).digest()[:3])
    return red, green, blue


@lru_cache(maxsize=32)
def class_table(names: tuple[str, ...], chosen: tuple[str, ...]) -> Array:
    """Return, for each possible label, whether it is one of the `chosen` classes."""
    table = np.zeros(VOID + 1, bool)
    table[: len(names)] = [among(name, chosen) for name in names]
    return table


def is_background(name: str) -> bool:
    """Say whether this is a labelling tool's name for what nobody painted."""
    return spelling(name) == BACKGROUND


def class_mapping(
    source: Sequence[str], target: Sequence[str], broader: Mapping[str, str] | None = None
) -> Array:
    """Return, for each class of `source`, its label in `target`, or VOID.

    `broader` maps a class to the wider one that stands for it where `target` lacks it. Its entries
    override the built-in ones.
    """
    index = {spelling(name): label for label, name in enumerate(target)}
    index |= {name: label for label, name in enumerate(target)}
    covers = _BROADER | {spelling(name): cover for name, cover in (broader or {}).items()}

    def label(name: str) -> int:
        spelt = spelling(name)
        return next((index[key] for key in (name, spelt, covers.get(spelt)) if key in index), VOID)

    return np.array([label(name) for name in source], np.uint8)


@lru_cache(maxsize=1024)
def spelling(name: str) -> str:
    """Return the form in which names are compared, so that `Traffic_Sign` is `traffic sign`."""
    spaced = " ".join(name.casefold().replace("_", " ").replace("-", " ").split())
    return _RUN_TOGETHER.get(spaced.replace(" ", ""), spaced)


def group_of(name: str) -> str:
    """Return one name for the classes that are easily taken for each other."""
    return _GROUPS.get(spelling(name), spelling(name))


def among(name: str, names: Iterable[str]) -> bool:
    """Say whether this class is one of those, however each is spelt."""
    return spelling(name) in map(spelling, names)
