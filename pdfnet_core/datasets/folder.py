"""A user's own data: `images/`, `masks/` and `classes.txt`."""

import re
from pathlib import Path

from pdfnet_core.classes import CITYSCAPES, VOID, Color, LabelSet, color_for
from pdfnet_core.datasets.dataset import Dataset
from pdfnet_core.datasets.masks import MaskCode, read_mask
from pdfnet_core.datasets.pairing import Pairs, pair_by_name
from pdfnet_core.errors import PdfnetError
from pdfnet_core.files import read_lines

_HELD_OUT_SHARE = 0.2
_NUMBERED = re.compile(r"\d+[\s,;:=]+\D.*|\D+[,;:=\t]\s*\d+")
_COLORED = re.compile(r"(.+?)[\s,;:]+(\d+)[\s,;]+(\d+)[\s,;]+(\d+)")


def open_folder(root: Path, split: str) -> Dataset:
    """The split is `all`, the frames that `SPLIT.txt` names, or else `train` or `val`."""
    classes = _read_classes(root / "classes.txt")
    pairs = pair_by_name(root / "images", root / "masks")
    code = _mask_code(classes, pairs)
    if (root / f"{split}.txt").is_file():
        pairs = pair_by_name(root / "images", root / "masks", root / f"{split}.txt")
    elif split != "all":
        pairs = _default_split(pairs, root, split)
    return Dataset(f"{root.resolve().name} {split}", None, classes, pairs, code)


def _read_classes(path: Path) -> LabelSet:
    if not path.is_file():
        raise PdfnetError(f"{path} not found; list the classes there, one a line, in label order")
    lines = read_lines(path)
    if sum(bool(_NUMBERED.fullmatch(line)) for line in lines) >= max(2, len(lines) - 1):
        raise PdfnetError(f"{path} numbers its classes; write one name a line, in label order")
    colors: dict[str, Color] = {}
    for line in lines:
        colored = _COLORED.fullmatch(line)
        name = colored[1] if colored else line
        color = (int(colored[2]), int(colored[3]), int(colored[4])) if colored else color_for(name)
        if name in colors:
            raise PdfnetError(f"{path} lists '{name}' twice; give each class its own name")
        if max(color) > 255 or (colored and color in colors.values()):
            raise PdfnetError(f"{path}: '{line}' needs a colour of its own, from 0 to 255")
        colors[name] = color
    if not 2 <= len(colors) < VOID:
        raise PdfnetError(
            f"{path} lists {len(colors)} classes; list 2 to {VOID - 1}, the background among them"
        )
    return LabelSet(tuple(colors), tuple(colors.values()))


def _mask_code(classes: LabelSet, pairs: Pairs) -> MaskCode:
    count = len(classes.names)
    ids = {label: label for label in range(count)} | {VOID: VOID, 0xFFFF: VOID}
    masks = (read_mask(path)[0] for _, path in pairs)
    if count == 2 and not any(mask is not None and (mask == 1).any() for mask in masks):
        ids |= {VOID: 1, 0xFFFF: 1}
    advice = f"classes.txt gives the ids 0 to {count - 1}, and {VOID} is void"
    if classes.names == CITYSCAPES.names:
        advice += "; convert Cityscapes labelIds to trainIds first"
    else:
        advice += "; add the class there, or correct the mask"
    return MaskCode(ids, {color: label for label, color in enumerate(classes.palette)}, advice)


def _default_split(pairs: Pairs, root: Path, split: str) -> Pairs:
    """Hold out the last frames: neighbours are near twins, so a random choice would flatter."""
    kept = max(1, min(len(pairs) - 1, round(len(pairs) * (1 - _HELD_OUT_SHARE))))
    if split not in ("train", "val") or any((root / f"{s}.txt").exists() for s in ("train", "val")):
        raise PdfnetError(f"{root / split}.txt not found; name the frames there, one a line")
    if split == "val" and kept == len(pairs):
        raise PdfnetError(f"{root} has one frame, so none to validate on; set validate=[]")
    return pairs[:kept] if split == "train" else pairs[kept:]
