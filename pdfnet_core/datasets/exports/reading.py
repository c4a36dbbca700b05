"""What the readers of exports share: a temporary folder, and errors that name the file."""

import atexit
import csv
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from pdfnet_core.datasets.coco_file import MALFORMED
from pdfnet_core.errors import PdfnetError, one_line


@cache
def scratch() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="pdfnet-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@contextmanager
def reading(given: Path, path: Path) -> Iterator[None]:
    where = f"{given}, {path.name}" if path.is_relative_to(scratch()) else path
    try:
        yield
    except PdfnetError as error:
        raise PdfnetError(f"{where}: {error}") from error
    except (*MALFORMED, OSError, SyntaxError, csv.Error) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else one_line(error)[:200]
        raise PdfnetError(f"{where} cannot be read ({cause}); export it again") from error
