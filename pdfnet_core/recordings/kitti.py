"""KITTI raw drives, as published: the left colour camera, the lidar, the poses and calibration."""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry import Geometry
from pdfnet_core.geometry.header import DEFAULT_RATE, Header
from pdfnet_core.geometry.rigid import inverse, rigid
from pdfnet_core.geometry.scan import Scan
from pdfnet_core.geometry.transforms import Transform
from pdfnet_core.images import list_images, read_rgb
from pdfnet_core.recordings import kitti_text
from pdfnet_core.recordings.recording import RecordedFrame, Recording

_log = logging.getLogger(__name__)
_CAMERA_FRAME, _LIDAR_FRAME = "camera_color_left", "velo_link"
_IMU_FRAME, _WORLD_FRAME = "base_link", "odom"
_LIDAR_HEIGHT_METRES = 1.73


def find_drive(folder: Path) -> Path:
    """Return the drive that `folder` is, or the only one that it holds."""
    if folder.name == "image_02" or (folder / "image_02").is_dir():
        return folder.parent if folder.name == "image_02" else folder
    drives = sorted(path.parent for up in ("*/", "*/*/") for path in folder.glob(f"{up}image_02"))
    if not drives:
        raise PdfnetError(f"{folder} holds no images, bag or KITTI raw drive; give one that does")
    if len(drives) > 1:
        raise PdfnetError(f"{folder} holds several drives; give one: {', '.join(map(str, drives))}")
    return drives[0]


def open_drive(drive: Path, geometry: bool) -> Recording:
    folder = drive / "image_02/data"
    images = list_images(folder) if folder.is_dir() else []
    if not images:
        raise PdfnetError(f"{folder} holds no images; unpack the drive again")
    stamps = kitti_text.read_stamps(drive / "image_02/timestamps.txt", images)
    clouds = _files(drive / "velodyne_points", "bin") if geometry else []
    records = _files(drive / "oxts", "txt") if geometry else []
    start = stamps[images[0].stem]
    calibration = _calibration(drive, start) if clouds or records else []
    scans = _with_stamps(clouds if calibration else [])
    mounting, poses = _poses(drive, records, start) if calibration and records else ([], {})

    def items() -> Iterator[RecordedFrame | Geometry]:
        yield from calibration + mounting
        for image in images:
            name = image.stem
            yield from poses.get(name, ())
            if name in scans:
                yield from _read_scan(*scans[name])
            header = Header(stamps[name], _CAMERA_FRAME)
            yield RecordedFrame(name, header, header.stamp_ns, partial(read_rgb, image))

    has_geometry = bool(scans or poses)
    return Recording(items, len(images), DEFAULT_RATE, has_geometry, "cloud" if scans else None)


def _files(sensor: Path, suffix: str) -> list[Path]:
    return sorted(sensor.glob(f"data/[0-9]*.{suffix}"))


def _with_stamps(files: list[Path]) -> dict[str, tuple[Path, int]]:
    stamps = kitti_text.read_stamps(files[0].parents[1] / "timestamps.txt", files) if files else {}
    return {file.stem: (file, stamps[file.stem]) for file in files}


def _read_scan(path: Path, stamp_ns: int) -> Iterator[Scan]:
    if path.stat().st_size % 16:
        _log.warning("%s is cut short, and is left out; unpack the drive again", path)
    else:
        points = np.fromfile(path, "<f4").reshape(-1, 4)[:, :3]
        yield Scan(Header(stamp_ns, _LIDAR_FRAME), np.asfortranarray(points))


def _calibration_file(drive: Path, name: str) -> Path | None:
    paths = (folder / f"calib_{name}.txt" for folder in (drive, drive.resolve().parent))
    return next((path for path in paths if path.is_file()), None)


def _calibration(drive: Path, stamp_ns: int) -> list[Geometry]:
    cameras, lidar = _calibration_file(drive, "cam_to_cam"), _calibration_file(drive, "velo_to_cam")
    if not (cameras and lidar):
        _log.warning("no 3D positions: unpack the day's calibration files beside %s", drive)
        return []
    camera, from_grey_camera = kitti_text.read_camera(cameras)
    mounting = inverse(from_grey_camera @ kitti_text.read_mounting(lidar))
    on_lidar = partial(Transform, Header(stamp_ns, _LIDAR_FRAME), static=True)
    ground = rigid(np.eye(3), np.array([0, 0, -_LIDAR_HEIGHT_METRES]))
    return [camera, on_lidar(_CAMERA_FRAME, mounting), on_lidar("base_footprint", ground)]


def _poses(
    drive: Path, files: list[Path], start_ns: int
) -> tuple[list[Geometry], dict[str, list[Geometry]]]:
    """Return the IMU's mounting, and each frame's pose and fix, but for those that are damaged."""
    poses: dict[str, list[Geometry]] = {}
    try:
        if not (calibration := _calibration_file(drive, "imu_to_velo")):
            raise PdfnetError(f"unpack the day's calib_imu_to_velo.txt beside {drive}")
        mounting, origin = inverse(kitti_text.read_mounting(calibration)), None
        for name, (path, stamp_ns) in _with_stamps(files).items():
            try:
                fix, attitude = kitti_text.read_oxts(path, Header(stamp_ns, _IMU_FRAME))
            except PdfnetError as error:
                _log.warning("a pose is left out: %s", error)
                continue
            origin = origin or fix
            pose = rigid(attitude, kitti_text.mercator_offset(origin, fix))
            poses[name] = [Transform(Header(stamp_ns, _WORLD_FRAME), _IMU_FRAME, pose, False), fix]
    except PdfnetError as error:
        _log.warning("no poses from oxts: %s", error)
        return [], {}
    return [Transform(Header(start_ns, _IMU_FRAME), _LIDAR_FRAME, mounting, static=True)], poses
