"""Telling whether a recording, a model or a setting is still what an earlier run used."""

import hashlib
import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from pdfnet_core import __version__
from pdfnet_core.detection.reader_file import SHIPPED_READER
from pdfnet_core.errors import PdfnetError
from pdfnet_core.model_file import shipped_models
from pdfnet_core.outputs.map_folder import MAP

_NO_EFFECT_ON_RESULTS = {"run", "inputs", "input", "out", "overwrite", "jobs", "cluster", "threads"}
# A KITTI drive's files lie three levels down, and the drive up to two below the given folder.
_DEPTHS = ["/".join("*" * depth) for depth in range(1, 6)]


def file_checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def named_files(options: Namespace) -> dict[str, Path]:
    """Return the absolute path of each file that the options name, but for the recordings."""
    models, files = shipped_models(), {}
    shipped = {"model": models, "draft_with": models, "reader": {"reader": SHIPPED_READER}}
    for key in (*shipped, "ignore_mask"):
        if name := getattr(options, key):
            files[key] = shipped.get(key, {}).get(name, Path(name).expanduser().absolute())
    if options.from_map:
        files["from_map"] = options.from_map.absolute() / MAP
    return files


def settings_of(options: Namespace) -> dict[str, Any]:
    """Return all that decides the results, but for the recording, as JSON's values."""
    settings = {k: v for k, v in vars(options).items() if k not in _NO_EFFECT_ON_RESULTS}
    for key, path in named_files(options).items():
        if not path.is_file():
            raise PdfnetError(f"{path} not found; check --{key.replace('_', '-')}")
        # A large ONNX model keeps its weights in a second file.
        weights = (path.with_name(path.name + ending) for ending in (".data", "_data"))
        settings[key] = " ".join(file_checksum(own) for own in (path, *weights) if own.is_file())
    return dict(json.loads(json.dumps({"release": __version__, **settings})))


def fingerprint(recording: Path) -> str:
    """Return a checksum of the names, sizes and modification times of a recording's files."""
    files = [recording]
    if recording.is_dir():
        folder = recording.resolve()
        folder = folder.parent if folder.name == "image_02" else folder
        files = [path for depth in _DEPTHS for path in folder.glob(depth)]
        files += folder.parent.glob("calib_*.txt")
    digest = hashlib.sha256()
    for path in sorted(files):
        if path.is_file() and not path.name.startswith("."):
            status = path.stat()
            digest.update(ascii((path.name, status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()
