"""What detecting, tracking and locating cost beside inference, on a drive with a lidar."""

import argparse
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from pdfnet_core import Segmenter
from pdfnet_core.media.inputs import open_input
from pdfnet_core.media.source import Frame
from pdfnet_core.perception import detect
from pdfnet_core.perception.locate import locate
from pdfnet_core.perception.scene import Scene
from pdfnet_core.perception.track import Tracker


def measure(drive: Path, passes: int) -> dict[str, float]:
    times = defaultdict(list)

    @contextmanager
    def timed(step: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        times[step].append(1000 * (time.perf_counter() - started))

    segmenter, scene, tracker = Segmenter(), Scene(), Tracker()
    wanted = {name: segmenter.classes.index(name) for name in detect.DEFAULT_CLASSES}
    thresholds = detect.DEFAULT_MIN_AREA, detect.DEFAULT_MIN_SCORE
    for item in (item for _ in range(passes) for item in open_input(drive, geometry=True).items()):
        if not isinstance(item, Frame):
            scene.add(item)
            continue
        rgb = item.read()
        with timed("inference"):
            result = segmenter(rgb)
        with timed("detecting"):
            found = detect.detect(result.labels, result.confidence, wanted, *thresholds)
        with timed("tracking"):
            found = tracker.update(found, item.header.stamp_ns, rgb.shape[:2])
        with timed("locating"):
            locate(found, result.labels, segmenter.classes, scene.sight(item.header, rgb.shape[:2]))
    return {step: median(own) for step, own in times.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drive", type=Path, help="a KITTI raw drive")
    parser.add_argument("--passes", type=int, default=5)
    options = parser.parse_args()
    for step, milliseconds in measure(options.drive, options.passes).items():
        print(f"{step:10} {milliseconds:6.1f} ms")
