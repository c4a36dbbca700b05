"""The folder that `pdfnet segment` fills."""

import itertools
import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import LabelSet
from pdfnet_core.drawing.overlay import draw_overlay
from pdfnet_core.errors import missing_package
from pdfnet_core.files import write_atomically
from pdfnet_core.frame import Frame
from pdfnet_core.images import encode_image
from pdfnet_core.mapping.map import Map
from pdfnet_core.messages.topics import located_topics, result_topics
from pdfnet_core.outputs.drafts import Drafts
from pdfnet_core.outputs.folder import BAG, LABELS, LINES, OVERLAYS, VIDEO, not_ours
from pdfnet_core.outputs.map_folder import MAP, save_map
from pdfnet_core.outputs.trajectory import TRAJECTORY, encode_trajectory
from pdfnet_core.recordings.video import VideoWriter
from pdfnet_core.signals import uninterrupted
from pdfnet_core.stopwatch import timed

if TYPE_CHECKING:
    from pdfnet_core.outputs.bag import BagWriter

_log = logging.getLogger(__name__)


class DrawnFrame(NamedTuple):
    frame: Frame
    overlay: Pixels
    line: str
    """Its line of detections.jsonl."""
    files: dict[Path, bytes]


class ResultWriter(ExitStack):
    """A frame is written whole or not at all, whenever the command is told to stop."""

    def __init__(
        self,
        folder: Path,
        classes: LabelSet,
        rate: float,
        bag: bool,
        drafts: Drafts | None,
        overlays: bool = False,
    ) -> None:
        super().__init__()
        self._folder, self._classes = folder, classes
        self._wants_bag, self._wants_overlays = bag, overlays
        self._bag: BagWriter | None = None
        self.written = 0
        (folder / LABELS).mkdir(parents=True, exist_ok=True)
        self._drafts = drafts
        if self._drafts:
            self.enter_context(closing(self._drafts))
        self._lines = self.enter_context((folder / LINES).open("x", 1, "utf-8"))
        self._video = self.enter_context(closing(VideoWriter(folder / VIDEO, rate)))

    def __exit__(self, *failure: Any) -> bool:
        with self._writing():
            return bool(super().__exit__(*failure))

    def draw(self, frame: Frame) -> DrawnFrame:
        """Make what `write` needs. Several threads may do so at once."""
        with timed("drawing"):
            name, overlay = f"{frame.name}.png", draw_overlay(frame)
        with timed("writing pictures and lines"):
            record, pictures = _record(frame), {LABELS: frame.labels}
            if self._wants_overlays:
                record["overlay"], pictures[OVERLAYS] = f"{OVERLAYS}/{name}", overlay
            files = {
                self._folder / kind / name: encode_image(own, ".png")
                for kind, own in pictures.items()
            }
            return DrawnFrame(frame, overlay, json.dumps(record), files)

    def write(self, drawn: DrawnFrame) -> None:
        frame, overlay, line, files = drawn
        for path, content in files.items():
            if path.exists() and path.read_bytes() != content:
                raise not_ours(path)
        with self._writing():
            if self._wants_bag and not self.written:
                self._bag = self._open_bag()
            if self._bag:
                self._write_messages(self._bag, frame, overlay)
            with timed("writing pictures and lines"):
                self._lines.write(line + "\n")
                for path, content in files.items():
                    write_atomically(path, content)
            if self._drafts:
                self._drafts.add(frame)
            with timed("writing the video"):
                self._video.write(overlay)
            self.written += 1

    def write_map(
        self,
        content: Map,
        others: Sequence[Map] = (),
        trajectories: Sequence[Mapping[int, Array]] = (),
    ) -> None:
        """Each of the others goes into a folder of its own, which the first names.

        `trajectories` has the camera's poses in each map, by their stamps.
        """
        folders = (self._folder / f"map_{number}" for number in itertools.count(2))
        unused = (own for own in folders if not own.exists())
        further = list(zip(others, unused, strict=False))
        with uninterrupted():
            save_map(self._folder, content, further=[folder.name for _, folder in further])
            for other, folder in further:
                save_map(folder, other)
            homes = self._folder, *(folder for _, folder in further)
            for folder, poses in zip(homes, trajectories, strict=False):
                write_atomically(folder / TRAJECTORY, encode_trajectory(poses))
        for own, folder in ((content, self._folder), *further):
            _log.info("%d landmarks in %s: %s", len(own.landmarks), own.frame, folder / MAP)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with uninterrupted():
            try:
                yield
            except OSError as error:
                error.filename = error.filename or str(self._folder)
                raise

    def _open_bag(self) -> "BagWriter | None":
        try:
            from pdfnet_core.outputs.bag import BagWriter
        except ModuleNotFoundError as error:
            _log.warning("no bag is written: %s", missing_package(error))
            return None
        return self.enter_context(closing(BagWriter(self._folder / BAG)))

    @timed("writing the bag")
    def _write_messages(self, bag: "BagWriter", frame: Frame, overlay: Pixels) -> None:
        build, time = bag.messages, frame.received_ns
        header = build.header(frame.header)
        if not self.written:
            bag.write(
                "label_info", time, build.label_info(header, self._classes.names), latched=True
            )
        topics = result_topics(build, header, frame)
        topics["overlay"] = lambda: build.image(header, overlay)
        if frame.is_located:
            topics |= located_topics(build, frame)
        else:
            del topics["instances"], topics["ignored"]
        for topic, make in topics.items():
            bag.write(topic, time, make())


def _record(frame: Frame) -> dict[str, Any]:
    placed = {
        placement.detection: {
            "position": [round(metres, 3) for metres in placement.position],
            "size": [round(metres, 3) for metres in placement.size],
            "covariance": [round(value, 6) for value in placement.covariance],
        }
        for placement in frame.placements
    }
    detections = [
        {"id": found.id, "class": found.name, "score": round(found.score, 3), "box": found.box}
        | _answer("kind", found.kind, found.kind_score)
        | _answer("state", found.state, found.state_score)
        | placed.get(found, {})
        for found in frame.detections
    ]
    return {"frame": frame.name, **frame.header._asdict(), "detections": detections}


def _answer(key: str, answer: str | None, score: float | None) -> dict[str, Any]:
    return {key: answer, f"{key}_score": score and round(score, 3)} if answer else {}
