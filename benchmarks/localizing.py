"""How well a drive finds its place in a map, and how seldom it is sure of a wrong one.

`kitti DRIVE` and `loop` write bags into `--work`, which are kept for the next run, and measure what
`pdfnet segment --from-map` makes of them. `others`, `kidnap` and `speed` give the localiser
simulated detections; `others --rendered N` also runs the model on N streets.
"""

import argparse
import math
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pdfnet_core import cli
from pdfnet_core.arrays import Array
from pdfnet_core.classes import CITYSCAPES
from pdfnet_core.frame import Frame
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.geometry.rigid import from_quaternion, rigid
from pdfnet_core.locating.scene import Scene
from pdfnet_core.mapping.landmark import Landmark
from pdfnet_core.mapping.localization.localizer import Localizer, Visit
from pdfnet_core.mapping.map import Map
from pdfnet_core.outputs.map_folder import load_map
from pdfnet_core.recordings.inputs import open_input
from pdfnet_core.recordings.recording import RecordedFrame
from tools.sim.drives import TO_MAP, Item, drifting, drive_loop, write_bag
from tools.sim.glimpses import glimpses, kidnapped, true_map
from tools.sim.loop import Loop
from tools.sim.render import OTHER_LANE
from tools.sim.solid import Solid

Poses = dict[int, Array]
_STEP, _ELLIPSE = 2.0, 5.991
_SENSORS = {"lidar": (), "camera": ("--camera-only",)}


class Runs:
    """Runs `pdfnet segment`, and keeps the bags."""

    def __init__(self, work: Path, model: str) -> None:
        self.work, self._model = work, model
        work.mkdir(parents=True, exist_ok=True)

    def bag(self, name: str, items: Callable[[], Iterable[Item]]) -> Path:
        if not (self.work / name / "metadata.yaml").exists():
            write_bag(self.work / name, items())
        return self.work / name

    def segment(self, bag: Path, name: str, *flags: object) -> list[Frame]:
        """Return what the localiser had said of each frame at once, which is in no file."""
        said: list[Frame] = []
        add = Localizer.add

        def listen(localizer: Localizer, frame: Frame) -> Any:
            settled = add(localizer, frame)
            kept = {key: getattr(frame, key) for key in ("pose", "to_map", "pose_covariance")}
            said.append(Frame(frame.header, **kept))
            return settled

        arguments = "--out", self.work / name, "--overwrite", "--no-bag", "--model", self._model
        Localizer.add = listen  # type: ignore[method-assign, assignment]
        try:
            cli.main(list(map(str, ("segment", bag, *arguments, "--threads", 1, *flags))))
        finally:
            Localizer.add = add  # type: ignore[method-assign]
        return said


def true_poses(items: Iterable[Item]) -> Poses:
    scene, headers = Scene(), []
    for item in items:
        headers.append(item.header) if isinstance(item, RecordedFrame) else scene.add(item)
    return {own.stamp_ns: scene.to_frame("odom", own) for own in headers}


def read_trajectory(folder: Path) -> Poses:
    rows = [line.split() for line in (folder / "trajectory.tum").read_text().splitlines()]
    return {
        int(stamp.replace(".", "")): rigid(from_quaternion(values[3:]), np.array(values[:3]))
        for stamp, *texts in rows
        if (values := list(map(float, texts)))
    }


def until_sure(said: Sequence[Frame], truth: Poses) -> float:
    first = next((n for n, own in enumerate(said) if own.to_map is not None), len(said))
    path = np.array([truth[own.header.stamp_ns][:2, 3] for own in said[: first + 1]])
    return float(np.linalg.norm(np.diff(path, axis=0), axis=1).sum())


def report_second_drive(runs: Runs, bag: Path, first: Path, truth: Poses) -> Iterator[Map]:
    """Localise with the lidar and without, and yield the maps that result."""
    for name, flags in _SENSORS.items():
        out = f"{bag.name}-{name}"
        said = runs.segment(bag, out, "--from-map", first, *flags)
        if not (sure := [own for own in said if own.to_map is not None]):
            print(f"{name}: never sure")
            continue
        poses, content = read_trajectory(runs.work / out), load_map(runs.work / out)
        errors = [np.linalg.norm((own - truth[stamp])[:2, 3]) for stamp, own in poses.items()]
        turns = [own[:3, :3] @ truth[stamp][:3, :3].T for stamp, own in poses.items()]
        headings = np.degrees([abs(np.arctan2(own[1, 0], own[0, 0])) for own in turns])
        inside = []
        for own in sure:
            assert own.to_map is not None and own.pose_covariance is not None
            error = (own.to_map @ own.pose - truth[own.header.stamp_ns])[:2, 3]
            inside.append(error @ np.linalg.solve(own.pose_covariance[:2, :2], error) < _ELLIPSE)
        print(
            f"{name}: {len(poses)} of {len(truth)} frames have a pose, {len(sure)} at once; "
            f"error {np.median(errors):.3f} m, 95th percentile {np.percentile(errors, 95):.3f} m; "
            f"heading {np.median(headings):.2f} deg, 95th {np.percentile(headings, 95):.2f} deg; "
            f"sure after {until_sure(said, truth):.1f} m; {np.mean(inside):.1%} in the ellipse; "
            f"{len(load_map(first).landmarks)} landmarks become {len(content.landmarks)}",
            flush=True,
        )
        yield content


def kitti(runs: Runs, drive: Path) -> None:
    """Map the even frames with the oxts, and localise the odd ones with odometry that drifts."""

    def half(parity: int) -> Iterator[Item]:
        for item in open_input(drive, geometry=True).items():
            if not isinstance(item, RecordedFrame) or int(item.name) % 2 == parity:
                yield item

    runs.segment(runs.bag(f"{drive.name}-even", lambda: half(0)), "kitti-map")
    bag = runs.bag(f"{drive.name}-odd", lambda: drifting(half(1)))
    for content in report_second_drive(runs, bag, runs.work / "kitti-map", true_poses(half(1))):
        assert content.changes
        print(f"  {len(content.changes.new)} new and {len(content.changes.gone)} gone, all false")


def count_changes(loop: Loop, listed: Sequence[Landmark], true: Sequence[Solid]) -> str:
    """A change is reported if it is listed within 0.5 m. A pole's height may be anything."""
    near = np.zeros((len(listed), len(true)), bool)
    for row, column in np.ndindex(near.shape):
        own, solid = listed[row], true[column]
        offset = (TO_MAP @ [*loop.center(solid), 1])[:3] - own.position
        is_pole = solid.kind == "pole"
        near[row, column] = np.linalg.norm(offset[: 3 - is_pole]) < 0.5
        near[row, column] &= is_pole == (own.name == "pole")
    found, false = near.any(0).sum(), (~near.any(1)).sum()
    return f"{found} of {len(true)} reported, {false} false, {len(listed) - found - false} twice"


def loop(runs: Runs, seed: int, length: float) -> None:
    """Drive a loop again in another lane and light, with ten landmarks removed and ten added."""
    street, name = Loop(seed, length), f"loop-{seed}-{length:.0f}"
    lap = np.arange(0, length, _STEP).tolist()
    runs.segment(runs.bag(f"{name}-a", lambda: drive_loop(street, lap, 0)), "loop-map")
    removed, added = street.change(10)
    lap = [ahead + length / 6 + 1 for ahead in lap]
    bag = runs.bag(f"{name}-b", lambda: drifting(drive_loop(street, lap, OTHER_LANE)))
    truth = {SECOND + round(at / 10 * SECOND): TO_MAP @ street.pose(at, OTHER_LANE) for at in lap}
    for content in report_second_drive(runs, bag, runs.work / "loop-map", truth):
        assert content.changes
        print(f"  gone: {count_changes(street, content.changes.gone, removed)}")
        print(f"  new: {count_changes(street, content.changes.new, added)}", flush=True)


def closure(runs: Runs, seed: int, length: float) -> None:
    """Map a loop and 150 m more with odometry that drifts, and count the twins."""
    street, lap = Loop(seed, length), np.arange(0, length + 150, _STEP).tolist()
    bag = runs.bag(f"loop-{seed}-{length:.0f}-c", lambda: drifting(drive_loop(street, lap, 0)))
    runs.segment(bag, "closed-map")
    content, poses = load_map(runs.work / "closed-map"), read_trajectory(runs.work / "closed-map")
    places = np.array([own.position[:2] for own in content.landmarks])
    names = np.array([own.name for own in content.landmarks])
    is_twin = (np.linalg.norm(places[:, None] - places, axis=2) < 3) & (names[:, None] == names)
    path = np.array([own[:2, 3] for own in poses.values()])
    gaps = np.linalg.norm(path[-75:] - path[:75], axis=1)
    print(
        f"{len(places)} landmarks for {len(true_map(street).landmarks)} things, with "
        f"{np.triu(is_twin, 1).sum()} twins; the two passes are {np.median(gaps):.2f} m apart"
    )


def is_ever_sure(content: Map, frames: Iterable[Frame]) -> bool:
    localizer = Localizer(content, ())
    return any(localizer.add(frame) or frame.to_map is not None for frame in frames)


def others(runs: Runs, first_seed: int, count: int, rendered: int) -> None:
    """Drive 150 m of other streets, every other one evenly spaced, in the maps of two streets."""
    maps = [true_map(Loop(first_seed, 1000, is_even)) for is_even in (False, True)]
    seeds = range(first_seed + 1, first_seed + 1 + count)
    for name, is_ranged in (("lidar", True), ("camera", False)):
        drives = (list(glimpses(Loop(s, 600, s % 2 == 0), 150, is_ranged, s)) for s in seeds)
        sure = [
            (seed, index)
            for seed, frames in zip(seeds, drives, strict=True)
            for index, content in enumerate(maps)
            if is_ever_sure(content, map(replace, frames))
        ]
        print(f"{name}: sure in {len(sure)} of {2 * count} pairs of street and map {sure}")
    for seed in range(first_seed + 1, first_seed + 1 + rendered):
        street, lap = Loop(seed, 600, seed % 2 == 0), np.arange(0, 120, _STEP).tolist()
        bag = runs.bag(f"other-{seed}", lambda: drifting(drive_loop(street, lap, 0)))  # noqa: B023
        for name, flags in _SENSORS.items():
            said = runs.segment(bag, "other", "--from-map", runs.work / "loop-map", *flags)
            count = sum(own.to_map is not None for own in said)
            print(f"rendered street {seed}, {name}: sure in {count} of {len(said)}", flush=True)
        shutil.rmtree(bag)  # A hundred would take gigabytes.


def kidnap(first_seed: int, count: int) -> None:
    """Carry the vehicle off after 120 m, and count the poses that are then over 1 m wrong."""
    for name, is_ranged in (("lidar", True), ("camera", False)):
        wrong_at_once, wrong_in_map, found = [], [], 0
        for seed in range(first_seed, first_seed + count):
            street, carried = Loop(seed, 1000), np.random.default_rng(seed).uniform(20, 980)
            drive = list(kidnapped(street, 240, 120, carried, is_ranged, seed))
            localizer, truth = Localizer(true_map(street), ()), {f.header: p for f, p in drive}
            visits = [visit for frame, _ in drive for visit in localizer.add(frame)]
            wrong_at_once.append(count_wrong([frame for frame, _ in drive], truth))
            wrong_in_map.append(count_wrong([*visits, *localizer.flush()], truth))
            found += localizer.state == "sure"
        print(
            f"{name}, {count} drives: wrong poses at once {list(filter(None, wrong_at_once))}, "
            f"in the map {list(filter(None, wrong_in_map))}; {found} are sure again after 120 m",
            flush=True,
        )


def count_wrong(placed: Sequence[Frame | Visit], truth: dict[Header, Array]) -> int:
    return sum(
        math.dist((own.to_map @ own.pose)[:2, 3], truth[own.header][:2, 3]) > 1
        for own in placed
        if own.to_map is not None
    )


def speed(seed: int) -> None:
    """Time a drive of 1 km, with no start, in its own map and among 100,000 landmarks."""
    street = Loop(seed, 1000)
    own, frames = true_map(street), list(glimpses(street, 1000, True, seed))
    random, crowd = np.random.default_rng(seed), list(own.landmarks)
    while len(crowd) < 100_000:
        # Other loops, in which every landmark is somewhere else along its street.
        offset = np.append(np.multiply(divmod(len(crowd) // len(own.landmarks), 20), 500.0), 0)
        shifts = random.uniform(-1, 1, (len(own.landmarks), 3)) * [5, 0.5, 0] + offset
        crowd += [
            replace(landmark, position=tuple(landmark.position + shift))
            for landmark, shift in zip(own.landmarks, shifts, strict=True)
        ]
    for content in (own, replace(own, landmarks=crowd[:100_000])):
        started = time.process_time()
        localizer, ends, sure = Localizer(content, CITYSCAPES.names[:2]), [], 0
        ends.append(time.process_time())
        for frame in map(replace, frames):
            localizer.add(frame)
            ends.append(time.process_time())
            sure += frame.to_map is not None
        spent = np.diff(ends) * 1000
        print(
            f"{len(content.landmarks)} landmarks: indexed in {ends[0] - started:.2f} s; a frame "
            f"takes {spent.mean():.2f} ms on average with the search, {np.median(spent):.2f} ms at "
            f"the median and {spent.max():.0f} ms at most; {sure} of {len(frames)} are sure"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", choices=["kitti", "loop", "closure", "others", "kidnap", "speed"])
    parser.add_argument("drive", type=Path, nargs="?", help="a KITTI raw drive, for kitti")
    parser.add_argument("--work", type=Path, default=Path("out/localizing"))
    parser.add_argument("--model", default="default")
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--length", type=float, default=1000, help="of the loop, in metres")
    parser.add_argument("--streets", type=int, default=100, help="for others and kidnap")
    parser.add_argument("--rendered", type=int, default=0, help="for others, after loop has run")
    options = parser.parse_args()
    runs = Runs(options.work, options.model)
    figures: dict[str, Callable[[], None]] = {
        "kitti": lambda: kitti(runs, options.drive),
        "loop": lambda: loop(runs, options.seed, options.length),
        "closure": lambda: closure(runs, options.seed, options.length),
        "others": lambda: others(runs, options.seed, options.streets, options.rendered),
        "kidnap": lambda: kidnap(options.seed, options.streets),
        "speed": lambda: speed(options.seed),
    }
    figures[options.figure]()


if __name__ == "__main__":
    main()
