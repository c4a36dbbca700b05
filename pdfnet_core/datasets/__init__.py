"""Labelled data sets, in the layouts in which they are published."""

from dataclasses import replace
from pathlib import Path

from pdfnet_core.datasets.dataset import Dataset
from pdfnet_core.datasets.folder import open_folder
from pdfnet_core.datasets.layouts import open_bdd, open_camvid, open_cityscapes, open_kitti
from pdfnet_core.errors import PdfnetError, suggest

__all__ = ["DATASETS", "Dataset", "open_dataset"]

DATASETS = {
    "bdd": open_bdd,
    "camvid": open_camvid,
    "cityscapes": open_cityscapes,
    "folder": open_folder,
    "kitti": open_kitti,
}


def open_dataset(name: str, root: Path, split: str, size: tuple[int, int] | None = None) -> Dataset:
    """Return one split of the data set that lies at `root`."""
    if name not in DATASETS:
        raise PdfnetError(f"unknown data set '{name}'; {suggest(name, DATASETS)}")
    return replace(DATASETS[name](root.expanduser(), split), size=size)
