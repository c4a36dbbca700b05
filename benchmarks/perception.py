"""What each stage costs beside inference, on a drive with a lidar and poses."""

import argparse
import pickle
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np

from pdfnet_core import Segmenter
from pdfnet_core.detection.detection import DEFAULT_CLASSES
from pdfnet_core.detection.objects import find_objects
from pdfnet_core.detection.settings import DetectionSettings
from pdfnet_core.frame import Frame
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.locating.poses import Poses
from pdfnet_core.locating.settings import LocateSettings
from pdfnet_core.mapping.mapper import Mapper, MapSettings
from pdfnet_core.pipeline import ImagePipeline, SpatialPipeline
from pdfnet_core.recordings.inputs import open_input
from pdfnet_core.recordings.recording import RecordedFrame
from pdfnet_core.tracking.streams import MultiCameraTracker

_times: dict[str, list[float]] = defaultdict(list)


@contextmanager
def timed(step: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    _times[step].append(1000 * (time.perf_counter() - started))


def perceive(drive: Path, model: str) -> list[Frame]:
    segmenter, tracker, frames = Segmenter(model), MultiCameraTracker(), []
    image = ImagePipeline(segmenter, DetectionSettings(track=False))
    spatial, names = SpatialPipeline(LocateSettings()), segmenter.classes
    poses = Poses(spatial.scene, "")
    for item in open_input(drive, geometry=True).items():
        if isinstance(item, RecordedFrame):
            frame = Frame(item.header, item.read())
            with timed("detecting and reading"):
                image(frame)
            _times["inference"].append(1000 * frame.engine_seconds)
            _times["detecting and reading"][-1] -= 1000 * frame.engine_seconds
            with timed("tracking"):
                frame.detections = tracker.update(frame.detections, frame.header, frame.rgb)
        with timed("locating"):
            for done in spatial.add(frame if isinstance(item, RecordedFrame) else item):
                poses.add_to(done)
                frames.append(done)
    _times["locating"] = [sum(_times["locating"]) / len(frames)]
    noise = np.random.default_rng(0).integers(0, len(names), frame.labels.shape, np.uint8)
    for kind, noisy in (("all classes", noise), ("poles and signs", 5 + noise % 2 * 2)):
        with timed(f"detecting in noise of {kind}"):
            find_objects(noisy, frame.confidence, names, DEFAULT_CLASSES, 0)
    return frames


def map_repeatedly(frames: list[Frame], repeats: int) -> None:
    """Each repeat goes on from where the last one ended."""
    mapper, offset, tick = Mapper(MapSettings()), np.eye(4), 0
    first, last = np.asarray(frames[0].pose), np.asarray(frames[-1].pose)
    for repeat in range(1, repeats + 1):
        for located in frames:
            tick += 1
            header = Header(tick * SECOND // 10, "")
            moved = replace(located.moved(offset), header=header)
            with timed(f"mapping, drive {repeat} of {repeats}" if repeat in (1, repeats) else ""):
                mapper.add(moved)
        offset[:2, 3] += last[:2, 3] - first[:2, 3]
        if repeat in (1, repeats):
            count, size = len(mapper.landmarks.believed()), len(pickle.dumps(mapper))
            print(f"after drive {repeat}: {count} landmarks, {size / 1e6:.1f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drive", type=Path, help="a KITTI raw drive")
    parser.add_argument("--model", default="default")
    options = parser.parse_args()
    map_repeatedly(perceive(options.drive, options.model), 10)
    for step, own in _times.items():
        if step:
            print(f"{fmean(own):6.1f} ms  {step}")
