"""Publish a bag, KITTI raw drive, video or folder of images as a camera."""

import argparse
import logging
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import rclpy
from nav_msgs import msg as nav_msgs
from rclpy.node import Node
from rclpy.utilities import remove_ros_args
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image, NavSatFix, PointCloud2
from tf2_msgs.msg import TFMessage

from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry import Geometry
from pdfnet_core.geometry.calibration import Calibration
from pdfnet_core.geometry.earth import Fix
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.geometry.scan import Scan
from pdfnet_core.geometry.transforms import Odometry
from pdfnet_core.messages.calibration_topics import camera_info_topic
from pdfnet_core.recordings.bag.topics import TopicChoices
from pdfnet_core.recordings.inputs import open_input
from pdfnet_core.recordings.recording import KITTI_TOPIC, RecordedFrame, Recording
from pdfnet_ros import geometry_messages
from pdfnet_ros.messages import LATCHED, RESULTS, build
from pdfnet_ros.rosbag2_reader import read_bag
from pdfnet_ros.runtime import (
    SIGNAL_POLL_SECONDS,
    Stopping,
    Throttle,
    is_remapped,
    log_through,
    ros,
)

_log = logging.getLogger(__name__)
_KITTI_CLOUD = "/kitti/velodyne_points"
# A subscriber may learn of a connection later than its publisher does.
_SETTLING_SECONDS = 0.5
_LONGEST_GAP_SECONDS = 2.0
_POSES_DEPTH = 100


class Player(Node):
    def __init__(self, source: Recording, options: argparse.Namespace, stopping: Stopping) -> None:
        super().__init__("play")
        log_through(self)
        self._source, self._options, self._stopping = source, options, stopping
        self._throttle = Throttle(_log)
        self._awaited: list[Any] = []
        self._images = self._create_awaited(Image, "image")
        has_clock = options.clock or self.get_parameter("use_sim_time").value
        self._ticks = self.create_publisher(Clock, "/clock", RESULTS) if has_clock else None
        self._camera: Calibration | None = None
        self._static: dict[str, object] = {}
        if source.has_geometry:
            beside_image = camera_info_topic(self._images.topic_name)
            info = "camera_info" if is_remapped(self, "camera_info") else beside_image
            self._infos = self.create_publisher(CameraInfo, info, RESULTS)
            self._tf = self.create_publisher(TFMessage, "/tf", _POSES_DEPTH)
            self._tf_static = self.create_publisher(TFMessage, "/tf_static", LATCHED)
            self._odometry = self.create_publisher(nav_msgs.Odometry, "odometry", _POSES_DEPTH)
            self._fixes = self.create_publisher(NavSatFix, "fix", _POSES_DEPTH)
            if source.ranging:
                kind = PointCloud2 if source.ranging == "cloud" else Image
                self._scans = self._create_awaited(kind, source.ranging)

    def _create_awaited(self, kind: type, topic: str) -> Any:
        self._awaited.append(self.create_publisher(kind, topic, RESULTS))
        return self._awaited[-1]

    def wait_for_subscribers(self) -> None:
        for publisher in self._awaited:
            if not publisher.get_subscription_count():
                _log.info("waiting for a subscriber to %s", publisher.topic_name)
            while not (publisher.get_subscription_count() or self._stopping()):
                rclpy.spin_once(self, timeout_sec=SIGNAL_POLL_SECONDS)
        self._sleep_until(time.monotonic() + _SETTLING_SECONDS)

    def play_once(self) -> None:
        due, previous, sent, skipped = time.monotonic(), None, 0, 0
        for item in self._source.items():
            if self._stopping():
                return
            if not isinstance(item, RecordedFrame):
                self._publish_geometry(item)
                continue
            try:
                message = build.image(build.header(item.header), item.read())
            except PdfnetError as error:
                skipped += 1
                self._throttle.warn("bad", f"skipped: {error}")
                continue
            # After a stall, go on at the usual pace rather than in a burst.
            due = max(due + self._gap(previous, item), time.monotonic())
            self._sleep_until(due)
            self._publish_frame(item, message)
            previous, sent = item, sent + 1
        _log.info("played %d frames", sent)
        if not sent or (skipped and not self._options.loop):
            raise PdfnetError(f"{skipped} frames of {self._options.input} could not be read")

    def wait_for_delivery(self) -> None:
        self._sleep_until(time.monotonic() + _SETTLING_SECONDS)

    def _gap(self, previous: RecordedFrame | None, frame: RecordedFrame) -> float:
        recorded = (frame.time_ns - previous.time_ns) / SECOND if previous else 0
        if self._options.rate or recorded <= 0:
            return float(1 / (self._options.rate or self._source.rate))
        return min(recorded, _LONGEST_GAP_SECONDS)

    def _sleep_until(self, due: float) -> None:
        while (left := due - time.monotonic()) > 0 and not self._stopping():
            time.sleep(min(left, SIGNAL_POLL_SECONDS))

    def _publish_frame(self, frame: RecordedFrame, message: Image) -> None:
        if self._ticks:
            self._ticks.publish(Clock(clock=build.header(Header(frame.time_ns, "")).stamp))
        if self._camera:
            self._infos.publish(geometry_messages.camera_info(message.header, self._camera))
        self._images.publish(message)

    def _publish_geometry(self, item: Geometry) -> None:
        if isinstance(item, Scan):
            self._scans.publish(geometry_messages.scan(item))
        elif isinstance(item, Calibration):
            # The recorded topic's name may be all that says that the images are rectified.
            as_heard = replace(item, image_topic=self._images.topic_name)
            needs_telling = item.guess_rectified()[0] and not as_heard.guess_rectified()[0]
            self._camera = item.rectified() if needs_telling else item
        elif isinstance(item, Odometry):
            self._odometry.publish(geometry_messages.odometry(item))
        elif isinstance(item, Fix):
            self._fixes.publish(geometry_messages.fix(item))
        elif item.static:
            self._static[item.child] = geometry_messages.transform(item)
            self._tf_static.publish(TFMessage(transforms=list(self._static.values())))
        else:
            self._tf.publish(TFMessage(transforms=[geometry_messages.transform(item)]))


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("play", description=__doc__)
    add = parser.add_argument
    add("input", type=Path)
    add("--topic", help="the bag's image topic, if it has several")
    add("--rate", type=float, metavar="HZ", help="frames a second (default: as recorded, or 10)")
    add("--loop", action="store_true", help="start again at the end")
    add("--clock", action="store_true", help="publish /clock, for use_sim_time")
    add("--geometry", action="store_true", help="publish camera_info, scans and poses too")
    add("--cloud", "--depth", metavar="TOPIC", help="the bag's cloud or depth image topic")
    add("--camera-info", metavar="TOPIC", help="the bag's CameraInfo topic")
    add("--odometry", metavar="TOPIC", help="the bag's topic of the vehicle's poses")
    add("--pose-frame", metavar="FRAME", help="the frame whose poses that topic holds")
    add("--no-wait", action="store_true", help="start without waiting for a subscriber")
    options = parser.parse_args(remove_ros_args()[1:])
    if options.rate is not None and not options.rate > 0:
        parser.error("--rate must be above 0")
    return options


def main(stopping: Stopping) -> None:
    # The first matching rule wins, so these yield to the user's own remapping.
    with ros(["--ros-args", "-r", f"image:={KITTI_TOPIC}", "-r", f"cloud:={_KITTI_CLOUD}"]):
        options = _parse_options()
        chosen = {key: vars(options)[key] for key in TopicChoices._fields}
        geometry = options.geometry or any(chosen.values())
        path = options.input.expanduser()
        source = open_input(path, options.topic, geometry, reader=read_bag, **chosen)
        if geometry and not source.has_geometry:
            raise PdfnetError(
                f"{options.input} has no calibration with scans or poses; play it without"
            )
        player = Player(source, options, stopping)
        try:
            if not options.no_wait:
                player.wait_for_subscribers()
            player.play_once()
            while options.loop and not stopping():
                player.play_once()
        finally:
            player.wait_for_delivery()
            player.destroy_node()
