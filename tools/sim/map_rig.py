"""A real map_node, and what segment_node and a robot in a yard would send it."""

from typing import Any

from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray, Detection3DArray, LabelInfo

from pdfnet_core.classes import CITYSCAPES
from pdfnet_core.frame import Frame
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.geometry.scan import Scan
from pdfnet_core.geometry.transforms import Transform
from pdfnet_ros import geometry_messages
from pdfnet_ros.messages import LATCHED, build
from tools.harness import Probe, Process, executable, ros_arguments, wait_until
from tools.sim.yard import CAMERA, MOUNTING, View, frame_items

_TOPICS = {
    "tf": TFMessage,
    "tf_static": TFMessage,
    "label_info": LabelInfo,
    "camera_info": CameraInfo,
    "cloud": PointCloud2,
    "labels": Image,
    "detections": Detection2DArray,
}


class MapRig(Process):
    def __init__(
        self, probe: Probe, namespace: str, program: str = "map_node", **parameters: object
    ) -> None:
        remap = {
            f"/{topic}": f"{namespace}/{topic}" for topic in ("tf", "tf_static", "initialpose")
        }
        super().__init__([executable(program), *ros_arguments(namespace, remap, **parameters)])
        self.stamp_ns = SECOND
        self.maps = probe.collect(Detection3DArray, f"{namespace}/landmarks", LATCHED)
        latched = {"tf_static": LATCHED, "label_info": LATCHED}
        self._publishers = {
            topic: probe.create_publisher(kind, f"{namespace}/{topic}", latched.get(topic, 100))
            for topic, kind in _TOPICS.items()
        }
        self.link(MOUNTING)
        self._send("label_info", build.label_info(build.header(Header(0, "")), CITYSCAPES.names))

    def __enter__(self) -> "MapRig":
        return self

    def wait_for_node(self) -> None:
        wait_until(lambda: all(own.get_subscription_count() for own in self._publishers.values()))

    def link(self, transform: Transform) -> None:
        message = TFMessage(transforms=[geometry_messages.transform(transform)])
        self._send("tf_static" if transform.static else "tf", message)

    def show(self, view: View, seconds: float = 0.1) -> None:
        """Send a frame that was taken so long after the last."""
        self.stamp_ns += round(seconds * SECOND)
        header = build.header(Header(self.stamp_ns, MOUNTING.child))
        self._send("camera_info", geometry_messages.camera_info(header, CAMERA))
        for item in frame_items(view, self.stamp_ns):
            if isinstance(item, Transform):
                self.link(item)
            elif isinstance(item, Scan):
                self._send("cloud", build.cloud(header, item.points.T, {}))
            elif isinstance(item, Frame):
                self._send("labels", build.image(header, item.labels))
                self._send("detections", build.detections(header, item.detections))

    def _send(self, topic: str, message: Any) -> None:
        self._publishers[topic].publish(message)
