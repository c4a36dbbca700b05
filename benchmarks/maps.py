"""How repeatable a KITTI raw drive's map is, and how much of it the camera finds alone."""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.tracklets import TRACKLETS, read_tracklets
from pdfnet_core import Segmenter
from pdfnet_core.arrays import Array
from pdfnet_core.detection.settings import DetectionSettings
from pdfnet_core.frame import Frame
from pdfnet_core.geometry import Geometry
from pdfnet_core.locating.settings import LocateSettings
from pdfnet_core.mapping.map import Map
from pdfnet_core.mapping.mapper import Mapper, MapSettings
from pdfnet_core.pipeline import ImagePipeline, SpatialPipeline
from pdfnet_core.recordings.inputs import open_input
from pdfnet_core.recordings.recording import RecordedFrame
from pdfnet_core.tracking.streams import MultiCameraTracker
from tools.sim.street import Street
from tools.sim.survey import drive, judge, shoot

Items = Sequence[Geometry | Frame]


def label(folder: Path, model: str) -> Items:
    pipeline = ImagePipeline(Segmenter(model), DetectionSettings(track=False))
    return [
        pipeline(Frame(item.header, item.read())) if isinstance(item, RecordedFrame) else item
        for item in open_input(folder, geometry=True).items()
    ]


def survey(
    items: Items, frames: slice = slice(None), scans: bool = True
) -> tuple[Map, list[Frame]]:
    mapper, tracker, located = Mapper(MapSettings()), MultiCameraTracker(), []
    stages = SpatialPipeline(LocateSettings(), scans, mapper)
    chosen = [item for item in items if isinstance(item, Frame)][frames]
    for item in items:
        if not isinstance(item, Frame):
            located += stages.add(item)
        elif item in chosen:
            tracked = tracker.update(item.detections, item.header, item.rgb)
            located += stages.add(replace(item, detections=tracked))
    located += stages.flush()
    return mapper.map(), located


def poles(content: Map) -> Array:
    return np.reshape(
        [own.position[:2] for own in content.landmarks if own.name == "pole"], (-1, 2)
    )


def share_near(places: Array, others: Array, metres: float) -> str:
    near = (np.linalg.norm(places[:, None] - others, axis=2) < metres).any(1)
    return f"{near.mean():.0%} of {len(near)}"


def scatter(frames: Sequence[Frame]) -> str:
    """Before the outlier gate, after which every id is within 0.5 m by construction."""
    tracks = defaultdict(list)
    for frame in frames:
        for own in frame.measured:
            tracks[own.detection.id].append((np.asarray(frame.pose) @ [*own.position, 1])[:2])
    offsets = [
        np.linalg.norm(track - np.median(track, axis=0), axis=1)
        for track in tracks.values()
        if len(track) >= 5
    ]
    usual, wide = np.percentile(np.concatenate(offsets), (50, 90))
    steady = np.mean([own.max() < 0.5 for own in offsets])
    return (
        f"median {usual:.2f} m, 90th percentile {wide:.2f} m; "
        f"{steady:.0%} of {len(offsets)} ids placed five times stay within 0.5 m"
    )


def on_moving_things(drive: Path, items: Items, content: Map) -> list[str]:
    """Return the landmarks that lie, at any time, in the footprint of a tracklet that moves."""
    locator, stamps = SpatialPipeline(LocateSettings()), []
    for item in items:
        stamps.append(item.header.stamp_ns) if isinstance(item, Frame) else locator.add(item)
    places, hit = np.array([(*own.position, 1) for own in content.landmarks]), set()
    lookup = locator.scene.transforms.lookup
    for tracklet in read_tracklets(drive):
        poses = [
            lookup(content.frame, "velo_link", stamps[s.frame]) @ s.pose for s in tracklet.steps
        ]
        length, width, height = tracklet.size
        if np.linalg.norm(poses[0][:2, 3] - poses[-1][:2, 3]) > 2:
            for x, y, z in (np.linalg.inv(poses) @ places.T)[:, :3]:
                hit |= {
                    *np.flatnonzero((abs(x) < length / 2) & (abs(y) < width / 2) & (z < height))
                }
    return [content.landmarks[index].id for index in sorted(hit)]


def report(folder: Path, items: Items) -> None:
    (whole, frames), alone = survey(items), poles(survey(items, scans=False)[0])
    odd, even = (poles(survey(items, slice(first, None, 2))[0]) for first in (1, 0))
    kept = sum(len(f.placements) for f in frames) / sum(len(f.measured) for f in frames)
    reach = np.linalg.norm(alone[:, None] - whole.path, axis=2).min(1) < LocateSettings().max_range
    print(f"{len(whole.landmarks)} landmarks")
    print(f"positions from their id's median, before the outlier gate: {scatter(frames)}")
    print(f"positions that the outlier gate drops: {1 - kept:.0%}")
    print(f"odd frames' poles in the even frames' map: {share_near(odd, even, 0.3)}")
    print(f"even frames' poles in the odd frames' map: {share_near(even, odd, 0.3)}")
    print(f"mapped poles that the camera finds alone: {share_near(poles(whole), alone, 1)}")
    print(f"the camera's poles that are mapped: {share_near(alone[reach], poles(whole), 1)}")
    if (folder / TRACKLETS).exists():
        print(f"landmarks on moving tracklets: {on_moving_things(folder, items, whole)}")


def report_rendered(model: str) -> None:
    """A street is driven twice, the second time in another lane and with 0.1 m of pose error."""
    street = Street(0)
    for name, segmenter in (("true labels", None), (model, Segmenter(model))):
        first, second = (
            [shoot(street, at, lane, segmenter) for at in range(0, 170, 2)] for lane in (0, -2.5)
        )
        noise = np.random.default_rng(0).normal(0, 0.03, (len(second), 3))
        mapper = drive(first, Mapper(MapSettings()))
        drive(second, mapper, 1000, np.add(noise, (0.07, -0.07, 0)).__getitem__)
        print(f"{name}: {judge(street, first + second, mapper.map().landmarks)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drive", type=Path, nargs="?", help="default: a rendered street")
    parser.add_argument("--model", default="default")
    options = parser.parse_args()
    if options.drive:
        report(options.drive, label(options.drive, options.model))
    else:
        report_rendered(options.model)
