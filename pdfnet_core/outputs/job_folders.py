"""Giving each of several recordings a result folder of its own."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pdfnet_core.errors import PdfnetError
from pdfnet_core.outputs.job_record import read_record


def choose_folders(recordings: Sequence[Path], out: Path) -> list[Path]:
    """Return a folder under `out` for each of these distinct recordings.

    A recording keeps the folder that an earlier run gave it, and never gets another's.
    """
    owners = _owners(out)
    earlier = {recording: name for name, recording in owners.items()}
    choices = {path: _names(path) for path in recordings if os.path.realpath(path) not in earlier}
    # Some file systems do not tell upper from lower case.
    claims = Counter(name.casefold() for names in (owners, *choices.values()) for name in names)

    def name_of(path: Path) -> str:
        if path not in choices:
            return earlier[os.path.realpath(path)]
        return next(
            name
            for name in choices[path]
            if claims[name.casefold()] == 1 and not (out / name).is_file()
        )

    return [out / name_of(path) for path in recordings]


def _owners(out: Path) -> dict[str, str]:
    """Return the recording of each folder that has a record, by the folder's name."""
    owners = {}
    for folder in sorted(out.iterdir()):
        # A bad record fails only the job that needs its folder.
        with suppress(PdfnetError, OSError):
            if record := read_record(folder):
                owners[folder.name] = record.recording
    return owners


def _names(recording: Path) -> list[str]:
    """Return the names that its folder could have, best first. The last is its alone."""
    path = Path(os.path.abspath(recording))
    stem = (path.name if os.path.isdir(path) else path.stem).lstrip(".") or "recording"
    parents = path.parent.parts[1:]
    names = [stem, *("_".join([*parents[-depth:], stem]) for depth in (1, 2, 3))]
    digest = hashlib.sha256(os.fsencode(os.path.realpath(recording))).hexdigest()
    names += [path.name.replace(".", "_") or stem, f"{stem}_{digest[:8]}"]
    return list(dict.fromkeys(names))
