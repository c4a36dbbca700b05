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
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.mapping.mapper import Mapper, MapSettings
from pdfnet_core.media.inputs import open_input
from pdfnet_core.media.source import Frame
from pdfnet_core.perception.detect import DEFAULT_CLASSES
from pdfnet_core.perception.ego import without_ego
from pdfnet_core.perception.lamps import with_colors
from pdfnet_core.perception.locator import Labelled, Located, LocateSettings, Locator
from pdfnet_core.perception.objects import find_objects
from pdfnet_core.perception.streams import Streams
from pdfnet_core.perception.track import Tracker

_times: dict[str, list[float]] = defaultdict(list)


@contextmanager
def timed(step: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    _times[step].append(1000 * (time.perf_counter() - started))


def perceive(drive: Path, model: str) -> list[Located]:
    segmenter, tracker, frames = Segmenter(model), Streams(Tracker()), []
    locator, names = Locator(LocateSettings(), True, ""), segmenter.classes
    for item in open_input(drive, geometry=True).items():
        if isinstance(item, Frame):
            rgb = item.read()
            with timed("inference"):
                result = segmenter(rgb)
            with timed("detecting and colouring"):
                labels, maps = without_ego(result), result.box_maps
                found = find_objects(
                    labels, result.confidence, names, DEFAULT_CLASSES, box_maps=maps
                )
                found = with_colors(found, rgb)
            with timed("tracking"):
                found = tracker.update(found, item.header, rgb)
        given = (
            Labelled(item.header, labels, names, found, rgb) if isinstance(item, Frame) else item
        )
        with timed("locating"):
            frames += locator.add(given)
    _times["locating"] = [sum(_times["locating"]) / len(frames)]
    noise = np.random.default_rng(0).integers(0, len(names), result.labels.shape, np.uint8)
    for kind, noisy in (("all classes", noise), ("poles and signs", 5 + noise % 2 * 2)):
        with timed(f"detecting in noise of {kind}"):
            with_colors(find_objects(noisy, result.confidence, names, DEFAULT_CLASSES, 0), rgb)
    return frames


def map_repeatedly(frames: list[Located], repeats: int) -> None:
    """Each repeat goes on from where the last one ended."""
    mapper, offset, tick = Mapper(MapSettings()), np.eye(4), 0
    first, last = np.asarray(frames[0].pose), np.asarray(frames[-1].pose)
    for repeat in range(1, repeats + 1):
        for located in frames:
            tick += 1
            frame = replace(located.frame, header=Header(tick * SECOND // 10, ""))
            moved = replace(located, frame=frame, pose=offset @ np.asarray(located.pose))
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
