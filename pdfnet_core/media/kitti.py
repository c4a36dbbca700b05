"""KITTI raw drives, as published: the left colour camera, the lidar and their calibration."""

import logging
import math
from collections.abc import Iterator
from datetime import datetime, timezone
from functools import partial
from pathlib import Path

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.errors import PdfnetError
from pdfnet_core.files import read_lines
from pdfnet_core.geometry import Geometry
from pdfnet_core.geometry.camera import Camera
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.geometry.scan import Scan
from pdfnet_core.geometry.transforms import Transform, rigid
from pdfnet_core.media.images import list_images, read_rgb
from pdfnet_core.media.source import Frame, Recording

_log = logging.getLogger(__name__)
_CAMERA_FRAME, _LIDAR_FRAME = "camera_color_left", "velo_link"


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
    stamps = _stamps(drive / "image_02/timestamps.txt", images)
    scans = {path.stem: path for path in drive.glob("velodyne_points/data/[0-9]*.bin") if geometry}
    calibration = _calibration(drive, stamps[images[0].stem]) if scans else []
    if calibration:
        scan_stamps = _stamps(drive / "velodyne_points/timestamps.txt", list(scans.values()))

    def items() -> Iterator[Frame | Geometry]:
        yield from calibration
        for image in images:
            name = image.stem
            if calibration and name in scans:
                yield from _read_scan(scans[name], scan_stamps[name])
            yield Frame(
                name, Header(stamps[name], _CAMERA_FRAME), stamps[name], partial(read_rgb, image)
            )

    return Recording(items, len(images), has_geometry=bool(calibration))


def _read_scan(path: Path, stamp_ns: int) -> Iterator[Scan]:
    if path.stat().st_size % 16:
        _log.warning("%s is cut short, and is left out; unpack the drive again", path)
    else:
        yield Scan(Header(stamp_ns, _LIDAR_FRAME), np.fromfile(path, "<f4").reshape(-1, 4)[:, :3])


def _stamps(path: Path, files: list[Path]) -> dict[str, int]:
    """Return each file's time, by its stem, which is its line's number."""
    if not path.is_file():
        raise PdfnetError(f"{path} not found; unpack the drive again")
    times = [_parse_time(path, line) for line in read_lines(path)]
    # A drive leaves an empty line for a scan that it lost, and has no file of that number.
    if len(times) == len(files):
        return dict(zip(sorted(file.stem for file in files), times, strict=True))
    for file in files:
        if not file.stem.isdecimal() or int(file.stem) >= len(times):
            raise PdfnetError(f"{path} has no line for {file.name}; unpack the drive again")
    return {file.stem: times[int(file.stem)] for file in files}


def _parse_time(path: Path, line: str) -> int:
    whole, _, fraction = line.partition(".")
    try:
        moment = datetime.strptime(whole, "%Y-%m-%d %H:%M:%S").replace(tzinfo=timezone.utc)
        return int(moment.timestamp()) * SECOND + int(fraction.ljust(9, "0")[:9])
    except ValueError as error:
        raise PdfnetError(
            f"{path}: {line[:60]!r} is not a time; write it as 2011-09-26 13:02:44.327963904"
        ) from error


def _calibration(drive: Path, stamp_ns: int) -> list[Geometry]:
    for folder in (drive, drive.resolve().parent):
        cameras, lidar = folder / "calib_cam_to_cam.txt", folder / "calib_velo_to_cam.txt"
        if cameras.is_file() and lidar.is_file():
            break
    else:
        _log.warning("no 3D positions: unpack the day's calibration files beside %s", drive)
        return []
    projection = _numbers(cameras, "P_rect_02", 3, 4)
    if not projection.diagonal().all():
        raise PdfnetError(f"{cameras}: P_rect_02 is no projection; unpack the file again")
    # P's last column is the colour camera's offset from the grey one; it belongs in the transform.
    # Keeping only its sideways part is 3 mm off, but gives exactly what the converters' bags give.
    offset = np.array([projection[0, 3] / projection[0, 0], 0, 0])
    projection[:, 3] = 0
    to_grey_camera = rigid(_numbers(lidar, "R", 3, 3), _numbers(lidar, "T", 3))
    matrix = rigid(_numbers(cameras, "R_rect_00", 3, 3), offset) @ to_grey_camera
    width, height = map(int, _numbers(cameras, "S_rect_02", 2))
    return [
        Camera(projection, (width, height)),
        Transform(
            Header(stamp_ns, _LIDAR_FRAME), _CAMERA_FRAME, np.linalg.inv(matrix), static=True
        ),
    ]


def _numbers(path: Path, key: str, *shape: int) -> Array:
    rows = {
        name.strip(): row for name, _, row in (line.partition(":") for line in read_lines(path))
    }
    try:
        return np.asarray_chkfinite(rows[key].split(), float).reshape(shape)
    except (KeyError, ValueError) as error:
        raise PdfnetError(
            f"{path} has no line '{key}:' with {math.prod(shape)} numbers; unpack the file again"
        ) from error
