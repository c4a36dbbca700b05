"""Drives to localise: odometry that drifts, a rendered loop's sensors, and bags that hold them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pdfnet_core.geometry import Geometry
from pdfnet_core.geometry.calibration import Calibration
from pdfnet_core.geometry.earth import Fix
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.geometry.rigid import inverse, rigid
from pdfnet_core.geometry.scan import Scan
from pdfnet_core.geometry.transforms import Transform
from pdfnet_core.recordings.recording import RecordedFrame
from tools.sim.drift import Drift
from tools.sim.loop import Loop
from tools.sim.render import LIDAR_POSITION, LIDAR_TO_CAMERA
from tools.sim.solid import GROUND
from tools.sim.street import HEIGHT, PROJECTION, WIDTH

Item = Geometry | RecordedFrame
TO_MAP = rigid(LIDAR_TO_CAMERA.T, np.array([0, 0, GROUND]))
"""From a street's axes to the map's, and from the camera's optical frame to `base_link`."""
_SPEED, _RANGE_SIGMA = 10.0, 0.02


def drifting(items: Iterable[Item]) -> Iterator[Item]:
    """Yield a drive with odometry that drifts, and without its satellite fixes."""
    drift = Drift()
    for item in items:
        if isinstance(item, Transform) and not item.static:
            yield replace(item, matrix=drift(item.matrix))
        elif not isinstance(item, Fix):
            yield item


def drive_loop(loop: Loop, stations: Sequence[float], aside: float) -> Iterator[Item]:
    """Yield a drive at 10 m/s with true poses. `stations` are metres along the centre line."""
    yield Calibration(PROJECTION, (WIDTH, HEIGHT))
    yield Transform(Header(0, "base_link"), "eye", TO_MAP, static=True)
    lidar, random = rigid(np.eye(3), LIDAR_POSITION), np.random.default_rng(0)
    yield Transform(Header(0, "eye"), "lidar", lidar, static=True)
    for number, ahead in enumerate(stations):
        stamp, pose = SECOND + round(ahead / _SPEED * SECOND), loop.pose(ahead, aside)
        yield Transform(Header(stamp, "odom"), "base_link", TO_MAP @ pose @ inverse(TO_MAP), False)
        points = loop.sweep(pose @ lidar)
        ranges = np.linalg.norm(points, axis=1, keepdims=True)
        points *= 1 + random.normal(0, _RANGE_SIGMA, ranges.shape) / ranges
        yield Scan(Header(stamp, "lidar"), points)
        yield RecordedFrame(
            f"{number:06}", Header(stamp, "eye"), stamp, partial(loop.picture, pose)
        )


def write_bag(folder: Path, items: Iterable[Item]) -> None:
    """Write a drive as a ROS 2 bag, with its pictures as JPEG."""
    from rclpy.serialization import serialize_message
    from rosbags.rosbag2 import Writer
    from sensor_msgs.msg import CompressedImage
    from tf2_msgs.msg import TFMessage

    from pdfnet_core.recordings.bag.reader import typestore
    from pdfnet_ros import geometry_messages
    from pdfnet_ros.messages import build

    connections: dict[str, Any] = {}
    clock, camera = 0, None

    def write(topic: str, message: Any) -> None:
        if topic not in connections:
            kind = f"{type(message).__module__.split('.')[0]}/msg/{type(message).__name__}"
            connections[topic] = bag.add_connection(topic, kind, typestore=typestore(False))
        bag.write(connections[topic], clock, serialize_message(message))

    with Writer(folder, version=8) as bag:
        for item in items:
            if isinstance(item, Calibration):
                camera = item
                continue
            clock = max(clock + 1, item.header.stamp_ns)
            if isinstance(item, Transform):
                links = TFMessage(transforms=[geometry_messages.transform(item)])
                write("/tf_static" if item.static else "/tf", links)
            elif isinstance(item, Scan):
                write("/cloud", geometry_messages.scan(item))
            elif isinstance(item, Fix):
                write("/fix", geometry_messages.fix(item))
            elif isinstance(item, RecordedFrame) and camera:
                header = build.header(item.header)
                write("/camera/camera_info", geometry_messages.camera_info(header, camera))
                picture = CompressedImage(header=header, format="jpeg")
                picture.data = build.pack(cv2.imencode(".jpg", item.read()[..., ::-1])[1])
                write("/camera/image_rect/compressed", picture)
