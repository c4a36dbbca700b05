"""The hidden folder through which a run and its jobs keep in touch, also between machines."""

import fcntl
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from pdfnet_core.files import write_atomically

BOARD = ".jobs"


@dataclass(frozen=True)
class Board:
    """A job is known here by the name of its result folder."""

    folder: Path
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def open(self) -> None:
        write_atomically(self.folder / "run", self.run_id.encode())
        for path in self.folder.glob("*.progress"):
            path.unlink(missing_ok=True)

    def close(self) -> None:
        """Tell the jobs to stop, and wait until none of them writes any more."""
        (self.folder / "run").unlink(missing_ok=True)
        for path in self.folder.glob("*.lock"):
            with self.lock(path.stem):
                pass

    def is_open(self) -> bool:
        try:
            return (self.folder / "run").read_text() == self.run_id
        except OSError:
            return False

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Hold a job's folder, waiting while an earlier attempt still writes to it."""
        with (self.folder / f"{name}.lock").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                yield
            finally:
                (self.folder / f"{name}.progress").unlink(missing_ok=True)

    def post(self, name: str, share: float) -> None:
        """Say how much of its recording a job has done, from 0 to 1."""
        (self.folder / f"{name}.progress").write_text(f"{share:.3f}")

    def progress(self) -> float:
        """Return the sum of the running jobs' shares."""
        total = 0.0
        for path in self.folder.glob("*.progress"):
            # The job may be writing the file, or may just have ended.
            with suppress(OSError, ValueError):
                total += float(path.read_text())
        return total
