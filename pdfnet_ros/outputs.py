"""The segmentation node's publishers."""

from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection2DArray, LabelInfo

from pdfnet_core.geometry.header import Header
from pdfnet_core.pipeline import Result
from pdfnet_ros.messages import LATCHED, RESULTS, build


class Outputs:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._images = {
            topic: node.create_publisher(Image, topic, RESULTS)
            for topic in ("labels", "confidence", "overlay", "color")
        }
        self._detections = node.create_publisher(Detection2DArray, "detections", RESULTS)
        self._label_info = node.create_publisher(LabelInfo, "label_info", LATCHED)
        self._announced: tuple[tuple[str, ...], str] | None = None

    def announce(self, names: tuple[str, ...], header: Any = None) -> None:
        """Publish label_info if the classes, or the camera's frame, are new."""
        header = header or build.header(Header(0, ""))
        if self._announced != (names, header.frame_id):
            self._announced = names, header.frame_id
            self._label_info.publish(build.label_info(header, names))

    def publish(self, header: Any, result: Result) -> None:
        self.announce(result.classes.names, header)
        self._images["labels"].publish(build.image(header, result.labels))
        self._detections.publish(build.detections(header, result.detections))
        optional = {
            "confidence": lambda: result.confidence,
            "overlay": result.overlay,
            "color": result.color,
        }
        for topic, pixels in optional.items():
            if self._images[topic].get_subscription_count():
                self._images[topic].publish(build.image(header, pixels()))

    def close(self) -> None:
        for publisher in (*self._images.values(), self._detections, self._label_info):
            self._node.destroy_publisher(publisher)
