"""How far the positions that `pdfnet segment` writes are from the truth, and how well ids last.

A detection is matched to its true object in the picture, so its position plays no part in that.
"""

import argparse
import itertools
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from benchmarks.objects import Record, segment
from benchmarks.tracklets import Tracklet, read_tracklets
from pdfnet_core.arrays import Array
from pdfnet_core.detection.detection import DEFAULT_CLASSES, Detection
from pdfnet_core.evaluation.matching import MATCHING_IOU
from pdfnet_core.geometry.calibration import Calibration
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.messages.builder import Messages
from pdfnet_core.outputs.bag import BagWriter
from pdfnet_core.recordings import kitti_text
from tools.sim.render import DRIVE_SEED, LIDAR_POSITION
from tools.sim.street import HEIGHT, PROJECTION, WIDTH, Street
from tools.sim.survey import TO_MAP

_NEAR_METRES, _LEAST_PIXELS, _DRIVEN_METRES = 30, 20, 90
_PINHOLE = Calibration(PROJECTION, (WIDTH, HEIGHT), PROJECTION[:, :3], (0.0,) * 5)
# KITTI's kinds of tracklet, and the classes that may stand for them.
_GROUPS = {
    ("Car", "Van"): ("car", "truck", "bus"),
    ("Pedestrian", "Cyclist"): ("person", "rider", "bicycle"),
}


class Drive(NamedTuple):
    camera: Calibration
    speed: float
    lidar_delay: float = 0
    drops_frames: bool = False


class Sighting(NamedTuple):
    """A true object in one frame."""

    center: Array
    """In the camera's frame."""
    found: Record | None


def fisheye(degrees: float, width: int, height: int) -> Calibration:
    distortion, edge = (-0.02, 0.004, 0.0, 0.0), np.radians(degrees / 2)
    focal = width / 2 / (edge + distortion[0] * edge**3 + distortion[1] * edge**5)
    matrix = np.array([[focal, 0, (width - 1) / 2], [0, focal, height * 0.6], [0, 0, 1]])
    return Calibration(
        np.c_[matrix, np.zeros(3)], (width, height), matrix, distortion, "equidistant"
    )


DRIVES = {
    "10 m/s": Drive(_PINHOLE, 10),
    "every third frame dropped": Drive(_PINHOLE, 10, drops_frames=True),
    "15 m/s, a 150° fisheye, the lidar 40 ms late": Drive(fisheye(150, 1240, 420), 15, 0.04),
}


def fisheye_rays(camera: Calibration) -> Array:
    width, height = camera.size
    pixels = np.mgrid[:width, :height].T.reshape(-1, 1, 2).astype(float)
    flat = cv2.fisheye.undistortPoints(
        pixels, np.asarray(camera.matrix), np.array(camera.distortion)
    )
    rays: Array = np.c_[flat[:, 0], np.ones(len(pixels))].T.reshape(3, height, width)
    return rays.astype(np.float32)


def _camera_info(build: Messages, header: Any, camera: Calibration) -> Any:
    return build.make(
        "sensor_msgs/msg/CameraInfo",
        header=header,
        width=camera.size[0],
        height=camera.size[1],
        distortion_model=camera.model,
        d=np.array(camera.distortion),
        k=np.asarray(camera.matrix).ravel(),
        r=np.eye(3).ravel(),
        p=camera.projection.ravel(),
    )


def _link(build: Messages, parent: Header, child: str, turn: Array, shift: Array) -> Any:
    transform = build.make(
        "geometry_msgs/msg/Transform",
        translation=build.xyz("Vector3", shift),
        rotation=build.quaternion(turn),
    )
    link = build.make(
        "geometry_msgs/msg/TransformStamped",
        header=build.header(parent),
        child_frame_id=child,
        transform=transform,
    )
    return build.make("tf2_msgs/msg/TFMessage", transforms=[link])


def record_drive(street: Street, drive: Drive, path: Path) -> list[tuple[Array, Array]]:
    """Write a bag at 10 Hz. Return each frame's origin, and the solid at each of its pixels."""
    rays = fisheye_rays(drive.camera) if drive.camera.model == "equidistant" else None
    velocity, truths = np.array([0, 0, drive.speed]), []
    with closing(BagWriter(path)) as bag:
        build = bag.messages
        mounting = _link(build, Header(SECOND, "optical"), "lidar", np.eye(3), LIDAR_POSITION)
        bag.write("tf_static", SECOND, mounting, latched=True)
        for tick in range(round(10 * _DRIVEN_METRES / drive.speed)):
            stamp, origin = SECOND + tick * SECOND // 10, velocity * tick / 10
            pose = _link(build, Header(stamp, "odom"), "optical", TO_MAP, TO_MAP @ origin)
            bag.write("tf", stamp, pose)
            if drive.drops_frames and tick % 3 == 2:
                continue
            view = street.view(origin[2]) if rays is None else street.view_along(origin, rays)
            header = build.header(Header(stamp, "optical"))
            bag.write("camera_info", stamp, _camera_info(build, header, drive.camera))
            bag.write("image_raw", stamp, build.image(header, view.rgb))
            lidar = origin + LIDAR_POSITION + velocity * drive.lidar_delay
            points = street.scan(lidar, 90 if rays is None else 160)
            scanned = Header(stamp + round(drive.lidar_delay * SECOND), "lidar")
            bag.write("cloud", scanned.stamp_ns, build.cloud(build.header(scanned), points.T, {}))
            truths.append((origin, view.solids.astype(np.int16)))
    return truths


def _owner(street: Street, solids: Array, found: Record) -> int | None:
    """Return the solid of the detection's class that has the most pixels in its box."""
    inside = solids[Detection("", 1, found["box"]).window]
    indices, counts = np.unique(inside[inside >= 0], return_counts=True)
    own = [(n, i) for i, n in zip(indices, counts, strict=True) if _is(street, i, found["class"])]
    return int(max(own)[1]) if own else None


def _is(street: Street, index: int, *kinds: str) -> bool:
    return street.solids[index].kind in kinds


def report_rendered(name: str, drive: Drive, work: Path, model: str) -> None:
    street = Street(DRIVE_SEED)
    truths = record_drive(street, drive, work / "bag")
    records = segment(work / "bag", work / "out", model, DEFAULT_CLASSES)
    sightings, ids, placed, false = [], defaultdict(set), 0, 0
    for (origin, solids), record in zip(truths, records, strict=True):
        owned: dict[int, Record] = {}
        for found in sorted(record["detections"], key=lambda own: own["score"]):
            owner, is_placed = _owner(street, solids, found), "position" in found
            placed, false = placed + is_placed, false + (is_placed and owner is None)
            if owner is not None:
                owned[owner] = found
                ids[owner].add(found["id"])
        for index in np.flatnonzero(np.bincount(solids[solids >= 0]) >= _LEAST_PIXELS).tolist():
            center = street.solids[index].center - origin
            if _is(street, index, *DEFAULT_CLASSES) and np.linalg.norm(center) < _NEAR_METRES:
                sightings.append(Sighting(center, owned.get(index)))
    changed = sum(len(own) > 1 for own in ids.values())
    print(f"rendered, {name}: {summary(sightings)}")
    print(f"  {changed} of {len(ids)} objects have several ids")
    print(f"  {false} of {placed} positions are of no true object")


def summary(sightings: Sequence[Sighting]) -> str:
    detected = [(own.center, own.found) for own in sightings if own.found]
    offsets = np.reshape([f["position"] - at for at, f in detected if "position" in f], (-1, 3))
    count = len(sightings)
    text = (
        f"{count} sightings, {len(detected) / count:.0%} detected, "
        f"{len(offsets) / count:.0%} placed"
    )
    if not len(offsets):
        return text
    return (
        f"{text}; on the ground {_spread(np.hypot(offsets[:, 0], offsets[:, 2]))}; "
        f"in height {_spread(abs(offsets[:, 1]))}"
    )


def _spread(errors: Array | Sequence[float]) -> str:
    usual, wide, worst = np.percentile(errors, (50, 90, 100))
    return f"median {usual:.2f} m, 90th percentile {wide:.2f} m, worst {worst:.2f} m"


def _true_box(tracklet: Tracklet, pose: Array, camera: Calibration) -> Array | None:
    """Return the left, top, right and bottom of what is in the picture."""
    corners = np.array(list(itertools.product((-0.5, 0.5), (-0.5, 0.5), (0, 1)))) * tracklet.size
    seen = camera.projection[:, :3] @ (corners @ pose[:3, :3].T + pose[:3, 3]).T
    if seen[2].min() <= 0:
        return None
    pixels = (seen[:2] / seen[2]).T.clip(0, camera.size)
    return np.r_[pixels.min(0), pixels.max(0)] if np.ptp(pixels, axis=0).all() else None


def _iou(edges: Array, box: Sequence[int]) -> float:
    start, size = np.array(box[:2]), np.array(box[2:])
    shared = (np.minimum(edges[2:], start + size) - np.maximum(edges[:2], start)).clip(0).prod()
    return float(shared / (size.prod() + (edges[2:] - edges[:2]).prod() - shared))


def _matches(boxes: Sequence[Array], detections: Sequence[Record]) -> dict[int, Record]:
    """Pair true boxes with detections, one to one, from the greatest overlap down."""
    pairs = itertools.product(enumerate(boxes), enumerate(detections))
    ranked = sorted(((_iou(box, own["box"]), i, j) for (i, box), (j, own) in pairs), reverse=True)
    matched: dict[int, int] = {}
    for iou, true, found in ranked:
        if iou >= MATCHING_IOU and true not in matched and found not in matched.values():
            matched[true] = found
    return {true: detections[found] for true, found in matched.items()}


def _kitti_sightings(
    drive: Path, records: Sequence[Record], kinds: Sequence[str], classes: Sequence[str]
) -> Iterator[tuple[Sighting, bool, float | None]]:
    """Yield each, whether it is unhidden, and how far outside the true box it is placed."""
    camera, from_grey_camera = kitti_text.read_camera(drive / "calib_cam_to_cam.txt")
    to_camera = from_grey_camera @ kitti_text.read_mounting(drive / "calib_velo_to_cam.txt")
    in_view = defaultdict(list)
    for tracklet in (own for own in read_tracklets(drive) if own.kind in kinds):
        for frame, pose, is_clear in tracklet.steps:
            if (box := _true_box(tracklet, to_camera @ pose, camera)) is not None:
                in_view[frame].append((box, tracklet, to_camera @ pose, is_clear))
    for frame, truths in in_view.items():
        detections = [own for own in records[frame]["detections"] if own["class"] in classes]
        matches = _matches([box for box, *_ in truths], detections)
        for index, (_, tracklet, pose, is_clear) in enumerate(truths):
            center, found, gap = (
                (pose @ (0, 0, tracklet.size[2] / 2, 1))[:3],
                matches.get(index),
                None,
            )
            if found and "position" in found:
                gap = float(tracklet.distances(pose, np.c_[[*found["position"], 1]])[0])
            if np.linalg.norm(center) < _NEAR_METRES:
                yield Sighting(center, found), is_clear, gap


def report_kitti(drive: Path, work: Path, model: str) -> None:
    records = segment(drive, work, model, [name for own in _GROUPS.values() for name in own])
    for kinds, classes in _GROUPS.items():
        every = list(_kitti_sightings(drive, records, kinds, classes))
        for state, wanted in (("unhidden", True), ("partly hidden or cut", False)):
            if own := [(sighting, gap) for sighting, is_clear, gap in every if is_clear == wanted]:
                print(f"KITTI, {' and '.join(kinds)}, {state}: {summary([s for s, _ in own])}")
            if gaps := [gap for _, gap in own if gap is not None]:
                print(f"  outside the true box: {_spread(gaps)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "drive",
        type=Path,
        nargs="?",
        help="a KITTI raw drive with calibration and tracklets in it; default: a rendered street",
    )
    parser.add_argument("--model", default="default")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.drive:
            report_kitti(options.drive, Path(folder), options.model)
        else:
            for number, (name, drive) in enumerate(DRIVES.items()):
                (work := Path(folder, str(number))).mkdir()
                report_rendered(name, drive, work, options.model)


if __name__ == "__main__":
    main()
