"""Peak memory of `pdfnet segment` on a longer and longer video, and of map_node with a huge map."""

import argparse
import itertools
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
from vision_msgs.msg import Detection3DArray

from pdfnet_core.arrays import Pixels
from pdfnet_core.mapping.grid import Grid
from pdfnet_core.mapping.landmark import Landmark
from pdfnet_core.mapping.map import Map
from pdfnet_core.mapping.tile import BLANK
from pdfnet_core.outputs.map_folder import save_map
from pdfnet_core.recordings.inputs import open_input
from pdfnet_core.recordings.recording import RecordedFrame
from pdfnet_core.recordings.video import VideoWriter
from pdfnet_ros.messages import LATCHED
from tools.harness import Process, executable, keep_ros_private, probe, ros_arguments, wait_until

_LANDMARKS, _PATH_POINTS, _TILES_A_SIDE = 500_000, 1_000_000, 256
# The peak of a child counts from its parent's size at the fork, so the command reports its own.
_REPORTING = """import sys
from pdfnet_core.cli import main
status = main(sys.argv[1:])
print(*(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
sys.exit(status)
"""


def of_video(pictures: list[Pixels], frames: int, work: Path) -> float:
    """Return the megabytes that `pdfnet segment` takes for a video that repeats the pictures."""
    with closing(VideoWriter(video := work / f"{frames}.mp4", 10)) as writer:
        for rgb in itertools.islice(itertools.cycle(pictures), frames):
            writer.write(rgb)
    command = [sys.executable, "-c", _REPORTING, "segment", str(video), f"--out={work / 'out'}"]
    printed = subprocess.check_output([*command, "--overwrite"], text=True)
    return int(printed.split()[-1]) / 1024


def of_map(folder: Path) -> float:
    """Return the megabytes that map_node takes to load a city's map and publish it."""
    random = np.random.default_rng(0)
    places, path = (random.uniform(0, 5000, (n, 2)).round(2) for n in (_LANDMARKS, _PATH_POINTS))
    landmarks = [
        Landmark(str(number), "pole", (x, y, 2.0), (0.2, 0.2, 4.0), 0.05, 10)
        for number, (x, y) in enumerate(places.tolist(), 1)
    ]
    side = range(_TILES_A_SIDE)
    tiles = dict.fromkeys(itertools.product(side, side), (BLANK,))
    save_map(folder, Map("map", landmarks, list(map(tuple, path.tolist())), (), Grid(tiles)))
    command = [executable("map_node"), *ros_arguments("/pdfnet", {}, map_folder=folder)]
    with Process(command) as node, probe() as listener:
        published = listener.collect(Detection3DArray, "/pdfnet/landmarks", LATCHED)
        wait_until(lambda: published, 300)
        return node.memory_mb("VmHWM")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", type=Path, help="a short recording, whose frames make the videos")
    items = open_input(parser.parse_args().input).items()
    pictures = [own.read() for own in items if isinstance(own, RecordedFrame)]
    keep_ros_private()
    with tempfile.TemporaryDirectory() as work:
        for frames in (len(pictures), 10 * len(pictures)):
            print(f"a video of {frames} frames: {of_video(pictures, frames, Path(work)):.0f} MB")
        print(
            f"a map of {_LANDMARKS:,} landmarks, {_PATH_POINTS:,} path points and "
            f"{_TILES_A_SIDE**2:,} tiles: {of_map(Path(work, 'map')):.0f} MB"
        )


if __name__ == "__main__":
    main()
