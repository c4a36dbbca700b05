"""An adaptation job: its options, and the saved state that lets it resume after a stop."""

import hashlib
import json
import logging
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pdfnet_core.errors import PdfnetError
from pdfnet_core.files import write_atomically
from pdfnet_core.model_file import Model
from pdfnet_core.segmenter import CPU_MAX_PIXELS, Segmenter
from pdfnet_core.settings import check_version

FORMAT_VERSION = 1
MODEL, REPORT, NEXT, _WORK = "model.safetensors", "report.html", "label-next", "work"
ADAPTED, EARLIER, TEACHER = "adapted.safetensors", "earlier.safetensors", "teacher.safetensors"
"""In the work folder: the best model of this round, that of the last, and the site's teacher."""
_OF_ONE_ROUND = (
    "done",
    "labelled",
    "frames",
    "taught",
    "set_aside",
    "minutes",
    "budget",
    "carried_over",
)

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
    threads: int | None = None


class Job:
    """`state` holds what each finished stage found out, and the seconds spent in all runs.

    A finished job that is given more minutes spends the extra ones on another round.
    """

    def __init__(self, request: Request, started: float, fingerprint: bytes) -> None:
        self.request, self.work = request, request.out / _WORK
        self._path, digest = self.work / "adapt.json", hashlib.sha256(fingerprint).hexdigest()
        self.state: dict[str, Any] = {
            "version": FORMAT_VERSION,
            "job": digest,
            "spent": 0,
            "notes": [],
        }
        if self._path.exists():
            self.state = self._read()
            if self.state["job"] != digest:
                raise PdfnetError(
                    f"{request.out} holds a job with other labels or options; choose another --out"
                )
        else:
            for path in (request.out / name for name in (MODEL, REPORT, NEXT, _WORK)):
                # A first save that was cut short leaves only a hidden file.
                if path.exists() and (path != self.work or any(path.glob("[!.]*"))):
                    raise PdfnetError(f"{path} exists, and is kept; choose another --out")
        if self.state.get("done") and request.minutes > self.minutes_done:
            self._begin_round()
        self._started = started - self.state["spent"]
        self.seconds = max(60 * (request.minutes - self.state.get("earlier_minutes", 0)), 1)
        self.save()

    @property
    def round(self) -> int:
        return int(self.state.get("round", 1))

    @property
    def minutes_done(self) -> float:
        """Return the minutes that the finished rounds were given."""
        return float(self.state.get("minutes_done", self.state["spent"] / 60))

    @property
    def left(self) -> float:
        """Return the seconds that remain of this round."""
        return float(self.seconds - (time.monotonic() - self._started))

    def note(self, text: str) -> None:
        """Say what was left out or assumed, now and in the report."""
        if text not in self.state["notes"]:
            _log.warning("%s", text)
            self.state["notes"].append(text)

    def segmenter(self, model: Model, threads: int | None = None) -> Segmenter:
        """Return what runs a model on the job's device, at the size at which it is trained."""
        threads, device = threads or self.request.threads, self.request.device
        return Segmenter(model, threads=threads, device=device, max_pixels=CPU_MAX_PIXELS)

    def save(self, **found: Any) -> None:
        self.state |= found | {"spent": self.seconds - self.left}
        write_atomically(self._path, json.dumps(self.state).encode())

    def _begin_round(self) -> None:
        for path in (self.request.out / MODEL, self.work / ADAPTED):
            if path.exists():
                write_atomically(self.work / EARLIER, path.read_bytes())
        _log.info("going on from the %.3g minutes that are done", self.minutes_done)
        new = {"round": self.round + 1, "earlier_minutes": self.minutes_done, "spent": 0}
        kept = {key: value for key, value in self.state.items() if key not in _OF_ONE_ROUND}
        self.state = kept | new | {"notes": []}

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
