"""Mistreat the node for a long time, and fail on a stall, growing memory, or work while idle.

Each round restarts the camera with another type, reliability and frame size, changes parameters,
and mixes bad frames in with the good.
"""

import argparse
import itertools
import sys
import time
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image

from pdfnet_core.arrays import Pixels
from pdfnet_core.geometry.header import Header
from pdfnet_ros.messages import build
from tools.harness import Process, executable, keep_ros_private, probe, ros_arguments
from tools.sim.street import Street

_SIZES = [(1242, 375), (320, 240), (1920, 1080), (33, 17), (640, 480), (160, 120)]
_CHANGES: list[dict[str, Any]] = [
    {"min_score": 0.3, "classes": ["car", "pole"]},
    {"threads": 1, "model": "missing"},
    {"max_rate": 3, "min_area": "many"},
    {"threads": 2, "track": False},
    {"max_rate": 0, "min_score": 0.6},
    {"track": True, "engine": "none"},
]
_ROUND_SECONDS, _RATE, _IDLE_SECONDS = 10, 5, 20
_STALL_SECONDS = 5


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


def soak(minutes: float) -> bool:
    scene, answered, memory = Street(0).view(0).rgb, [], []
    with (
        Process([executable("segment_node"), *ros_arguments("/pdfnet", {})]) as node,
        probe() as listener,
    ):
        listener.create_subscription(
            Image, "/pdfnet/overlay", lambda _: answered.append(time.monotonic()), 5
        )
        for number in range(int(minutes * 60 / _ROUND_SECONDS)):
            turn, ends = number % len(_SIZES), time.monotonic() + _ROUND_SECONDS
            changes = [Parameter(k, value=v).to_parameter_msg() for k, v in _CHANGES[turn].items()]
            listener.call(SetParameters, "/pdfnet/segment_node/set_parameters", parameters=changes)
            kind, qos = (
                (CompressedImage if turn % 2 else Image),
                (qos_profile_sensor_data if turn % 3 else 5),
            )
            camera = listener.create_publisher(kind, "/pdfnet/image", qos)
            for message in _frames(cv2.resize(scene, _SIZES[turn]), kind is CompressedImage):
                camera.publish(message)
                time.sleep(1 / _RATE)
                if time.monotonic() > ends:
                    break
            listener.destroy_publisher(camera)
            memory.append(node.memory_mb())
        gap = np.diff([*answered, time.monotonic()]).max()
        time.sleep(2)
        busy = node.cpu_seconds()
        time.sleep(_IDLE_SECONDS)
        idle = (node.cpu_seconds() - busy) / _IDLE_SECONDS
        status = node.stop()
    # The first cycle through the sizes is the warm-up.
    early, late = max(memory[len(_SIZES) :][: len(_SIZES)]), max(memory[-len(_SIZES) :])
    print(f"{len(answered)} results; longest gap {gap:.1f} s; exit status {status}")
    print(f"memory {early:.0f} MB, then {late:.0f} MB; idle CPU {idle:.1%}")
    return bool(gap < _STALL_SECONDS and late < 1.05 * early and idle < 0.02 and status == 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="at least 3")
    keep_ros_private()
    sys.exit(not soak(parser.parse_args().minutes))
