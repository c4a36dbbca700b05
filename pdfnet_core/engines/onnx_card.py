"""What must be known of a user's ONNX network: from a YAML file beside it, or its metadata."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from pdfnet_core.classes import VOID, LabelSet, color_for
from pdfnet_core.errors import PdfnetError
from pdfnet_core.settings import bounded, check_version, convert, read_yaml

FORMAT_VERSION = 1
_EXAMPLE = "classes: [road, pole, car], mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225]"
_METADATA_KEYS = {
    **dict.fromkeys(("id2label", "names", "class_names", "classes"), "classes"),
    **{key: key for key in ("palette", "mean", "std", "channel_order")},
}


@dataclass(frozen=True)
class Card:
    classes: tuple[str, ...]
    palette: tuple[tuple[int, int, int], ...] | None = None
    mean: tuple[float, float, float] = bounded((0, 0, 0), 0, 255)
    std: tuple[float, float, float] = bounded((1, 1, 1), 1e-6, 255)
    channel_order: Literal["rgb", "bgr"] = "rgb"
    output: str | None = None
    scores: Literal["auto", "logits", "softmax", "sigmoid"] = "auto"
    version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        if not 1 <= len(set(self.classes)) == len(self.classes) <= VOID:
            raise PdfnetError(f"classes must list 1 to {VOID} names, each once")
        colors = self.label_set.palette
        if len(colors) != len(self.classes) or not all(0 <= c <= 255 for c in sum(colors, ())):
            raise PdfnetError("palette must list one RGB colour a class, from 0 to 255")

    @property
    def label_set(self) -> LabelSet:
        return LabelSet(self.classes, self.palette or tuple(map(color_for, self.classes)))

    @property
    def byte_levels(self) -> int:
        """Return what to divide bytes by: 255 if `mean` and `std` are for 0 to 1, or else 1."""
        return 1 if max(*self.mean, *self.std) > 1 else 255


def read_card(network: Path, metadata: Mapping[str, str], takes_bytes: bool) -> Card:
    """Read the card from the YAML file, and from the metadata for keys that the file lacks.

    A network that takes bytes scales them itself, so it needs no `mean` or `std`.
    """
    beside = network.with_suffix(".yaml")
    source = beside if beside.exists() else network
    written = read_yaml(beside) if beside.exists() else {}
    try:
        keys = {
            field: yaml.safe_load(metadata[key])
            for key, field in _METADATA_KEYS.items()
            if key in metadata and field not in written
        } | written
        needed = ["classes"] if takes_bytes else ["classes", "mean", "std"]
        if missing := [key for key in needed if key not in keys]:
            raise PdfnetError(
                f"it gives no {' or '.join(missing)}; write {beside} as {{{_EXAMPLE}}}"
            )
        check_version(keys, FORMAT_VERSION)
        return convert(Card, keys | {"classes": _in_order(keys["classes"])})
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise PdfnetError(
            f"{network} has metadata that cannot be read; write {beside} as {{{_EXAMPLE}}}"
        ) from error
    except PdfnetError as error:
        raise PdfnetError(f"{source}: {error}") from error


def _in_order(classes: Any) -> Any:
    """Return the class names as a list. Some libraries store a mapping from label to name."""
    if not isinstance(classes, dict):
        return classes
    by_label = {str(label): name for label, name in classes.items()}
    if by_label.keys() != set(map(str, range(len(classes)))):
        raise PdfnetError("classes must be numbered from 0, without gaps")
    return [by_label[str(label)] for label in range(len(classes))]
