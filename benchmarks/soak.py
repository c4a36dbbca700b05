"""Mistreat the three nodes for a long time, and fail on a stall, growing memory, or idle work.

Each cycle plays a drive with its lidar and poses. Rounds of bad input follow. Each of them restarts
the camera with another type, reliability and frame size, changes parameters, and mixes bad frames,
scans, calibrations and poses in with good frames.
"""

import argparse
import itertools
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from nav_msgs.msg import OccupancyGrid, Odometry
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from vision_msgs.msg import Detection3DArray

from pdfnet_core.arrays import Pixels
from pdfnet_core.detection.detection import DEFAULT_CLASSES
from pdfnet_core.geometry.header import Header
from pdfnet_ros.messages import build
from tools.harness import Probe, Process, executable, keep_ros_private, probe, ros_arguments
from tools.sim.street import Street

_SIZES = [(1242, 375), (320, 240), (1920, 1080), (33, 17), (640, 480), (160, 120)]
_CHANGES: list[dict[str, Any]] = [
    {"min_score": 0.3, "classes": ["car", "pole"]},
    {"threads": 1, "model": "missing"},
    {"max_rate": 3, "min_area": "many"},
    {"threads": 2, "track": False},
    {"max_rate": 0, "min_score": 0.6, "classes": list(DEFAULT_CLASSES)},
    {"track": True, "engine": "none"},
]
_ROUND_SECONDS, _RATE, _IDLE_SECONDS = 10, 5, 20
_STALL_SECONDS, _MOST_GROWTH, _IDLE = 5, 1.05, 0.02


def _frames(rgb: Pixels, compressed: bool) -> Iterator[Any]:
    jpeg = cv2.imencode(".jpg", rgb[..., ::-1])[1]
    for index in itertools.count():
        header = build.header(Header(time.time_ns(), "camera"))
        if compressed:
            message = CompressedImage(header=header, format="jpeg", data=build.pack(jpeg))
        else:
            message = build.image(header, rgb)
        if index % 7 == 6:
            message.data = message.data[:100]
        yield message


def _bad_geometry(header: Any, random: np.random.Generator) -> dict[str, Any]:
    cloud = build.cloud(header, random.choice([np.nan, np.inf, 0, 5, 1e30], (3, 1000)), {})
    cloud.data = cloud.data[: random.choice([7, len(cloud.data)])]
    odometry = Odometry(header=header, child_frame_id="base_link")
    odometry.pose.pose.position.x = float(random.choice([np.nan, np.inf]))
    return {"cloud": cloud, "camera_info": CameraInfo(header=header), "odometry": odometry}


def _mistreat(listener: Probe, scene: Pixels, turn: int) -> None:
    changes = [Parameter(k, value=v).to_parameter_msg() for k, v in _CHANGES[turn].items()]
    listener.call(SetParameters, "/pdfnet/segment_node/set_parameters", parameters=changes)
    kind = CompressedImage if turn % 2 else Image
    kinds = {"image": kind, "cloud": PointCloud2, "camera_info": CameraInfo, "odometry": Odometry}
    qos, random = qos_profile_sensor_data if turn % 3 else 5, np.random.default_rng(turn)
    senders = {own: listener.create_publisher(kinds[own], f"/pdfnet/{own}", qos) for own in kinds}
    frames = _frames(cv2.resize(scene, _SIZES[turn]), kind is CompressedImage)
    for image in itertools.islice(frames, _ROUND_SECONDS * _RATE):
        for topic, message in ({"image": image} | _bad_geometry(image.header, random)).items():
            senders[topic].publish(message)
        time.sleep(1 / _RATE)
    for sender in senders.values():
        listener.withdraw(sender)


def _start(program: str, *arguments: object) -> Process:
    topics = {own: f"/pdfnet/{own}" for own in ("image", "cloud", "camera_info")}
    return Process([executable(program), *arguments, *ros_arguments("/pdfnet", topics)])


def _arrivals(listener: Probe, kind: type, topic: str) -> list[float]:
    times: list[float] = []
    listener.create_subscription(kind, topic, lambda _: times.append(time.monotonic()), 5)
    return times


def soak(drive: Path, minutes: float) -> bool:
    scene, ends = Street(0).view(0).rgb, time.monotonic() + 60 * minutes
    with _start("segment_node") as first, _start("locate_and_map") as second, probe() as listener:
        nodes, memory, drives = (first, second), [], []
        answered = _arrivals(listener, Image, "/pdfnet/overlay")
        placed = _arrivals(listener, Detection3DArray, "/pdfnet/detections_3d")
        mapped = _arrivals(listener, OccupancyGrid, "/pdfnet/drivable")
        while time.monotonic() < ends:
            del placed[:], mapped[:]
            with _start("play", drive, "--geometry", "--rate", _RATE) as player:
                player.child.wait()
            drives.append((len(placed), len(mapped)))
            for turn in range(len(_SIZES)):
                _mistreat(listener, scene, turn)
            memory.append([node.memory_mb() for node in nodes])
            print(f"placed and mapped {drives[-1]}, MB {np.round(memory[-1])}", flush=True)
        gap = np.diff([*answered, time.monotonic()]).max()
        time.sleep(_IDLE_SECONDS)
        busy = [node.cpu_seconds() for node in nodes]
        time.sleep(_IDLE_SECONDS)
        idle = np.subtract([node.cpu_seconds() for node in nodes], busy).max() / _IDLE_SECONDS
        statuses = [node.stop() for node in nodes]
    # The first quarter is the warm-up.
    _, early, _, late = (own.max(0) for own in np.array_split(np.array(memory), 4))
    is_steady = (np.min(drives, 0) > np.median(drives, 0) / 2).all()
    print(f"{len(answered)} results; longest gap {gap:.1f} s; exit statuses {statuses}")
    print(f"{len(drives)} drives, each with at least {np.min(drives, 0)} frames placed and grids")
    print(f"memory {early.round()} MB, then {late.round()} MB; idle CPU up to {idle:.1%}")
    is_flat = (late < _MOST_GROWTH * early).all()
    return bool(
        gap < _STALL_SECONDS and is_steady and is_flat and idle < _IDLE and not any(statuses)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drive", type=Path, help="a recording with a lidar and poses")
    parser.add_argument("--minutes", type=float, default=120, help="enough for four cycles")
    options = parser.parse_args()
    keep_ros_private()
    sys.exit(not soak(options.drive.resolve(), options.minutes))
