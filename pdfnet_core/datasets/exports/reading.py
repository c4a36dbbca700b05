"""What the readers of exports share: a temporary folder, and errors that name the file."""

import atexit
import shutil
import tempfile
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path

from pdfnet_core.errors import parsing


@cache
def scratch() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="pdfnet-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def reading(given: Path, path: Path) -> AbstractContextManager[None]:
    where = f"{given}, {path.name}" if path.is_relative_to(scratch()) else path
    return parsing(where, "cannot be read", "export it again")
