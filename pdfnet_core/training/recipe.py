"""What a training run is to do. docs/reference/training.md explains each key."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pdfnet_core.datasets import Dataset, open_dataset
from pdfnet_core.datasets.boxes import BoxedFrame, boxed_frames, split_images
from pdfnet_core.errors import PdfnetError
from pdfnet_core.settings import bounded, check_version, convert, read_yaml

FORMAT_VERSION = 1
_MAX_SIDE = 8192


@dataclass(frozen=True)
class Source:
    """One split of a data set."""

    dataset: str
    root: str
    split: str
    size: tuple[int, int] | None = bounded(None, 32, _MAX_SIDE)
    unpainted: Literal["auto", "void", "background"] = field(default="auto", kw_only=True)
    covers: str | None = field(default=None, kw_only=True)
    boxes: str | None = field(default=None, kw_only=True)

    def open(self) -> Dataset:
        how = self.split, self.size, self.unpainted, self.covers
        return open_dataset(self.dataset, Path(self.root), *how)

    def boxed_frames(self, dataset: Dataset) -> list[BoxedFrame]:
        """Return the split's frames that `boxes` knows, with a mask in `dataset` or without."""
        if not self.boxes:
            return []
        images = split_images(Path(self.root).expanduser(), self.split, dataset)
        return boxed_frames(Path(self.boxes).expanduser(), images, self.size)


@dataclass(frozen=True)
class TrainingSource(Source):
    per_batch: int = bounded(4, 1, 4096)
    every: int = bounded(1, 1)
    subset: int | None = bounded(None, 1)
    subset_seed: int = bounded(42, 0, 2**32)
    ego_masks: str | None = None
    rarity: float = bounded(0.0, 0, 1)


@dataclass(frozen=True)
class Augment:
    """Every share is a probability for each crop."""

    crop: tuple[int, int] = bounded((160, 160), 32, _MAX_SIDE)
    final_crop: tuple[int, int] | None = bounded(None, 32, _MAX_SIDE)
    final_share: float = bounded(0.05, 0, 1)
    scale: tuple[float, float] = bounded((0.6, 1.4), 0.1, 10)
    flip: float = bounded(0.5, 0, 1)
    rare: float = bounded(0.4, 0, 1)
    paste: float = bounded(0.0, 0, 1)
    color: float = bounded(0.3, 0, 1)
    grey: float = bounded(0.08, 0, 1)
    camera: float = bounded(0.3, 0, 1)
    dark: float = bounded(0.0, 0, 1)
    glare: float = bounded(0.0, 0, 1)
    rain: float = bounded(0.0, 0, 1)
    stretch: float = bounded(1.0, 1, 2)
    roll: float = bounded(0.0, 0, 45)
    tone: float = bounded(0.0, 0, 1)
    tilt: float = bounded(0.0, 0, 30)


@dataclass(frozen=True)
class Loss:
    reduction: Literal["mean", "sum"] = "mean"
    balance: float | None = bounded(1.1, 1.001)
    iou: float = bounded(0.0, 0)
    stride: int = bounded(2, 1, 8)
    learn_void: bool = False
    small: int = bounded(1, 1, 255)
    thin: int = bounded(1, 1, 255)
    mistaken: int = bounded(1, 1, 255)
    boxes: float = bounded(1.0, 0)


@dataclass(frozen=True)
class Optimizer:
    name: Literal["muon", "adamw", "sgd"] = "muon"
    rate: float = bounded(0.008, 0)
    weight_decay: float = bounded(0.02, 0)
    momentum: float = bounded(0.9, 0.01, 0.999)
    norm_decay: float = bounded(0.1, 0)


@dataclass(frozen=True)
class Schedule:
    name: Literal["linear", "plateau"] = "linear"
    warmup: int = bounded(100, 0)
    decay_share: float = bounded(0.6, 0.001, 1)
    patience: int = bounded(20, 0)


@dataclass(frozen=True)
class Recipe:
    output: str
    train: tuple[TrainingSource, ...]
    version: int = FORMAT_VERSION
    architecture: str | None = None
    pretrained: bool = False
    start_from: str | None = None
    validate: tuple[Source, ...] = ()
    test: tuple[Source, ...] = ()
    steps: int | None = bounded(None, 1, 10**9)
    epochs: int | None = bounded(None, 1, 10**6)
    minutes: float | None = bounded(None, 0.001)
    validate_every: int | None = bounded(None, 1)
    checkpoint_every: int = bounded(200, 1)
    seed: int = bounded(0, 0, 2**32)
    calibrate: bool = False
    variance_floor: float = bounded(0.001, 0, 1)
    augment: Augment | None = Augment()
    loss: Loss = Loss()
    optimizer: Optimizer = Optimizer()
    schedule: Schedule = Schedule()
    device: str = "auto"
    threads: int | None = bounded(None, 1, 1024)
    workers: int | None = bounded(None, 0, 1024)
    average: int = bounded(1, 1)
    precision: Literal["mixed", "fp32"] = "mixed"
    learn: Literal["all", "new_classes"] = "all"
    merge_classes: bool = False
    freeze_norms: bool = False

    def __post_init__(self) -> None:
        if not self.train:
            raise PdfnetError("train lists no data; add a data set")
        if self.train[0].every > 1:
            raise PdfnetError("the first data set is in every batch; remove train.0.every")
        if (self.architecture is None) == (self.start_from is None):
            raise PdfnetError("set architecture or start_from, and leave the other null")
        if self.learn == "new_classes" and not (self.start_from and self.optimizer.name == "adamw"):
            raise PdfnetError("to learn only new classes, set start_from and optimizer.name=adamw")
        if not (self.steps or self.epochs or self.minutes):
            raise PdfnetError("the run has no end; set steps, epochs or minutes")
        if self.schedule.name == "plateau" and not self.validate:
            raise PdfnetError("the plateau schedule follows validation loss; add data to validate")


def parse_recipe(document: dict[str, Any]) -> Recipe:
    """Check a recipe's keys and values."""
    check_version(document, FORMAT_VERSION)
    return convert(Recipe, document)


def shipped_or_own(path: Path, kind: str) -> Path:
    """Return `path`, or if there is no such file, the shipped one of that name."""
    # In a clone, `config` is beside the package. Installed, it is under the prefix above it.
    places = (
        up / down / kind
        for up in Path(__file__).parents[2:]
        for down in ("config", "share/pdfnet_ros/config")
    )
    folder = next((place for place in places if place.is_dir()), None)
    if path.is_file() or not folder:
        return path
    shipped = {
        str(file.relative_to(folder).with_suffix("")): file
        for file in sorted(folder.rglob("*.yaml"))
    }
    name = str(path).removeprefix(f"config/{kind}/").removesuffix(".yaml")
    if name not in shipped:
        raise PdfnetError(
            f"{path} is missing; give the path of a YAML file, or one of: {', '.join(shipped)}"
        )
    return shipped[name]


def read_recipe(path: Path, overrides: Sequence[str] = ()) -> Recipe:
    """Read a recipe file, with overrides such as `optimizer.rate=0.01`."""
    document = read_yaml(shipped_or_own(path, "recipes"), overrides)
    try:
        return parse_recipe(document)
    except PdfnetError as error:
        raise PdfnetError(f"{path}: {error}") from error
