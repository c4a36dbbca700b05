"""The camera's poses in a map, in the TUM format that evo and most SLAM tools read."""

import re
from collections.abc import Mapping
from pathlib import Path

from pdfnet_core.arrays import Array
from pdfnet_core.geometry.header import SECOND
from pdfnet_core.geometry.rigid import to_quaternion

TRAJECTORY = "trajectory.tum"
_LINE = re.compile(rb"-?\d+\.\d{9}( -?\d+\.\d{4}){3}( -?\d\.\d{7}){4}\n")


def encode_trajectory(poses: Mapping[int, Array]) -> bytes:
    """Return a line `seconds x y z qx qy qz qw` for each 4x4 pose, by its stamp in nanoseconds."""
    lines = []
    for stamp_ns, pose in sorted(poses.items()):
        seconds, nanoseconds = divmod(abs(stamp_ns), SECOND)
        stamp = f"{'-' * (stamp_ns < 0)}{seconds}.{nanoseconds:09}"
        position = " ".join(f"{metres:.4f}" for metres in pose[:3, 3])
        rotation = " ".join(f"{part:.7f}" for part in to_quaternion(pose[:3, :3]))
        lines.append(f"{stamp} {position} {rotation}\n")
    return "".join(lines).encode()


def is_our_trajectory(path: Path) -> bool:
    """Say whether every line of a file has just the digits that `encode_trajectory` gives."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return all(map(_LINE.fullmatch, file))
