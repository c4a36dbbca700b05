"""Safetensors files with a JSON description in their metadata. Reading needs only NumPy."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.errors import PdfnetError, parsing
from pdfnet_core.files import write_atomically

MAX_FILE_BYTES = 256 << 20

T = TypeVar("T")
_MAX_HEADER_BYTES = 4 << 20


def read_tensor_file(
    path: Path, kinds: Mapping[str, Callable[[dict[str, Any], dict[str, Array]], T]]
) -> T:
    """Read a file, and return the object that the function for its kind builds from it."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise PdfnetError(f"{path} is over {MAX_FILE_BYTES >> 20} MiB; give a PDFNet model file")
    try:
        content = path.read_bytes()
    except OSError as error:
        raise PdfnetError(f"{path}: {error.strerror}; check its permissions") from error
    with parsing(path, "is damaged or is not a PDFNet model", "copy or train it again"):
        metadata, tensors = _parse(content)
        kind = next((kind for kind in kinds if kind in metadata), "pdfnet")
        description = json.loads(metadata[kind])
        stored = kinds[kind](description, tensors)
        if description.get("checksum", found := checksum(tensors)) != found:
            raise ValueError("its weights do not match its checksum")
    return stored


def write_tensor_file(
    path: Path, kind: str, description: dict[str, Any], tensors: Mapping[str, Array]
) -> None:
    """Write the file atomically, with a checksum in its description."""
    from safetensors.numpy import save

    stored = {name: np.ascontiguousarray(tensor, np.float32) for name, tensor in tensors.items()}
    metadata = {kind: json.dumps(description | {"checksum": checksum(stored)})}
    write_atomically(path, save(stored, metadata))


def checksum(tensors: Mapping[str, Array]) -> str:
    """Return the SHA-256 of the tensors' bytes, in the order of their names."""
    return hashlib.sha256(b"".join(tensors[name].tobytes() for name in sorted(tensors))).hexdigest()


def check_format(description: dict[str, Any], newest: int) -> None:
    if description["version"] not in range(1, newest + 1):
        raise PdfnetError(
            f"the model is in format {description['version']}, and this release reads "
            f"up to format {newest}; update pdfnet_ros"
        )


def _parse(content: bytes) -> tuple[dict[str, str], dict[str, Array]]:
    header_size = int.from_bytes(content[:8], "little")
    if header_size > min(len(content) - 8, _MAX_HEADER_BYTES):
        raise ValueError("it has no whole safetensors header")
    header = json.loads(content[8 : 8 + header_size])
    metadata, data = header.pop("__metadata__"), memoryview(content)[8 + header_size :]
    return metadata, {name: _tensor(name, entry, data) for name, entry in header.items()}


def _tensor(name: str, entry: dict[str, Any], data: memoryview) -> Array:
    start, end = entry["data_offsets"]
    if entry["dtype"] != "F32":
        raise ValueError(f"tensor {name} is not float32")
    if not 0 <= start <= end <= len(data) or end - start != 4 * math.prod(entry["shape"]):
        raise ValueError(f"tensor {name} is cut short")
    return np.frombuffer(data[start:end], "<f4").reshape(entry["shape"])
