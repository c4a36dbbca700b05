"""Reading text files, writing files atomically, and locking folders."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pdfnet_core.errors import PdfnetError


def partial_path(path: Path) -> Path:
    """Return the temporary file that `write_atomically` writes and then renames to `path`."""
    return path.with_name(f".{path.name}.partial")


def write_atomically(path: Path, content: bytes) -> None:
    """Replace the file at `path` in one step, so that a kill or a full disk leaves it whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_path(path)
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        # A failed write names no file.
        error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Lock an output folder, or raise if another run has it. Remove it if it is new and empty."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / ".lock"
    with path.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise PdfnetError(
                f"another run is writing to {folder}; stop it, or choose another output"
            ) from error
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
            if is_new and not any(folder.iterdir()):
                folder.rmdir()


@contextmanager
def folder_lock(folder: Path) -> Iterator[None]:
    """Hold a lock on the folder for the block, waiting while another process holds it."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Some network file systems cannot lock a folder.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def read_lines(path: Path) -> list[str]:
    """Return a text file's lines, stripped, without the blank ones."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise PdfnetError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    return [line.strip() for line in lines if line.strip()]
