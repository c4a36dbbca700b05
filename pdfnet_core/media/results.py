"""The folder that `pdfnet segment` fills."""

import json
import logging
import shutil
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pdfnet_core.arrays import Pixels
from pdfnet_core.classes import LabelSet
from pdfnet_core.errors import PdfnetError, missing_package
from pdfnet_core.media.images import write_image, write_palette_image
from pdfnet_core.media.source import Frame
from pdfnet_core.media.video import VideoWriter
from pdfnet_core.perception.locate import Landmark
from pdfnet_core.pipeline import Result

if TYPE_CHECKING:
    from pdfnet_core.media.bag_writer import BagWriter

_log = logging.getLogger(__name__)
_RESULTS = ("labels", "overlay.mp4", "detections.jsonl", "bag")
_TRAINING_DATA = ("images", "masks", "classes.txt")


def claim_folder(folder: Path, source: Path, overwrite: bool, save_frames: bool) -> None:
    """Make room for new results, refusing unless earlier ones may go."""
    for name in _TRAINING_DATA if save_frames else ():
        # Never replaced, since the masks may hold hours of corrections.
        if (folder / name).exists():
            raise PdfnetError(f"{folder / name} exists; choose another --out, or move it away")
    earlier = [folder / name for name in _RESULTS if (folder / name).exists()]
    if earlier and not overwrite:
        raise PdfnetError(f"{earlier[0]} exists; choose another --out, or add --overwrite")
    if any(source.resolve().is_relative_to(path.resolve()) for path in earlier):
        raise PdfnetError(f"the results would replace the input {source}; choose another --out")
    for path in earlier:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


class ResultWriter(ExitStack):
    def __init__(
        self, folder: Path, classes: LabelSet, rate: float, bag: bool, save_frames: bool
    ) -> None:
        super().__init__()
        self._folder, self._classes, self._save_frames = folder, classes, save_frames
        for name in ("labels", "images", "masks") if save_frames else ("labels",):
            (folder / name).mkdir(parents=True)
        if save_frames:
            colored = zip(classes.names, classes.palette, strict=True)
            lines = "".join(f"{name} {r} {g} {b}\n" for name, (r, g, b) in colored)
            (folder / "classes.txt").write_text(lines, "utf-8")
        self._lines = self.enter_context((folder / "detections.jsonl").open("w", encoding="utf-8"))
        self._video = self.enter_context(closing(VideoWriter(folder / "overlay.mp4", rate)))
        self._bag = self._open_bag() if bag else None
        self.written = 0

    def write(self, frame: Frame, result: Result, landmarks: Sequence[Landmark] | None) -> None:
        """`landmarks` is None where the frame could not be placed in space."""
        name, overlay = f"{frame.name}.png", result.overlay()
        write_image(self._folder / "labels" / name, result.labels)
        if self._save_frames:
            write_image(self._folder / "images" / name, result.rgb)
            write_palette_image(self._folder / "masks" / name, result.labels, self._classes.palette)
        self._video.write(overlay)
        print(json.dumps(_record(frame, result, landmarks or [])), file=self._lines)
        if self._bag:
            self._write_messages(self._bag, frame, result, overlay, landmarks)
        self.written += 1

    def _open_bag(self) -> "BagWriter | None":
        try:
            from pdfnet_core.media.bag_writer import BagWriter
        except ModuleNotFoundError as error:
            _log.warning("no bag is written: %s", missing_package(error))
            return None
        return self.enter_context(closing(BagWriter(self._folder / "bag")))

    def _write_messages(
        self,
        bag: "BagWriter",
        frame: Frame,
        result: Result,
        overlay: Pixels,
        landmarks: Sequence[Landmark] | None,
    ) -> None:
        build, time = bag.messages, frame.time_ns
        header = build.header(frame.header)
        if not self.written:
            bag.write(
                "label_info", time, build.label_info(header, self._classes.names), latched=True
            )
        images = {"labels": result.labels, "confidence": result.confidence}
        for topic, pixels in (images | {"overlay": overlay, "color": result.color()}).items():
            bag.write(topic, time, build.image(header, pixels))
        bag.write("detections", time, build.detections(header, result.detections))
        if landmarks is not None:
            bag.write("detections_3d", time, build.landmarks(header, landmarks))


def _record(frame: Frame, result: Result, landmarks: Sequence[Landmark]) -> dict[str, Any]:
    placed = {
        landmark.detection: {
            "position": [round(metres, 3) for metres in landmark.position],
            "size": [round(metres, 3) for metres in landmark.size],
        }
        for landmark in landmarks
    }
    detections = [
        {"id": found.id, "class": found.name, "score": round(found.score, 3), "box": found.box}
        | placed.get(found, {})
        for found in result.detections
    ]
    return {"frame": frame.name, **frame.header._asdict(), "detections": detections}
