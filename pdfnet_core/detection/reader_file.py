"""The reader's file: its tensors, kinds, thresholds and terms."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.detection.reader_network import FEATURES, tensor_shapes
from pdfnet_core.errors import PdfnetError
from pdfnet_core.settings import bounded
from pdfnet_core.tensor_file import check_format, read_tensor_file, write_tensor_file

FORMAT_VERSION = 1
NOTHING = "nothing"
"""The first answer of the kind and state heads: no kind, or no colour."""
STATES = ("red", "yellow", "green")
LIGHTS = "lights."
"""The prefix of a second network's tensors. If there is one, it reads the lights."""
SHIPPED_READER = Path(__file__).parents[1] / "weights/reader.safetensors"


@dataclass(frozen=True)
class Thresholds:
    """The least chance at which each answer is given."""

    kind: float = bounded(0.85, 0.5, 1)
    red: float = bounded(0.5, 0.5, 1)
    yellow: float = bounded(0.5, 0.5, 1)
    green: float = bounded(0.7, 0.5, 1)


@dataclass(frozen=True, eq=False)
class ReaderModel:
    kinds: tuple[str, ...]
    tensors: dict[str, Array]
    """The network's, and under `memory.` a summary of what it was trained on."""
    thresholds: Thresholds = Thresholds()
    about: dict[str, Any] = field(default_factory=dict)
    """Where known: `training_data`, `terms` and `steps`."""

    def __post_init__(self) -> None:
        names = NOTHING, *self.kinds
        if len(set(names)) < len(names) or not all(isinstance(name, str) for name in names):
            raise ValueError("its kinds are not distinct names")
        if not all(0.5 <= least <= 1 for least in asdict(self.thresholds).values()):
            raise ValueError("its thresholds are not from 0.5 to 1")
        shapes = tensor_shapes(head_sizes(len(self.kinds)))
        shapes["memory.centres"] = len(self.tensors["memory.centres"]), FEATURES
        shapes["memory.spread"] = FEATURES, FEATURES
        if self.of_lights is not self.tensors:
            heads = {head: size for head, size in head_sizes(0).items() if head != "kind"}
            shapes |= {LIGHTS + name: shape for name, shape in tensor_shapes(heads).items()}
        for name, shape in shapes.items():
            if (found := self.tensors[name].shape) != shape:
                raise ValueError(f"tensor {name} has shape {found} where it needs {shape}")
            if not np.isfinite(self.tensors[name]).all():
                raise ValueError(f"tensor {name} holds impossible values")

    @property
    def of_lights(self) -> dict[str, Array]:
        """The tensors of the network that reads lights, without their prefix."""
        own = {k.removeprefix(LIGHTS): v for k, v in self.tensors.items() if k.startswith(LIGHTS)}
        return own or self.tensors


def head_sizes(kinds: int) -> dict[str, int]:
    """The `real` head has one logit for a sign's box and one for a light's."""
    return {"real": 2, "kind": 1 + kinds, "state": 1 + len(STATES)}


def read_reader(name_or_path: str | Path) -> ReaderModel:
    """Read the shipped reader, which is named "reader", or any by its path."""
    path = SHIPPED_READER if name_or_path == "reader" else Path(name_or_path).expanduser()
    if not path.is_file():
        raise PdfnetError(
            f"reader '{name_or_path}' not found; give the path of a .safetensors file, "
            "or 'reader' for the shipped one"
        )
    readers = {"pdfnet_reader": _model, "pdfnet": _refuse, "pdfnet_teacher": _refuse}
    return read_tensor_file(path, readers)


def is_reader(name_or_path: str | Path) -> bool:
    """Say whether it names a reader, rather than a model that segments."""
    path = Path(name_or_path).expanduser()
    if name_or_path == "reader" or path.suffix != ".safetensors" or not path.is_file():
        return name_or_path == "reader"
    others = dict.fromkeys(("pdfnet", "pdfnet_teacher"), lambda *_: False)
    return read_tensor_file(path, {"pdfnet_reader": lambda *_: True, **others})


def write_reader(model: ReaderModel, path: Path) -> None:
    description = {
        "version": FORMAT_VERSION,
        "kinds": model.kinds,
        "thresholds": asdict(model.thresholds),
        "about": model.about,
    }
    write_tensor_file(path, "pdfnet_reader", description, model.tensors)


def _model(description: dict[str, Any], tensors: dict[str, Array]) -> ReaderModel:
    check_format(description, FORMAT_VERSION)
    thresholds = Thresholds(**description["thresholds"])
    return ReaderModel(tuple(description["kinds"]), tensors, thresholds, dict(description["about"]))


def _refuse(description: dict[str, Any], tensors: dict[str, Array]) -> ReaderModel:
    raise PdfnetError(
        "this model segments frames and cannot read crops; give a reader's file, "
        "or 'reader' for the shipped one"
    )
