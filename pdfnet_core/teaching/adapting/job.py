"""What is asked for, and the folder and the clock that let it go on after a stop."""

import hashlib
import json
import logging
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pdfnet_core.errors import PdfnetError
from pdfnet_core.files import write_atomically
from pdfnet_core.settings import check_version

FORMAT_VERSION = 1
MODEL, REPORT, NEXT, _WORK = "model.safetensors", "report.html", "label-next", "work"

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    labelled: Path
    out: Path
    unlabelled: tuple[Path, ...] = ()
    topic: str | None = None
    minutes: float = 30
    model: str | None = "default"
    """None to start from random weights."""
    unpainted: str | None = None
    covers: Path | None = None
    device: str = "auto"


class Job:
    """`state` holds what each finished stage found out, and the seconds spent in all runs."""

    def __init__(self, request: Request, started: float, fingerprint: bytes) -> None:
        self.request, self.work = request, request.out / _WORK
        self._path, own = self.work / "adapt.json", hashlib.sha256(fingerprint).hexdigest()
        self.state: dict[str, Any] = {
            "version": FORMAT_VERSION,
            "job": own,
            "spent": 0,
            "notes": [],
        }
        if self._path.exists():
            self.state = self._read()
            if self.state["job"] != own:
                raise PdfnetError(
                    f"{request.out} holds a job with other labels or options; choose another --out"
                )
        else:
            for path in (request.out / name for name in (MODEL, REPORT, NEXT, _WORK)):
                # A first save that was cut short leaves only a hidden file.
                if path.exists() and (path != self.work or any(path.glob("[!.]*"))):
                    raise PdfnetError(f"{path} exists, and is kept; choose another --out")
        self._started = started - self.state["spent"]
        self.seconds = 60 * request.minutes
        self.save()

    @property
    def left(self) -> float:
        return float(self.seconds - (time.monotonic() - self._started))

    def note(self, text: str) -> None:
        """Say what was left out or assumed, now and in the report."""
        if text not in self.state["notes"]:
            _log.warning("%s", text)
            self.state["notes"].append(text)

    def save(self, **found: Any) -> None:
        self.state |= found | {"spent": self.seconds - self.left}
        write_atomically(self._path, json.dumps(self.state).encode())

    def _read(self) -> dict[str, Any]:
        try:
            state: dict[str, Any] = json.loads(self._path.read_bytes())
            check_version(state, FORMAT_VERSION)
            return state | {
                "job": state["job"],
                "spent": float(state["spent"]),
                "notes": list(state["notes"]),
            }
        except (PdfnetError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise PdfnetError(
                f"{self._path} cannot be read ({error}); choose another --out"
            ) from error
