"""TensorBoard's event file, written in the caller's thread.

SummaryWriter writes from a thread of its own, which prints a traceback when the disk is full.
"""

import time
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import summary

from pdfnet_core.arrays import Pixels


class Board:
    def __init__(self, folder: Path, first_step: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f"events.out.tfevents.{time.time():.6f}"
        self._write(0, file_version="brain.Event:2")
        # This hides what a stopped run wrote after its last checkpoint.
        self._write(first_step, session_log=SessionLog(status=SessionLog.START))

    def add_scalar(self, tag: str, value: float, step: int) -> None:
        self._write(step, summary=summary.scalar(tag, value))

    def add_image(self, tag: str, rgb: Pixels, step: int) -> None:
        self._write(step, summary=summary.image(tag, rgb, dataformats="HWC"))

    def _write(self, step: int, **content: Any) -> None:
        event = Event(wall_time=time.time(), step=step, **content)
        with self._path.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())
