"""What the real map_node leaves when it is stopped at seeded moments, in each of three ways."""

import argparse
import os
import random
import signal
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pdfnet_core.outputs.map_folder import MAP, load_map
from tools.harness import Probe, keep_ros_private, probe
from tools.sim.map_rig import MapRig
from tools.sim.yard import View, floor, look, pose, post

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)
_FRAME_SECONDS, _POLES_APART = 0.2, 12


class Stop(NamedTuple):
    frames: int
    lost_frames: int
    """Those sent after the last one in the saved map."""
    lost_seconds: float
    lost_landmarks: int
    """Of those that the node had published."""
    status: int


@cache
def _block(x: int) -> View:
    poles = [post(_POLES_APART * n + 6, 3.5 * (-1) ** n) for n in range(8)]
    return look([floor(), *poles], pose(x), ring_rows=4)


def _view(x: int) -> View:
    """The street repeats, so that a long drive needs few pictures."""
    return _block(x % (2 * _POLES_APART))._replace(pose=pose(x))


def stop_once(
    node: Probe,
    name: str,
    stop: signal.Signals,
    seconds: float,
    after_a_save: bool = False,
    program: str = "locate_and_map",
    **parameters: object,
) -> Stop:
    """Drive a metre a frame, and stop the node so long after it first publishes or saves a map."""
    with (
        tempfile.TemporaryDirectory() as folder,
        MapRig(
            node, f"/stops{os.getpid()}_{name}", program, map_folder=folder, **parameters
        ) as rig,
    ):
        rig.wait_for_node()
        sent: list[float] = []
        end = time.monotonic() + 30
        has_begun = False
        while (now := time.monotonic()) < end:
            if not has_begun and rig.maps and ((Path(folder) / MAP).exists() or not after_a_save):
                has_begun, end = True, now + seconds
            rig.show(_view(len(sent)), _FRAME_SECONDS)
            sent.append(now)
            time.sleep(max(0, min(now + _FRAME_SECONDS, end) - time.monotonic()))
        published = len(rig.maps[-1].detections)
        rig.child.send_signal(stop)
        stopped, status = time.monotonic(), rig.child.wait(30)
        saved = load_map(Path(folder)) if (Path(folder) / MAP).exists() else None
        kept = round(saved.path[-1][0]) + 1 if saved else 0
        return Stop(
            len(sent),
            len(sent) - kept,
            stopped - sent[kept] if kept < len(sent) else 0.0,
            max(published - (len(saved.landmarks) if saved else 0), 0),
            status,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--moments", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=4, help="nodes that run at once")
    options = parser.parse_args()
    keep_ros_private()

    def run(moment: int) -> str:
        stop, rng = SIGNALS[-1 - moment % 3], random.Random(moment)
        seconds = rng.uniform(25, 75) if stop == signal.SIGKILL else rng.uniform(0, 40)
        result = stop_once(node, str(moment), stop, seconds)
        return (
            f"{stop.name:7} after {seconds:4.1f} s, status {result.status:2}: "
            f"{result.lost_frames} of {result.frames} frames lost, {result.lost_seconds:.1f} s, "
            f"{result.lost_landmarks} landmarks"
        )

    with probe() as node, ThreadPoolExecutor(options.jobs) as pool:
        for line in pool.map(run, range(options.moments)):
            print(line, flush=True)


if __name__ == "__main__":
    main()
