"""`job.json`, which says what a result folder was made from, and whether it is finished."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pdfnet_core.errors import PdfnetError, parsing
from pdfnet_core.files import write_atomically

RECORD = "job.json"
FORMAT_VERSION = 1
_FORMAT = "pdfnet_job"


@dataclass(frozen=True)
class JobRecord:
    recording: str
    """The recording's absolute path."""
    fingerprint: str
    """A checksum of the names, sizes and modification times of the recording's files."""
    settings: dict[str, Any]
    """The release and the flags. A file such as the model is given by its checksum."""
    finished: bool = False
    frames: int = 0
    outputs: list[str] = field(default_factory=list)
    map_checksum: str = ""
    """That of `map.json` as the job left it. It is empty if there is none, or after a kill."""


def write_record(folder: Path, record: JobRecord) -> None:
    content = {"format": _FORMAT, "version": FORMAT_VERSION, **asdict(record)}
    write_atomically(folder / RECORD, json.dumps(content, indent=2).encode() + b"\n")


def read_record(folder: Path) -> JobRecord | None:
    """Return the folder's record, or None if it has none."""
    path = folder / RECORD
    if not path.exists():
        return None
    with parsing(path, "is no record of pdfnet segment", "move it away, or choose another --out"):
        content = json.loads(path.read_bytes())
        if content.pop("format") != _FORMAT:
            raise ValueError(f"its format is not {_FORMAT}")
        if (version := content.pop("version")) != FORMAT_VERSION:
            raise PdfnetError(
                f"it is in format {version}, and this release reads up to format "
                f"{FORMAT_VERSION}; update pdfnet_ros"
            )
        return JobRecord(**content)


def remove_record(folder: Path) -> None:
    """Remove the folder's record. Somebody else's file of that name is kept."""
    with suppress(PdfnetError):
        if read_record(folder):
            (folder / RECORD).unlink()
