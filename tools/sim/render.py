"""Write rendered streets: a `drive` to replay, or labelled `scenes` to train on."""

import argparse
import math
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.classes import CITYSCAPES
from pdfnet_core.data_folder import write_classes, write_frame
from pdfnet_core.geometry.earth import EQUATOR_RADIUS
from pdfnet_core.geometry.rigid import rigid
from pdfnet_core.images import write_image
from tools.sim.drift import Drift
from tools.sim.street import HEIGHT, PROJECTION, WIDTH, Street

DRIVE_SEED = 0
METRES_A_FRAME = 1.0
OTHER_LANE = -2.5
LIDAR_POSITION = np.array([0.06, -0.08, -0.27])
LIDAR_TO_CAMERA = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])
_LATITUDE, _LONGITUDE = 49.0, 8.4


def write_drive(
    folder: Path, frames: int, street: Street | None = None, is_second: bool = False
) -> None:
    """Write 10 Hz at 10 m/s in KITTI's raw layout, with poses, true labels and landmarks.

    A second drive is a day later, in the other lane, and its poses drift.
    """
    street, aside, drift = street or Street(DRIVE_SEED), OTHER_LANE * is_second, Drift()
    camera, lidar, imu = folder / "image_02", folder / "velodyne_points", folder / "oxts"
    for part in (camera / "data", lidar / "data", imu / "data", folder / "labels"):
        part.mkdir(parents=True, exist_ok=True)
    for frame in range(frames):
        ahead = frame * METRES_A_FRAME
        view = street.view(ahead, aside)
        write_image(camera / f"data/{frame:010}.png", view.rgb)
        write_image(folder / f"labels/{frame:010}.png", view.labels)
        points = street.scan(LIDAR_POSITION + np.array([aside, 0, ahead])) @ LIDAR_TO_CAMERA
        np.pad(points, ((0, 0), (0, 1))).astype("<f4").tofile(lidar / f"data/{frame:010}.bin")
        pose = rigid(np.eye(3), np.array([ahead, -aside, 0]))
        (imu / f"data/{frame:010}.txt").write_text(_oxts(drift(pose) if is_second else pose))
    day = datetime(2020, 1, 1 + is_second)
    times = (day + timedelta(seconds=frame / 10) for frame in range(frames))
    stamps = "".join(f"{time:%Y-%m-%d %H:%M:%S.%f}000\n" for time in times)
    for sensor in (camera, lidar, imu):
        (sensor / "timestamps.txt").write_text(stamps)
    size = np.array([WIDTH, HEIGHT])
    _write_rows(
        folder / "calib_cam_to_cam.txt", R_rect_00=np.eye(3), P_rect_02=PROJECTION, S_rect_02=size
    )
    _write_rows(folder / "calib_velo_to_cam.txt", R=LIDAR_TO_CAMERA, T=LIDAR_POSITION)
    _write_rows(folder / "calib_imu_to_velo.txt", R=np.eye(3), T=np.zeros(3))
    landmarks = [s for s in street.solids if s.kind in ("pole", "traffic sign", "traffic light")]
    rows = [f"{s.kind},{s.center[0]:.3f},{s.center[1]:.3f},{s.center[2]:.3f}\n" for s in landmarks]
    (folder / "landmarks.csv").write_text("class,x,y,z\n" + "".join(rows))


def write_scenes(folder: Path, count: int) -> None:
    """Write one frame of each of `count` streets, none the drive's, in the trainer's layout."""
    for seed in range(DRIVE_SEED + 1, DRIVE_SEED + 1 + count):
        view = Street(seed).view(seed * 7 % 60)
        write_frame(folder, f"{seed:04}", view.rgb, view.labels, CITYSCAPES)
    write_classes(folder, CITYSCAPES)


def _oxts(pose: Array) -> str:
    """The IMU is at the lidar. The pose's x is east, and its y north."""
    (east, north), yaw = pose[:2, 3].tolist(), math.atan2(pose[1, 0], pose[0, 0])
    latitude = _LATITUDE + math.degrees(north / EQUATOR_RADIUS)
    longitude = _LONGITUDE + math.degrees(east / EQUATOR_RADIUS / math.cos(math.radians(_LATITUDE)))
    return " ".join(map(str, [latitude, longitude, 100, 0, 0, yaw, *[0] * 24])) + "\n"


def _write_rows(path: Path, **rows: Array) -> None:
    lines = (f"{key}: {' '.join(map(str, row.ravel().tolist()))}\n" for key, row in rows.items())
    path.write_text("".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["drive", "scenes"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--frames", type=int, default=50)
    arguments = parser.parse_args()
    write = write_drive if arguments.kind == "drive" else write_scenes
    write(arguments.folder, arguments.frames)


if __name__ == "__main__":
    main()
