"""Where each public data set keeps its files, and what its masks hold."""

from pathlib import Path

from pdfnet_core.classes import CAMVID, CITYSCAPES, CITYSCAPES_LABEL_IDS, VOID
from pdfnet_core.datasets.dataset import Dataset
from pdfnet_core.datasets.masks import MaskCode, read_mask
from pdfnet_core.datasets.pairing import Pairs, files_by_name, listed_images, pair_by_name
from pdfnet_core.errors import PdfnetError
from pdfnet_core.images import list_images

_LABEL_IDS = MaskCode(
    dict.fromkeys(range(34), VOID) | {id_: label for label, id_ in enumerate(CITYSCAPES_LABEL_IDS)},
    advice="these masks must hold Cityscapes labelIds (0-33), not trainIds",
)
_TRAIN_IDS = MaskCode(
    {label: label for label in range(19)} | {VOID: VOID},
    advice="these masks must hold Cityscapes trainIds (0-18 and 255), not labelIds",
)

# CamVid's 32 colours, grouped into SegNet's 11 classes. Each class also has its palette colour.
_CAMVID_COLORS = {
    "building": [(192, 0, 128), (0, 128, 64), (64, 0, 64), (64, 192, 0)],
    "pole": [(0, 0, 64)],
    "road": [(128, 0, 192), (192, 0, 64)],
    "sidewalk": [(64, 192, 128), (128, 128, 192)],
    "tree": [(192, 192, 0)],
    "sign": [(128, 128, 64), (0, 64, 64)],
    "car": [(64, 128, 192), (192, 128, 192), (192, 64, 128), (128, 64, 64)],
    "pedestrian": [(192, 128, 64), (64, 0, 192), (64, 128, 64)],
    "bicyclist": [(192, 0, 192)],
}


def open_camvid(root: Path, split: str) -> Dataset:
    """SegNet's `SPLITannot/`, colour masks in `SPLIT_labels/`, or the original download."""
    if (root / "701_StillsRaw_full").is_dir():
        listing = _listing(root, split)
        pairs = pair_by_name(root / "701_StillsRaw_full", root / "LabeledApproved_full", listing)
    else:
        colored = root / f"{split}_labels"
        pairs = pair_by_name(root / split, colored if colored.is_dir() else root / f"{split}annot")
    colors = {
        color: label
        for label, name in enumerate(CAMVID.names)
        for color in (CAMVID.palette[label], *_CAMVID_COLORS.get(name, []))
    }
    code = MaskCode({label: label for label in range(11)} | {11: VOID, VOID: VOID}, colors)
    terms = "CamVid (Brostow, Fauqueur and Cipolla): non-commercial use"
    return Dataset(f"camvid {split}", terms, CAMVID, pairs, code)


def open_kitti(root: Path, split: str) -> Dataset:
    """The benchmark's `training/` folder: all of it, or the frames that `SPLIT.txt` names."""
    listing = None if split == "training" else _listing(root, split, ", or use the split training")
    pairs = pair_by_name(root / "training/image_2", root / "training/semantic", listing)
    terms = "KITTI semantics (Alhaija, Mustikovela, Mescheder, Geiger and Rother): CC BY-NC-SA 3.0"
    return Dataset(f"kitti {split}", terms, CITYSCAPES, pairs, _label_ids(pairs))


def open_cityscapes(root: Path, split: str) -> Dataset:
    """The official `leftImg8bit/` and `gtFine/`, with labelIds or else labelTrainIds."""
    cities = sorted(path for path in (root / "leftImg8bit" / split).glob("*") if path.is_dir())
    images = [image for city in cities for image in list_images(city)]
    if not images:
        raise PdfnetError(f"{root / 'leftImg8bit' / split} has no cities; check the root and split")

    def mask(image: Path, kind: str) -> Path:
        name = image.stem.removesuffix("_leftImg8bit")
        return root / "gtFine" / split / image.parent.name / f"{name}_gtFine_{kind}.png"

    kind = "labelTrainIds" if all(mask(i, "labelTrainIds").exists() for i in images) else "labelIds"
    pairs = [(image, mask(image, kind)) for image in images]
    for image, path in pairs:
        if not path.exists():
            raise PdfnetError(f"{image} has no mask; unpack gtFine so that {path} exists")
    code = _label_ids(pairs) if kind == "labelIds" else _TRAIN_IDS
    terms = "Cityscapes (Cordts et al.): non-commercial use"
    return Dataset(f"cityscapes {split}", terms, CITYSCAPES, pairs, code)


def open_bdd(root: Path, split: str) -> Dataset:
    """The official `images/10k/` and `labels/sem_seg/`, or `images/`, `masks/` and `SPLIT.txt`."""
    if (root / "images/10k").is_dir():
        pairs = pair_by_name(root / "images/10k" / split, root / "labels/sem_seg/masks" / split)
    else:
        masks = files_by_name(root / "masks")
        pairs = [(path, masks[path.stem]) for path in bdd_images(root, split) if path.stem in masks]
        if not pairs:
            raise PdfnetError(f"no frame of {root / split}.txt is in {root / 'masks'}; add masks")
    terms = "BDD100K (Yu, Chen, Wang, Xian, Chen, Liu, Madhavan and Darrell): non-profit use"
    return Dataset(f"bdd {split}", terms, CITYSCAPES, pairs, _TRAIN_IDS, true_size=(1280, 720))


def bdd_images(root: Path, split: str) -> list[Path]:
    """Return the photographs that `SPLIT.txt` names, with or without a mask."""
    return listed_images(root / "images", _listing(root, split))


def _listing(root: Path, split: str, alternative: str = "") -> Path:
    listing = root / f"{split}.txt"
    if not listing.is_file():
        raise PdfnetError(f"{listing} not found; name the frames there, one a line{alternative}")
    return listing


def _label_ids(pairs: Pairs) -> MaskCode:
    """Return the code for labelIds, but refuse masks whose values look like trainIds."""
    masks = (read_mask(path)[0] for _, path in pairs)
    if all(ids is not None and 8 < ids.max() <= 18 for ids in masks):
        raise PdfnetError(
            f"no mask beside {pairs[0][1]} has a value above 18, as with trainIds; "
            f"{_LABEL_IDS.advice}"
        )
    return _LABEL_IDS
