"""Where each public data set keeps its files, and what its masks hold."""

from pathlib import Path

from pdfnet_core.classes import CAMVID, CITYSCAPES, CITYSCAPES_LABEL_IDS, VOID
from pdfnet_core.datasets.dataset import Dataset, pair_by_name
from pdfnet_core.errors import PdfnetError

_FROM_LABEL_IDS = dict.fromkeys(range(34), VOID) | {
    label_id: label for label, label_id in enumerate(CITYSCAPES_LABEL_IDS)
}


def open_camvid(root: Path, split: str) -> Dataset:
    """SegNet's layout: `SPLIT/` and `SPLITannot/`, with 11 for void."""
    return Dataset(
        name=f"camvid {split}",
        terms="CamVid (Brostow, Fauqueur and Cipolla): non-commercial use",
        classes=CAMVID,
        pairs=pair_by_name(root / split, root / f"{split}annot"),
        mask_values={label: label for label in range(11)} | {11: VOID},
    )


def open_kitti(root: Path, split: str) -> Dataset:
    """The benchmark's `training/` folder: all of it, or the frames that `SPLIT.txt` names."""
    names = None
    if split != "training":
        listing = root / f"{split}.txt"
        if not listing.is_file():
            raise PdfnetError(
                f"{listing} not found; list the split's frames there, one name a line, "
                "or use the split 'training' for all frames"
            )
        names = listing.read_text("utf-8-sig", errors="replace").split()
    return Dataset(
        name=f"kitti {split}",
        terms="KITTI semantics (Alhaija, Mustikovela, Mescheder, Geiger and Rother): "
        "CC BY-NC-SA 3.0",
        classes=CITYSCAPES,
        pairs=pair_by_name(root / "training/image_2", root / "training/semantic", names),
        mask_values=_FROM_LABEL_IDS,
    )
