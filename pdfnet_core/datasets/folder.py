"""A user's own data folder as a data set."""

from pathlib import Path

from pdfnet_core.classes import CITYSCAPES, VOID, LabelSet, class_mapping, spelling
from pdfnet_core.data_folder import IMAGES, MASKS, read_classes
from pdfnet_core.datasets.dataset import Dataset
from pdfnet_core.datasets.masks import MaskCode, read_mask, shared_colors
from pdfnet_core.datasets.pairing import Pairs, pair_by_name
from pdfnet_core.errors import PdfnetError
from pdfnet_core.files import read_lines

TERMS = "terms.txt"
_HELD_OUT_SHARE = 0.2


def open_folder(root: Path, split: str) -> Dataset:
    """Open one split: `all`, the frames that `SPLIT.txt` names, or else `train` or `val`."""
    listed = read_classes(root)
    classes = _each_once(listed)
    pairs = pair_by_name(root / IMAGES, root / MASKS)
    code = _mask_code(listed, classes, pairs)
    if (root / f"{split}.txt").is_file():
        pairs = pair_by_name(root / IMAGES, root / MASKS, root / f"{split}.txt")
    elif split != "all":
        pairs = default_split(pairs, root, split)
    return Dataset(
        f"{root.resolve().name} {split}",
        read_terms(root),
        classes,
        pairs,
        code,
        has_val=(root / "val.txt").is_file(),
        has_test=(root / "test.txt").is_file(),
    )


def read_terms(root: Path) -> str | None:
    return "\n".join(read_lines(root / TERMS)) if (root / TERMS).is_file() else None


def _each_once(listed: LabelSet) -> LabelSet:
    """Merge classes that differ only in spelling, keeping the first name and colour."""
    spelt = list(map(spelling, listed.names))
    firsts = sorted(set(map(spelt.index, spelt)))
    return LabelSet(
        tuple(listed.names[k] for k in firsts), tuple(listed.palette[k] for k in firsts)
    )


def _mask_code(listed: LabelSet, classes: LabelSet, pairs: Pairs) -> MaskCode:
    count, labels = len(listed.names), class_mapping(listed.names, classes.names).tolist()
    ids = dict(enumerate(labels)) | {VOID: VOID, 0xFFFF: VOID}
    masks = (read_mask(path)[0] for _, path in pairs)
    if count == 2 and not any(mask is not None and (mask == 1).any() for mask in masks):
        ids |= {VOID: ids[1], 0xFFFF: ids[1]}
    advice = f"classes.txt gives the ids 0 to {count - 1}, and {VOID} is void"
    if classes.names == CITYSCAPES.names:
        advice += "; convert Cityscapes labelIds to trainIds first"
    else:
        advice += "; add the class there, or correct the mask"
    shared = shared_colors(zip(labels, listed.names, listed.palette, strict=True))
    return MaskCode(ids, dict(zip(listed.palette, labels, strict=True)), advice, shared)


def default_split(pairs: Pairs, root: Path, split: str) -> Pairs:
    """Hold out the last fifth. Neighbouring frames are alike, so a random split would flatter."""
    kept = max(1, min(len(pairs) - 1, round(len(pairs) * (1 - _HELD_OUT_SHARE))))
    if split not in ("train", "val") or any((root / f"{s}.txt").exists() for s in ("train", "val")):
        raise PdfnetError(f"{root / split}.txt not found; name the frames there, one a line")
    if split == "val" and kept == len(pairs):
        raise PdfnetError(f"{root} has one frame, so none to validate on; set validate=[]")
    return pairs[:kept] if split == "train" else pairs[kept:]
