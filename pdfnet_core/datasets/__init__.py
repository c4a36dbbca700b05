"""Labelled data sets, in the layouts in which they are published."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from pdfnet_core.classes import among, spelling
from pdfnet_core.datasets.dataset import Dataset
from pdfnet_core.datasets.exports import open_labelled
from pdfnet_core.datasets.layouts import open_bdd, open_camvid, open_cityscapes, open_kitti
from pdfnet_core.errors import PdfnetError, suggest
from pdfnet_core.settings import read_yaml

__all__ = ["DATASETS", "Dataset", "open_dataset"]

DATASETS: dict[str, Callable[[Path, str], Dataset]] = {
    "bdd": open_bdd,
    "camvid": open_camvid,
    "cityscapes": open_cityscapes,
    "folder": open_labelled,
    "kitti": open_kitti,
}


def open_dataset(
    name: str,
    root: Path,
    split: str,
    size: tuple[int, int] | None = None,
    unpainted: str = "auto",
    covers: str | Path | None = None,
) -> Dataset:
    """Return one split of the data set that lies at `root`.

    `unpainted` is for an export. `covers` is a YAML file of which class covers which others.
    """
    if name not in DATASETS:
        raise PdfnetError(f"unknown data set '{name}'; {suggest(name, DATASETS)}")
    root, broader = root.expanduser(), _read_covers(Path(covers).expanduser()) if covers else {}
    dataset = (
        open_labelled(root, split, unpainted) if name == "folder" else DATASETS[name](root, split)
    )
    spelt = {spelling(class_name): class_name for class_name in dataset.classes.names}
    for cover in broader.values():
        if spelling(cover) not in spelt:
            raise PdfnetError(
                f"{covers}: {root} has no class '{cover}'; {suggest(cover, dataset.classes.names)}"
            )
    broader = {class_name: spelt[spelling(cover)] for class_name, cover in broader.items()}
    return replace(dataset, size=size, broader=broader)


def _read_covers(path: Path) -> dict[str, str]:
    broader: dict[str, str] = {}
    for cover, names in read_yaml(path).items():
        if not isinstance(names, list) or any(among(str(name), broader) for name in names):
            raise PdfnetError(f"{path}: write lines such as `vehicle: [car, bus]`, each class once")
        broader |= dict.fromkeys(map(str, names), str(cover))
    return broader
