"""Eight recordings with `pdfnet segment --jobs 2` on two cores, against one job on one core.

Each recording is a copy of INPUT. The times are those of the whole command, by the wall clock, so
the machine must be quiet.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median


def seconds_of(recordings: list[Path], out: Path, cores: list[int], model: str) -> float:
    """Run the command on these cores, with a job for each."""
    pinned = "taskset", "--cpu-list", ",".join(map(str, cores))
    command = [*pinned, str(Path(sys.executable).with_name("pdfnet")), "segment"]
    command += [*map(str, recordings), f"--out={out}", f"--jobs={len(cores)}", f"--model={model}"]
    started = time.perf_counter()
    ended = subprocess.run(command, capture_output=True, text=True)
    seconds = time.perf_counter() - started
    if ended.returncode:
        sys.exit(ended.stderr)
    shutil.rmtree(out)
    return seconds


def copies(recording: Path, folder: Path, count: int) -> list[Path]:
    """Links would not do, since the command takes them for one recording."""
    for calibration in recording.resolve().parent.glob("calib_*.txt"):
        shutil.copy(calibration, folder)
    paths = [folder / f"{number}_{recording.name}" for number in range(count)]
    for path in paths:
        if recording.is_dir():
            shutil.copytree(recording, path, copy_function=_link)
        else:
            shutil.copy(recording, path)
    return paths


def _link(source: str, target: str) -> None:
    Path(target).symlink_to(Path(source).resolve())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", type=Path, help="a recording, such as a KITTI raw drive")
    parser.add_argument("--model", default="default")
    parser.add_argument("--recordings", type=int, default=8)
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        sys.exit("this needs two cores")
    ratios = []
    with tempfile.TemporaryDirectory() as work:
        recordings = copies(options.input, Path(work), options.recordings)
        for _ in range(options.turns):
            one, two = (
                seconds_of(recordings, Path(work, "out"), own, options.model)
                for own in (cores[:1], cores)
            )
            ratios.append(one / two)
            print(f"one core {one:.1f} s, --jobs 2 {two:.1f} s, ratio {one / two:.2f}", flush=True)
    print(f"{len(recordings)} recordings on cores {cores}: median ratio {median(ratios):.2f}")


if __name__ == "__main__":
    main()
