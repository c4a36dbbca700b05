"""The text files of a KITTI raw drive: times, calibration, and the GPS and IMU's records."""

import math
from collections.abc import Sequence
from datetime import datetime, timezone
from pathlib import Path

import numpy as np

from pdfnet_core.arrays import Array
from pdfnet_core.errors import PdfnetError
from pdfnet_core.files import read_lines
from pdfnet_core.geometry.calibration import Calibration
from pdfnet_core.geometry.earth import EQUATOR_RADIUS, Fix
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.geometry.rigid import from_euler, is_rotation, rigid
from pdfnet_core.messages.sensors import is_projection


def read_stamps(path: Path, files: Sequence[Path]) -> dict[str, int]:
    """Return each file's time in nanoseconds, by its stem, which is the number of its line.

    A lost scan has an empty line and no file. Any other empty line is skipped.
    """
    if not path.is_file():
        raise PdfnetError(f"{path} not found; unpack the drive again")
    times = [_parse_time(path, line) for line in read_lines(path)]
    stems = sorted(file.stem for file in files)
    if len(times) == len(stems):
        return dict(zip(stems, times, strict=True))
    numbers = {int(stem) for stem in stems if stem.isdecimal()}
    lines = [line.strip() for line in path.read_text("utf-8-sig").splitlines()]
    blanks = {number for number, line in enumerate(lines) if not line}
    lost = set() if blanks & numbers else blanks
    by_number = dict(zip((n for n in range(len(lines)) if n not in lost), times, strict=False))
    for file in files:
        if not file.stem.isdecimal() or int(file.stem) not in by_number:
            raise PdfnetError(f"{path} has no line for {file.name}; unpack the drive again")
    return {stem: by_number[int(stem)] for stem in stems}


def read_camera(path: Path) -> tuple[Calibration, Array]:
    """Return the left colour camera, and the matrix to its frame from the grey camera's."""
    projection, size = _numbers(path, "P_rect_02", 3, 4), _numbers(path, "S_rect_02", 2)
    if not is_projection(projection) or size.min() < 0:
        raise PdfnetError(f"{path}: P_rect_02 and S_rect_02 are no camera; unpack the file again")
    # P's last column is the colour camera's offset from the grey one; it belongs in the transform.
    # Keeping only its sideways part is 3 mm off, but gives exactly what the converters' bags give.
    offset = np.array([projection[0, 3] / projection[0, 0], 0, 0])
    projection[:, 3] = 0
    camera = Calibration(projection, (int(size[0]), int(size[1])))
    return camera.rectified(), rigid(_rotation(path, "R_rect_00"), offset)


def read_mounting(path: Path) -> Array:
    return rigid(_rotation(path, "R"), _numbers(path, "T", 3))


def read_oxts(path: Path, header: Header) -> tuple[Fix, Array]:
    """Return the IMU's fix, and the 3x3 rotation from its frame to east, north and up."""
    try:
        values = np.asarray_chkfinite(" ".join(read_lines(path)).split()[:6], float).reshape(6)
    except ValueError:
        values = np.full(6, np.inf)
    if not (abs(values) < (89, 180.1, 1e5, 7, 7, 7)).all():
        raise PdfnetError(f"{path} holds no position and attitude; unpack the drive again")
    return Fix(header, *values[:3].tolist()), from_euler(*values[3:])


def mercator_offset(origin: Fix, fix: Fix) -> Array:
    """Return metres east, north and up, in the projection of KITTI's own tools."""
    east = math.radians(fix.longitude - origin.longitude)
    north, south = (math.asinh(math.tan(math.radians(at.latitude))) for at in (fix, origin))
    scale = EQUATOR_RADIUS * math.cos(math.radians(origin.latitude))
    return np.array([scale * east, scale * (north - south), fix.altitude - origin.altitude])


def _parse_time(path: Path, line: str) -> int:
    whole, _, fraction = line.partition(".")
    try:
        moment = datetime.strptime(whole, "%Y-%m-%d %H:%M:%S").replace(tzinfo=timezone.utc)
        return int(moment.timestamp()) * SECOND + int(fraction.ljust(9, "0")[:9])
    except ValueError as error:
        raise PdfnetError(
            f"{path}: {line[:60]!r} is not a time; write it as 2011-09-26 13:02:44.327963904"
        ) from error


def _rotation(path: Path, key: str) -> Array:
    if not is_rotation(matrix := _numbers(path, key, 3, 3)):
        raise PdfnetError(f"{path}: {key} is no rotation; unpack the file again")
    return matrix


def _numbers(path: Path, key: str, *shape: int) -> Array:
    parts = (line.partition(":") for line in read_lines(path))
    rows = {name.strip(): row for name, _, row in parts}
    try:
        values = np.array(rows[key].split(), float).reshape(shape)
        if (abs(values) < 1e7).all():
            return values
    except (KeyError, ValueError):
        pass
    raise PdfnetError(
        f"{path} has no line '{key}:' with {math.prod(shape)} numbers; unpack the file again"
    )
