"""Self-describing .safetensors model files. Reading them takes NumPy alone."""

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pdfnet_core.architecture import Architecture, find_architecture
from pdfnet_core.arrays import Array
from pdfnet_core.classes import VOID, LabelSet
from pdfnet_core.errors import PdfnetError, one_line
from pdfnet_core.files import write_atomically

FORMAT_VERSION = 1
MAX_FILE_BYTES = 256 << 20
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

_MAX_HEADER_BYTES = 4 << 20
_WEIGHTS = Path(__file__).parent / "weights"


@dataclass(frozen=True, eq=False)
class Model:
    """A trained network and all that is needed to run it."""

    architecture: Architecture
    classes: LabelSet
    tensors: dict[str, Array]
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    """Like `mean`, for values from 0 to 1 and in `channel_order`."""
    channel_order: str = "rgb"
    about: dict[str, Any] = field(default_factory=dict)
    """Where known: `training_data`, `terms`, `steps` and `scores`."""

    def __post_init__(self) -> None:
        names, palette = self.classes.names, self.classes.palette
        if not 1 <= len(names) <= VOID or not all(isinstance(name, str) for name in names):
            raise ValueError(f"it needs 1 to {VOID} class names")
        colors = np.array(palette)
        if colors.shape != (len(names), 3) or not np.isin(colors, np.arange(256)).all():
            raise ValueError("its palette needs one RGB colour a class")
        scaling = np.array([self.mean, self.std], float)
        if scaling.shape != (2, 3) or not np.isfinite(scaling).all() or min(self.std) <= 0:
            raise ValueError("its mean and std need three numbers each, and std positive ones")
        if self.channel_order not in ("rgb", "bgr"):
            raise ValueError("its channel order is neither rgb nor bgr")
        self._check_tensors()
        self._check_about()

    @property
    def scaling(self) -> tuple[tuple[float, ...], tuple[float, ...], str]:
        return self.mean, self.std, self.channel_order

    def _check_about(self) -> None:
        for key in ("training_data", "terms"):
            lines = self.about.get(key, [])
            if not (isinstance(lines, list) and all(isinstance(line, str) for line in lines)):
                raise ValueError(f"its {key} is no list of texts")
        if not isinstance(self.about.get("steps", 0), int):
            raise ValueError("its steps are no whole number")
        if not all(0 <= own["miou"] <= 100 for own in self.about.get("scores", {}).values()):
            raise ValueError("its scores are no percentages")

    def _check_tensors(self) -> None:
        shapes = self.architecture.tensor_shapes(len(self.classes.names))
        for name in sorted(shapes.keys() | self.tensors.keys()):
            found = self.tensors[name].shape if name in self.tensors else None
            if found != shapes.get(name):
                raise ValueError(
                    f"tensor {name} has shape {found} where {self.architecture.name} "
                    f"needs {shapes.get(name)}"
                )
            values = self.tensors[name]
            if not np.isfinite(values).all() or (name.endswith("_var") and values.min() < 0):
                raise ValueError(f"tensor {name} holds impossible values")


def shipped_models() -> dict[str, Path]:
    """Return the models that come with the package, by name."""
    return {path.stem: path for path in sorted(_WEIGHTS.glob("*.safetensors"))}


def read_model(name_or_path: str | Path) -> Model:
    """Read a shipped model by name, or any model by path."""
    path = shipped_models().get(str(name_or_path), Path(name_or_path).expanduser())
    if not path.is_file():
        raise PdfnetError(
            f"model '{name_or_path}' not found; give the path of a .safetensors file "
            f"or one of: {', '.join(shipped_models())}"
        )
    if path.suffix in (".pt", ".pth"):
        raise PdfnetError(f"{path} is a torch checkpoint; convert it with `pdfnet import`")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise PdfnetError(f"{path} is over {MAX_FILE_BYTES >> 20} MiB; give a PDFNet model file")
    try:
        return _parse(path.read_bytes())
    except PdfnetError as error:
        raise PdfnetError(f"{path}: {error}") from error
    except OSError as error:
        raise PdfnetError(f"{path}: {error.strerror}; check its permissions") from error
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else one_line(error)
        raise PdfnetError(
            f"{path} is damaged or is not a PDFNet model ({cause}); copy or train it again"
        ) from error


def write_model(model: Model, path: Path) -> None:
    """Write a model file, atomically."""
    from safetensors.numpy import save

    description = {
        "version": FORMAT_VERSION,
        "architecture": model.architecture.name,
        "classes": model.classes.names,
        "palette": model.classes.palette,
        "mean": model.mean,
        "std": model.std,
        "channel_order": model.channel_order,
        "about": model.about,
    }
    tensors = {name: np.ascontiguousarray(t, np.float32) for name, t in model.tensors.items()}
    write_atomically(path, save(tensors, {"pdfnet": json.dumps(description)}))


def _parse(content: bytes) -> Model:
    header_size = int.from_bytes(content[:8], "little")
    if header_size > min(len(content) - 8, _MAX_HEADER_BYTES):
        raise ValueError("it has no whole safetensors header")
    header = json.loads(content[8 : 8 + header_size])
    description = json.loads(header.pop("__metadata__")["pdfnet"])
    if description["version"] != FORMAT_VERSION:
        raise PdfnetError(
            f"the model is in format {description['version']}, and this release reads "
            f"format {FORMAT_VERSION}; update pdfnet_ros"
        )
    data = memoryview(content)[8 + header_size :]
    return Model(
        architecture=find_architecture(description["architecture"]),
        classes=LabelSet(tuple(description["classes"]), tuple(map(tuple, description["palette"]))),
        tensors={name: _tensor(name, entry, data) for name, entry in header.items()},
        mean=tuple(description["mean"]),
        std=tuple(description["std"]),
        channel_order=description["channel_order"],
        about=dict(description["about"]),
    )


def _tensor(name: str, entry: dict[str, Any], data: memoryview) -> Array:
    start, end = entry["data_offsets"]
    if entry["dtype"] != "F32":
        raise ValueError(f"tensor {name} is not float32")
    if not 0 <= start <= end <= len(data) or end - start != 4 * math.prod(entry["shape"]):
        raise ValueError(f"tensor {name} is cut short")
    return np.frombuffer(data[start:end], "<f4").reshape(entry["shape"])
