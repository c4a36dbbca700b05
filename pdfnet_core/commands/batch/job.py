"""One recording of several: whether it needs doing, and doing it so that a rerun can tell."""

import os
import shutil
import time
from argparse import Namespace
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pdfnet_core.commands.batch.board import Board
from pdfnet_core.commands.batch.fingerprints import file_checksum, fingerprint, settings_of
from pdfnet_core.commands.one_recording import open_recording, segment_recording
from pdfnet_core.errors import PdfnetError
from pdfnet_core.outputs.folder import BAG, LABELS, LINES, OVERLAYS, VIDEO
from pdfnet_core.outputs.job_record import JobRecord, read_record, write_record
from pdfnet_core.outputs.map_folder import MAP, further_maps
from pdfnet_core.signals import uninterrupted

_UNFINISHED_DRAFTS = ".drafts.partial"
_POST_SECONDS = 0.5


@dataclass
class Job:
    options: Namespace
    """As for a single recording, with absolute paths."""
    settings: dict[str, Any]
    board: Board
    _posted: float = 0.0

    @property
    def folder(self) -> Path:
        return Path(self.options.out)

    def is_finished(self) -> bool:
        """Say whether the folder holds whole results of this recording, model and settings."""
        record = None if self.options.overwrite else read_record(self.folder)
        return bool(
            record
            and record.finished
            and (record.recording, record.settings) == (self._recording, self.settings)
            and record.fingerprint == fingerprint(self.options.input)
            and all((self.folder / name).exists() for name in record.outputs)
            and len(os.listdir(self.folder / LABELS)) >= record.frames
        )

    def run(self) -> None:
        """Write the results. The caller holds the folder's lock."""
        self._check_files()
        # A worker may have died between finishing and saying so.
        if self.is_finished():
            return
        earlier = read_record(self.folder)
        if earlier and not self.options.overwrite:
            self._check_replacing(earlier)
        replaces = self.options.overwrite or bool(earlier)
        options = Namespace(**vars(self.options) | {"overwrite": replaces})
        # Taken first, so that a recording which grows meanwhile is done again by the next run.
        record = JobRecord(self._recording, fingerprint(options.input), self.settings)
        # Saved frames are never replaced, so they get their place only once they are all there.
        drafts = self.folder / _UNFINISHED_DRAFTS
        if drafts.exists():
            shutil.rmtree(drafts)
        try:
            frames = segment_recording(options, open_recording(options), record, drafts, self._post)
        except PdfnetError:
            self._end(record, drafts)
            raise
        except KeyboardInterrupt:
            self._end(record)
            raise
        self._end(record, drafts, frames)

    @property
    def _recording(self) -> str:
        return str(os.path.realpath(self.options.input))

    def _check_files(self) -> None:
        for key, value in settings_of(self.options).items():
            if value != self.settings.get(key):
                raise PdfnetError(
                    f"the {key} differs from the one that the run began with; leave it unchanged "
                    "during a run, and give every worker the same files"
                )

    def _check_replacing(self, earlier: JobRecord) -> None:
        fix = "choose another --out, or add --overwrite"
        if earlier.recording != self._recording:
            raise PdfnetError(f"{self.folder} holds the results of {earlier.recording}; {fix}")
        if earlier.map_checksum and self._map_checksum() not in ("", earlier.map_checksum):
            raise PdfnetError(f"the map in {self.folder} has been reviewed or edited; {fix}")

    def _map_checksum(self) -> str:
        paths = (folder / MAP for folder in (self.folder, *further_maps(self.folder)))
        return " ".join(file_checksum(path) for path in paths if path.is_file())

    def _end(self, record: JobRecord, drafts: Path | None = None, frames: int = 0) -> None:
        """Complete the record. Without `frames`, the job has failed or has been stopped."""
        if read_record(self.folder) != record:
            return  # It failed before it touched the folder.
        names = LABELS, OVERLAYS, LINES, VIDEO, BAG, MAP
        outputs = [name for name in names if (self.folder / name).exists()]
        with uninterrupted():
            if drafts and drafts.exists():
                for path in list(drafts.iterdir()):
                    path.rename(self.folder / path.name)
                drafts.rmdir()
            # After a power cut, the record must not be on the disk without the results.
            streamed = self.folder / LINES, self.folder / VIDEO, *self.folder.glob(f"{BAG}/*")
            for path in filter(Path.is_file, streamed):
                with path.open("rb") as file:
                    os.fsync(file.fileno())
            record = replace(record, finished=frames > 0, frames=frames, outputs=outputs)
            write_record(self.folder, replace(record, map_checksum=self._map_checksum()))

    def _post(self, share: float) -> None:
        if time.monotonic() - self._posted > _POST_SECONDS:
            self._posted = time.monotonic()
            self.board.post(self.folder.name, share)
