"""What a run that trains the reader is to do. docs/reference/reader.md explains each key."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pdfnet_core.detection.reader_file import Thresholds
from pdfnet_core.errors import PdfnetError
from pdfnet_core.settings import bounded, check_version, convert, read_yaml
from pdfnet_core.training.recipe import Optimizer, shipped_or_own

FORMAT_VERSION = 1


@dataclass(frozen=True)
class PatchSource:
    path: str
    """A file of patches, or a folder with a folder of crops for each kind."""
    per_batch: int = bounded(64, 1, 4096)
    jitter: float = bounded(1.0, 0, 2)
    """How far boxes are moved and resized. At 1, they stray about as the detector's do."""
    balance: float = bounded(0.0, 0, 1)
    """At 0 every patch is drawn equally often, and at 1 every answer."""


@dataclass(frozen=True)
class ReaderRecipe:
    output: str
    train: tuple[PatchSource, ...]
    version: int = FORMAT_VERSION
    start_from: str | None = None
    start_checkpoint: str | None = None
    """The checkpoint of a whole reader's run, with the same kinds, to take first weights from."""
    validate: tuple[str, ...] = ()
    steps: int = bounded(1000, 1, 10**9)
    checkpoint_every: int = bounded(500, 1)
    seed: int = bounded(0, 0, 2**32)
    optimizer: Optimizer = Optimizer()
    thresholds: Thresholds | None = None
    threads: int = bounded(1, 1, 1024)
    bfloat16: bool = False
    training_data: tuple[str, ...] = ()
    terms: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.train:
            raise PdfnetError("train lists no data; add a folder of crops")


def is_reader_recipe(path: Path) -> bool:
    """A reader's sources have a `path`, where those of a network have a `dataset` and a `root`."""
    sources = read_yaml(shipped_or_own(path, "recipes")).get("train")
    return isinstance(sources, list) and any(
        isinstance(source, dict) and "path" in source and "dataset" not in source
        for source in sources
    )


def read_reader_recipe(path: Path, overrides: Sequence[str] = ()) -> ReaderRecipe:
    """Read a recipe file, with overrides such as `steps=500`."""
    document = read_yaml(shipped_or_own(path, "recipes"), overrides)
    try:
        check_version(document, FORMAT_VERSION)
        return convert(ReaderRecipe, document)
    except PdfnetError as error:
        raise PdfnetError(f"{path}: {error}") from error
