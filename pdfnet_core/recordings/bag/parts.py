"""Which files make up a bag. A recorder splits it into numbered parts, and may compress each."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import yaml

from pdfnet_core.errors import PdfnetError
from pdfnet_core.images import natural_sorted

BAG_SUFFIXES = (".mcap", ".db3", ".bag")
METADATA = "metadata.yaml"
ZSTD_SUFFIXES = (".zstd", ".zst")

_log = logging.getLogger(__name__)
_UNFINISHED = ".active"
_TIME = r"\d{4}[-_]\d\d[-_]\d\d-\d\d[-_]\d\d[-_]\d\d"
_PART_NAMES = (
    re.compile(rf"(?P<number>\d+)_(?P<name>.*)_{_TIME}"),  # Newer rosbag2.
    re.compile(rf"(?P<name>.*?)(_?{_TIME})?_(?P<number>\d{{1,3}})"),  # Older rosbag2, and ROS 1.
)


class Parts(NamedTuple):
    files: list[Path]
    """In the order of their recording."""
    missing: list[str]


def stored_name(path: Path) -> Path:
    """Return a file's name as it would be if it were finished and not compressed."""
    return Path(path.stem if path.suffix in (*ZSTD_SUFFIXES, _UNFINISHED) else path.name)


def is_part(path: Path) -> bool:
    return stored_name(path).suffix in BAG_SUFFIXES and not path.is_dir()


def listed_parts(folder: Path) -> list[Path]:
    """Return the names in a folder's metadata; none if it is absent, damaged or not rosbag2's."""
    try:
        metadata = yaml.safe_load((folder / METADATA).read_bytes())
        names = metadata["rosbag2_bagfile_information"]["relative_file_paths"]
        return [stored_name(Path(name)) for name in names]
    except (OSError, yaml.YAMLError, ValueError, LookupError, TypeError, RecursionError):
        return []


def find_parts(path: Path) -> Parts:
    """Return a bag's files: those that its metadata lists, or else those numbered as one bag."""
    if not path.is_dir():
        return Parts([path], [])
    present: dict[Path, Path] = {}
    # A recorder that was killed while compressing leaves both; the plain file sorts first.
    for file in filter(is_part, natural_sorted(path.iterdir())):
        present.setdefault(stored_name(file), file)
    listed = listed_parts(path)
    if present and present.keys().isdisjoint(listed):
        return _by_number(path, list(present.values()))
    listed = _with_unlisted(listed, [name for name in present if name not in listed])
    if others := [file.name for name, file in present.items() if name not in listed]:
        _log.warning(
            "%s is of another recording than %s; give it alone", others[0], path / METADATA
        )
    missing = [str(name) for name in listed if name not in present]
    return Parts([present[name] for name in listed if name in present], missing)


def _with_unlisted(listed: list[Path], unlisted: Sequence[Path]) -> list[Path]:
    """Add the later parts of the same recording, which metadata copied early does not list."""
    recordings = {_recording_and_number(name)[0] for name in listed}
    own = [name for name in unlisted if _recording_and_number(name)[0] in recordings]
    by_number = {_recording_and_number(name)[1]: name for name in (*listed, *own)}
    # A number that comes twice shows a second recording of the same name.
    if not own or len(by_number) < len(listed) + len(own):
        return listed
    return [by_number[number] for number in sorted(by_number)]


def _by_number(folder: Path, files: Sequence[Path]) -> Parts:
    recordings, numbers = zip(*(_recording_and_number(stored_name(f)) for f in files), strict=True)
    if len(set(recordings)) > 1 or len(set(numbers)) < len(files):
        names = ", ".join(file.name for file in files)
        raise PdfnetError(f"{folder} holds several bags; give one of {names}")
    by_number = dict(sorted(zip(numbers, files, strict=True)))
    # A recorder can be told to delete its oldest parts.
    if min(numbers):
        _log.warning("%s begins at part %d; the earlier ones are missing", folder, min(numbers))
    gaps = [number + 1 for number in list(by_number)[:-1] if number + 1 not in by_number]
    return Parts(list(by_number.values()), [f"part {number}" for number in gaps])


def _recording_and_number(name: Path) -> tuple[str, int]:
    for pattern in _PART_NAMES:
        if part := pattern.fullmatch(name.stem):
            return part["name"] + name.suffix, int(part["number"])
    return name.name, 0
