"""The two kinds of model file: a PDFNet, and a teacher's head."""

import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from pdfnet_core.architecture import Architecture, find_architecture
from pdfnet_core.arrays import Array
from pdfnet_core.box_maps import BoxHead, parse_box_head
from pdfnet_core.classes import VOID, LabelSet
from pdfnet_core.errors import PdfnetError
from pdfnet_core.tensor_file import check_format, read_tensor_file, write_tensor_file

FORMAT_VERSION = 2
"""Format 1 is the same without `boxes`."""
TEACHER_FORMAT_VERSION = 1
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

_WEIGHTS = Path(__file__).parent / "weights"
_ENCODER = re.compile(r"facebook/dinov2-(small|base|large)")


@dataclass(frozen=True, eq=False)
class Model:
    """A trained network and all that is needed to run it."""

    architecture: Architecture
    classes: LabelSet
    tensors: dict[str, Array]
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    """`mean` and `std` are for pixel values from 0 to 1, in `channel_order`."""
    channel_order: str = "rgb"
    about: dict[str, Any] = field(default_factory=dict)
    """Holds `training_data`, `terms`, `steps` and `scores`, where they are known."""
    boxes: BoxHead | None = None

    def __post_init__(self) -> None:
        _check_contents(self)
        scaling = np.array([self.mean, self.std], float)
        if scaling.shape != (2, 3) or not np.isfinite(scaling).all() or min(self.std) <= 0:
            raise ValueError("its mean and std need three numbers each, and std positive ones")
        if self.channel_order not in ("rgb", "bgr"):
            raise ValueError("its channel order is neither rgb nor bgr")
        shapes = self.architecture.tensor_shapes(len(self.classes.names), self.box_planes)
        for name in sorted(shapes.keys() | self.tensors.keys()):
            found = self.tensors[name].shape if name in self.tensors else None
            if found != shapes.get(name):
                raise ValueError(
                    f"tensor {name} has shape {found} where {self.architecture.name} "
                    f"needs {shapes.get(name)}"
                )

    @property
    def box_planes(self) -> int:
        return self.boxes.planes if self.boxes else 0

    @property
    def scaling(self) -> tuple[tuple[float, ...], tuple[float, ...], str]:
        return self.mean, self.std, self.channel_order

    @property
    def network(self) -> str:
        return self.architecture.name


@dataclass(frozen=True, eq=False)
class Teacher:
    """A trained head, and the name of the frozen encoder whose features it reads."""

    encoder: str
    classes: LabelSet
    tensors: dict[str, Array]
    about: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _check_contents(self)
        # A file must not choose what is downloaded.
        if not _ENCODER.fullmatch(self.encoder):
            raise ValueError(f"its encoder is not {_ENCODER.pattern}")

    @property
    def network(self) -> str:
        return f"a head on {self.encoder}"


def shipped_models() -> dict[str, Path]:
    """Return the models that come with the package, by name. The reader is not one of them."""
    paths = sorted(_WEIGHTS.glob("*.safetensors"))
    return {path.stem: path for path in paths if path.stem != "reader"}


def read_model_or_teacher(name_or_path: str | Path) -> Model | Teacher:
    """Read a shipped model by name, or any model by path."""
    path = shipped_models().get(str(name_or_path), Path(name_or_path).expanduser())
    if not path.is_file():
        raise PdfnetError(
            f"model '{name_or_path}' not found; give the path of a .safetensors file "
            f"or one of: {', '.join(shipped_models())}"
        )
    if path.suffix in (".pt", ".pth"):
        raise PdfnetError(f"{path} is a torch checkpoint; convert it with `pdfnet import`")
    if path.suffix.lower() == ".onnx":
        raise PdfnetError(f"{path} is ONNX, which can only be run; give a .safetensors model")
    kinds = {"pdfnet": _model, "pdfnet_teacher": _teacher, "pdfnet_reader": _refuse_reader}
    return read_tensor_file(path, kinds)


def read_model(name_or_path: str | Path) -> Model:
    """Read a PDFNet."""
    model = read_model_or_teacher(name_or_path)
    if isinstance(model, Teacher):
        raise PdfnetError(f"'{name_or_path}' is a teacher; this needs a PDFNet, such as default")
    return model


def write_model(model: Model | Teacher, path: Path) -> None:
    """Write a model file, atomically."""
    shared = {"classes": model.classes.names, "palette": model.classes.palette}
    if isinstance(model, Teacher):
        kind, own = "pdfnet_teacher", {"version": TEACHER_FORMAT_VERSION, "encoder": model.encoder}
    else:
        scaling = dict(zip(("mean", "std", "channel_order"), model.scaling, strict=True))
        kind, own = "pdfnet", {"version": FORMAT_VERSION, "architecture": model.network, **scaling}
        own["boxes"] = model.boxes and asdict(model.boxes)
    write_tensor_file(path, kind, own | shared | {"about": model.about}, model.tensors)


def _model(description: dict[str, Any], tensors: dict[str, Array]) -> Model | Teacher:
    check_format(description, FORMAT_VERSION)
    boxes = description.get("boxes")
    return Model(
        architecture=find_architecture(description["architecture"]),
        classes=_classes(description),
        tensors=tensors,
        mean=tuple(description["mean"]),
        std=tuple(description["std"]),
        channel_order=description["channel_order"],
        about=dict(description["about"]),
        boxes=parse_box_head(boxes) if boxes else None,
    )


def _teacher(description: dict[str, Any], tensors: dict[str, Array]) -> Model | Teacher:
    check_format(description, TEACHER_FORMAT_VERSION)
    about = dict(description["about"])
    return Teacher(description["encoder"], _classes(description), tensors, about)


def _refuse_reader(description: dict[str, Any], tensors: dict[str, Array]) -> Model | Teacher:
    raise PdfnetError(
        "this is a reader of signs and lights, which cannot segment a frame; "
        "give it as the reader instead of the model"
    )


def _classes(description: dict[str, Any]) -> LabelSet:
    return LabelSet(tuple(description["classes"]), tuple(map(tuple, description["palette"])))


def _check_contents(model: Model | Teacher) -> None:
    names, about = model.classes.names, model.about
    if not 1 <= len(names) <= VOID or not all(isinstance(name, str) for name in names):
        raise ValueError(f"it needs 1 to {VOID} class names")
    colors = np.array(model.classes.palette)
    if colors.shape != (len(names), 3) or not np.isin(colors, np.arange(256)).all():
        raise ValueError("its palette needs one RGB colour a class")
    for name, values in model.tensors.items():
        if not np.isfinite(values).all() or (name.endswith("_var") and (values < 0).any()):
            raise ValueError(f"tensor {name} holds impossible values")
    for key in ("training_data", "terms", "learnt_frames"):
        lines = about.get(key, [])
        if not (isinstance(lines, list) and all(isinstance(line, str) for line in lines)):
            raise ValueError(f"its {key} is no list of texts")
    if not isinstance(about.get("steps", 0), int):
        raise ValueError("its steps are no whole number")
    if not all(0 <= own["miou"] <= 100 for own in about.get("scores", {}).values()):
        raise ValueError("its scores are no percentages")
