"""Tracking and locating over whole drives. Run with -s to see the figures."""

from collections import Counter, defaultdict

import cv2
import numpy as np
import pytest

from helpers import pdfnet, read_labels, read_records
from pdfnet_core.classes import CITYSCAPES
from pdfnet_core.detection.detection import DEFAULT_CLASSES, Detection
from pdfnet_core.detection.regions import connected_regions
from pdfnet_core.frame import Frame
from pdfnet_core.geometry.calibration import Calibration
from pdfnet_core.geometry.header import Header
from pdfnet_core.geometry.rigid import move, rigid
from pdfnet_core.geometry.scan import Scan
from pdfnet_core.geometry.transforms import Transform
from pdfnet_core.geometry.view import view_points
from pdfnet_core.locating.placing import place_detections
from pdfnet_core.locating.scene import Scene
from pdfnet_core.locating.settings import LocateSettings
from pdfnet_core.pipeline import SpatialPipeline
from pdfnet_core.recordings.inputs import open_input
from pdfnet_core.tracking.tracker import Tracker
from tools.sim.render import LIDAR_POSITION
from tools.sim.street import PROJECTION, Street

WANTED = {name: CITYSCAPES.names.index(name) for name in DEFAULT_CLASSES}


def regions(labels, least_area):
    return [
        Detection(name, 1, region.box, mask=region.mask.view(bool))
        for name, label in WANTED.items()
        for region in connected_regions(labels == label, least_area)
    ]


@pytest.fixture(scope="module")
def rendered():
    """For each metre of a drive, the solid behind each box of the true labels, and the errors."""
    street, frames, errors = Street(0), [], []
    for ahead in range(90):
        view, origin, owners = street.view(ahead), np.array([0, 0, ahead]), {}
        detections = regions(view.labels, 60)
        for found in detections:
            left, top, width, height = found.box
            window = np.s_[top : top + height, left : left + width]
            owners[found] = np.bincount(
                view.solids[window][view.labels[window] == WANTED[found.name]]
            ).argmax()
        frames.append(owners)
        if ahead % 4 == 0:
            points, mounting = (
                street.scan(origin + LIDAR_POSITION),
                rigid(np.eye(3), LIDAR_POSITION),
            )
            frame = Frame.from_labels(Header(0, "eye"), view.labels, CITYSCAPES.names, detections)
            camera = Calibration(PROJECTION, (1242, 375)).camera_model((375, 1242), True, True)
            seen = view_points(move(mounting, points.T), camera)
            for landmark in place_detections(frame, seen, LocateSettings()):
                true = street.solids[owners[landmark.detection]].center - origin
                if np.linalg.norm(true) < 30:
                    errors.append(np.linalg.norm(true - landmark.position))
    return frames, errors


@pytest.mark.parametrize("drop_every_third", [False, True])
def test_rendered_objects_keep_their_ids(rendered, drop_every_third):
    tracker, ids = Tracker(), defaultdict(set)
    for index, owners in enumerate(rendered[0]):
        if not (drop_every_third and index % 3 == 2):
            by_box = {found.box: solid for found, solid in owners.items()}
            for found in tracker.update(list(owners), index * 10**8, (375, 1242)):
                ids[by_box[found.box]].add(found.id)
    changed = sum(len(own) > 1 for own in ids.values())
    print(f"{changed} of {len(ids)} objects changed id")
    assert len(ids) >= 25 and changed < 0.05 * len(ids)
    shared = sum(map(len, ids.values())) - len(set.union(*ids.values()))
    assert shared < 0.05 * len(ids), "ids passed from one object to another"


def test_rendered_objects_are_placed_well(rendered):
    errors = rendered[1]
    print(f"median error {np.median(errors):.3f} m over {len(errors)} sightings")
    assert len(errors) > 80 and np.median(errors) < 0.3


def test_a_fisheye_at_speed_with_the_lidar_out_of_step():
    street, locator, (width, height) = Street(0), SpatialPipeline(LocateSettings()), (800, 320)
    d, edge = np.array([-0.02, 0.004, 0, 0]), np.radians(75)
    focal = width / 2 / (edge + d[0] * edge**3 + d[1] * edge**5)
    k = np.array([[focal, 0, 399.5], [0, focal, 220], [0, 0, 1]])
    pixels = np.mgrid[:width, :height].T.reshape(-1, 1, 2).astype(float)
    rays = np.c_[cv2.fisheye.undistortPoints(pixels, k, d)[:, 0], np.ones(len(pixels))].T
    kinds = np.array([CITYSCAPES.names.index(s.kind) for s in street.solids] + [10, 0], np.uint8)
    locator.add(Calibration(np.c_[k, [0, 0, 0]], (width, height), k, tuple(d), "equidistant"))
    locator.add(Transform(Header(0, "eye"), "lidar", rigid(np.eye(3), LIDAR_POSITION), True))
    for second in range(8):
        locator.add(
            Transform(
                Header(second * 10**9, "odom"), "eye", rigid(np.eye(3), (0, 0, 15 * second)), False
            )
        )
    errors = []
    for tenth in range(0, 60, 5):
        origin = np.array([0, 0, 1.5 * tenth])
        solids = street.cast(origin, rays.astype("f4"))[1].reshape(height, width)
        found = regions(kinds[solids], 20)
        points = street.scan(origin + LIDAR_POSITION + (0, 0, 15 * 0.04), 160)
        locator.add(Scan(Header(tenth * 10**8 + 4 * 10**7, "lidar"), points))
        frame = Frame.from_labels(
            Header(tenth * 10**8, "eye"), kinds[solids], CITYSCAPES.names, found
        )
        (located,) = locator.add(frame)
        placed = {placement.detection: placement.position for placement in located.placements}
        for one in found:
            true = street.solids[np.bincount(solids[one.window][one.mask]).argmax()].center - origin
            if np.linalg.norm(true) < 30:
                errors.append(np.linalg.norm(true - placed.get(one, np.nan)))
    share, median = np.isfinite(errors).mean(), np.nanmedian(errors)
    print(f"{share:.0%} of {len(errors)} placed, with a median error of {median:.3f} m")
    assert share >= 0.8 and median < 0.15


def test_tracks_last_on_a_real_clip(data, tmp_path):
    assert pdfnet("segment", data / "kitti_clip", "--out", tmp_path, "--no-bag") == 0
    frames = [[found["id"] for found in record["detections"]] for record in read_records(tmp_path)]
    lengths = Counter(id_ for ids in frames for id_ in ids)
    lasting = sum(n for n in lengths.values() if n >= 10) / lengths.total()
    print(f"{lasting:.1%} of {lengths.total()} detections are in tracks of 10 frames or more")
    assert all(len(ids) == len(set(ids)) for ids in frames)
    assert lengths.total() > 200 and lasting >= 0.7


@pytest.fixture(scope="module")
def raw_results(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("raw")
    assert pdfnet("segment", data / "kitti_raw", "--out", folder, "--no-bag") == 0
    return folder


def positions(folder):
    return [
        {d["id"]: d["position"] for d in r["detections"] if "position" in d}
        for r in read_records(folder)
    ]


def test_a_drive_and_its_bag_give_the_same(raw_results, kitti_bag, tmp_path):
    assert pdfnet("segment", kitti_bag, "--out", tmp_path, "--no-bag") == 0
    assert np.array_equal(read_labels(tmp_path), read_labels(raw_results))
    assert sum(map(len, positions(tmp_path))) >= 10
    for from_bag, from_drive in zip(positions(tmp_path), positions(raw_results), strict=True):
        assert from_bag.keys() == from_drive.keys()
        assert all(np.allclose(from_bag[key], from_drive[key], atol=0.01) for key in from_bag)


def camera_poses(root):
    """Return the camera's pose in each frame, from the GPS and IMU."""
    scene, headers = Scene(), []
    for item in open_input(root, geometry=True).items():
        headers.append(item.header) if hasattr(item, "read") else scene.add(item)
    return [scene.transforms.lookup("odom", frame, stamp_ns) for stamp_ns, frame in headers]


def test_real_landmarks_stand_still_in_the_world(data, raw_results):
    tracks = defaultdict(list)
    for pose, placed in zip(camera_poses(data / "kitti_raw"), positions(raw_results), strict=True):
        for id_, position in placed.items():
            tracks[id_].append((pose @ [*position, 1])[:3])
    offsets = [np.array(t) - np.mean(t, axis=0) for t in tracks.values() if len(t) >= 3]
    wander = [round(float(np.linalg.norm(own, axis=1).max()), 2) for own in offsets]
    print(f"each landmark's furthest from its mean, in metres: {sorted(wander)}")
    assert wander and max(wander) < 0.5
