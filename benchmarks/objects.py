"""How good the detections of `pdfnet segment` are: on BDD100K's boxes, and on KITTI's cars."""

import argparse
import json
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.tracklets import read_tracklets
from pdfnet_core import Detector
from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import CITYSCAPES, CITYSCAPES_CATEGORIES, class_table
from pdfnet_core.cli import main as pdfnet
from pdfnet_core.datasets.boxes import BOXES, BoxedFrame, boxed_frames, split_images
from pdfnet_core.detection.detection import Detection
from pdfnet_core.evaluation.box_scoring import true_boxes
from pdfnet_core.evaluation.matching import Matches, box_iou
from pdfnet_core.images import list_images, read_rgb, write_image
from pdfnet_core.locating.scene import Scene
from pdfnet_core.recordings.inputs import open_input
from pdfnet_core.recordings.recording import RecordedFrame
from pdfnet_core.training.weather import is_night

ROWS = {
    "lights": ("traffic light",),
    "signs": ("traffic sign",),
    "people and riders": ("person", "rider"),
    "cars, trucks and buses": ("car", "truck", "bus"),
}
_ROW_OF = {name: row for row, names in ROWS.items() for name in names}
_VEHICLES = CITYSCAPES_CATEGORIES["vehicle"]
_ALL = ("pole", *_ROW_OF, "train", "motorcycle", "bicycle")
_BONNETS, _NEAR_METRES, _SAME_METRES, _LARGE_SIDE = 50, 30, 0.5, 200

Record = dict[str, Any]


def segment(
    source: Path, out: Path, model: str, classes: Sequence[str], *flags: str
) -> list[Record]:
    words = ["segment", str(source), "--out", str(out), "--model", model, "--no-bag", "--no-map"]
    if pdfnet([*words, *flags, "--classes", *classes]):
        raise SystemExit(1)
    return [json.loads(line) for line in (out / "detections.jsonl").read_text().splitlines()]


def detect_in(frames: Sequence[BoxedFrame], work: Path, model: str) -> list[list[Detection]]:
    for index, frame in enumerate(frames):
        write_image(work / f"bdd/{index}.bmp", frame.read())
    return [
        [Detection(d["class"], d["score"], tuple(d["box"])) for d in record["detections"]]
        for record in segment(work / "bdd", work / "bdd-out", model, _ALL, "--no-track")
    ]


def report_boxes(frames: Sequence[BoxedFrame], found: Sequence[list[Detection]]) -> None:
    """A row's classes count as one."""
    hours, every = {"all": Matches(), "day": Matches(), "night": Matches()}, Matches(False)
    for frame, detections in zip(frames, found, strict=True):
        truths = [t._replace(name=_ROW_OF[t.name]) for t in true_boxes(frame, list(_ROW_OF))]
        own = [Detection(_ROW_OF[d.name], d.score, d.box) for d in detections if d.name in _ROW_OF]
        for matches in (hours["all"], hours["night" if is_night(frame.read()) else "day"], every):
            matches.add(truths, own)
    for hour, matches in hours.items():
        for row, ranking in matches.rankings().items():
            rates = ", ".join(f"{key} {rate:.3f}" for key, rate in ranking.rates(0).items())
            print(f"{hour}, {row}: {rates}")
    for row, ranking in every.rankings().items():
        scores, real = np.array([(v.detection.score, v.is_hit) for v in ranking.verdicts]).T
        near = {at: real[abs(scores - at) <= 0.1] for at in (0.5, 0.7, 0.9)}
        shares = (
            f"{own.mean():.0%} of {len(own)} near {at}" for at, own in near.items() if len(own)
        )
        print(f"real {row}: {', '.join(shares)}")


def report_fit(frames: Sequence[BoxedFrame], found: Sequence[list[Detection]]) -> None:
    """F1 forgives a box that covers only a third of a vehicle, which a planner does not."""
    fits = []
    for frame, detections in zip(frames, found, strict=True):
        boxes = [own.box for own in detections if own.name in _VEHICLES]
        for truth in true_boxes(frame, _VEHICLES):
            if truth.box[2] * truth.box[3] >= _LARGE_SIDE**2:
                fits.append(max((box_iou(box, truth) for box in boxes), default=0))
    print(f"{len(fits)} large vehicles, whose best boxes have a mean IoU of {np.mean(fits):.3f}")


def bonnets(frames: Sequence[BoxedFrame]) -> Iterator[tuple[int, Pixels]]:
    """Yield frames that show a bonnet, in a seeded order, each with the teacher's mask of it."""
    import torch

    from pdfnet_core.model_file import Teacher, read_model_or_teacher
    from pdfnet_core.models.encoder import Encoder
    from pdfnet_core.models.teacher import restore_head
    from tools.weights.ego_masks import ego_mask

    teacher = read_model_or_teacher("teacher")
    assert isinstance(teacher, Teacher)
    encoder = Encoder(teacher.encoder, torch.device("cpu"))
    head = restore_head(teacher, encoder.channels)
    for index in np.random.default_rng(0).permutation(len(frames)).tolist():
        rgb = frames[index].read()
        mask = ego_mask(head.probabilities(encoder(rgb), rgb, rgb.shape[:2])[-1].numpy())
        if mask is not None:
            yield index, mask


def report_bonnets(frames: Sequence[BoxedFrame], found: Sequence[list[Detection]]) -> None:
    spoilt = [
        frames[index].path.stem
        for _, (index, mask) in zip(range(_BONNETS), bonnets(frames), strict=False)
        if any(mask[int(d.center[1]), int(d.center[0])] for d in found[index])
    ]
    print(f"of {_BONNETS} bonnets, {len(spoilt)} have a detection's centre on them", *spoilt)


def report_nothing(model: str) -> None:
    detector = Detector(model, classes=_ALL, track=False)
    rng, counts = np.random.default_rng(0), Counter[str]()
    for shape in ((375, 1242, 3), (720, 1280, 3), (480, 640, 3)):
        frames = {
            "black": np.zeros(shape),
            "white": np.full(shape, 255),
            "noise": rng.integers(256, size=shape),
            "grey noise": rng.normal(128, 40, shape[:2]).clip(0, 255)[..., None].repeat(3, 2),
            "dark noise": rng.normal(8, 8, shape).clip(0),
        }
        for name, rgb in frames.items():
            counts[name] += len(detector(rgb.astype(np.uint8)).detections)
    print("detections in three sizes of frame:", dict(counts))


def report_queue(clip: Path, work: Path, model: str) -> None:
    records, ids, boxed = segment(clip, work / "clip", model, _VEHICLES), set(), []
    for record, path in zip(records, list_images(work / "clip/labels"), strict=True):
        is_vehicle = class_table(CITYSCAPES.names, _VEHICLES)[read_rgb(path)[..., 0]]
        inside = np.zeros_like(is_vehicle)
        for found in record["detections"]:
            inside[Detection("", 1, found["box"]).window] = True
            ids.add(found["id"])
        boxed.append(inside[is_vehicle])
    print(f"{len(ids)} vehicles, whose boxes hold {np.hstack(boxed).mean():.1%} of their pixels")


def _places(detections: Sequence[Record]) -> Array:
    """Return the detections' positions as homogeneous columns, (4, N)."""
    return np.reshape([(*d["position"], 1) for d in detections], (-1, 4)).T


def report_cars(drive: Path, work: Path, model: str) -> None:
    records, scene = segment(drive, work / "drive", model, _VEHICLES), Scene()
    for item in open_input(drive, geometry=True).items():
        if isinstance(item, RecordedFrame):
            break
        scene.add(item)
    to_lidar = scene.transforms.lookup("velo_link", records[0]["frame_id"], records[0]["stamp_ns"])
    placed = [[d for d in record["detections"] if "position" in d] for record in records]
    for kinds in (("Car",), ("Car", "Van")):
        misses = []
        for tracklet in read_tracklets(drive):
            for frame, pose, is_clear in tracklet.steps if tracklet.kind in kinds else ():
                if is_clear and np.hypot(*pose[:2, 3]) < _NEAR_METRES:
                    gaps = tracklet.distances(pose, to_lidar @ _places(placed[frame]))
                    misses.append(gaps.min(initial=np.inf) > 1)
        print(f"{' and '.join(kinds)}: {1 - np.mean(misses):.1%} of {len(misses)} within 1 m")
    longest = max(max(d["size"]) for own in placed for d in own if d["class"] == "car")
    print(f"the longest side of a car's box: {longest:.1f} m")
    report_ids(drive, placed, to_lidar)


def report_ids(drive: Path, placed: Sequence[Sequence[Record]], to_lidar: Array) -> None:
    """Pair each true object with one id, and count its sightings that carry that id."""
    sightings: Counter[tuple[int, str]] = Counter()
    for index, tracklet in enumerate(read_tracklets(drive)):
        for frame, pose, _ in tracklet.steps:
            gaps = tracklet.distances(pose, to_lidar @ _places(placed[frame]))
            if tracklet.kind in ("Car", "Van") and gaps.min(initial=np.inf) < _SAME_METRES:
                sightings[index, placed[frame][int(gaps.argmin())]["id"]] += 1
    id_of: dict[int, str] = {}
    for (index, own), _ in sightings.most_common():
        if own not in id_of.values():
            id_of.setdefault(index, own)
    right = sum(sightings[pair] for pair in id_of.items())
    print(f"{right} of {sightings.total()} sightings of cars and vans carry the object's own id")


def main() -> None:
    parts = ["boxes", "fit", "bonnets", "nothing", "queue", "cars"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="default")
    parser.add_argument(
        "--data", type=Path, default="data", help="holds bdd, kitti_clip and --drive"
    )
    parser.add_argument("--drive", default="drive_0005/2011_09_26_drive_0005_sync")
    parser.add_argument("--split", default="val", help="of BDD100K; choose only by val")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    model, root = options.model, options.data / "bdd"
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        if {"boxes", "fit", "bonnets"} & set(options.only):
            frames = boxed_frames(root / BOXES, split_images(root, options.split))
            found = detect_in(frames, work, model)
        reports = {
            "boxes": lambda: report_boxes(frames, found),
            "fit": lambda: report_fit(frames, found),
            "bonnets": lambda: report_bonnets(frames, found),
            "nothing": lambda: report_nothing(model),
            "queue": lambda: report_queue(options.data / "kitti_clip", work, model),
            "cars": lambda: report_cars(options.data / options.drive, work, model),
        }
        for part in options.only:
            reports[part]()


if __name__ == "__main__":
    main()
