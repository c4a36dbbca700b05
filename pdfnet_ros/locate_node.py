"""The node that places detections in 3D, from a lidar cloud or a depth image."""

from sensor_msgs.msg import PointCloud2
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from pdfnet_core.frame import Frame
from pdfnet_core.messages.topics import located_topics
from pdfnet_ros.locating_node import LocatingNode
from pdfnet_ros.messages import build
from pdfnet_ros.publishers import Publishers
from pdfnet_ros.settings import LocateNodeSettings

_TOPICS = {
    "detections_3d": Detection3DArray,
    "labelled_points": PointCloud2,
    "markers": MarkerArray,
}


class LocateNode(LocatingNode[LocateNodeSettings]):
    def __init__(self) -> None:
        super().__init__("locate_node", LocateNodeSettings, "camera_info", ("pose_frame",))
        self._outputs: Publishers | None = None

    def load(self) -> None:
        self._outputs = Publishers(self, _TOPICS, always=("detections_3d",))

    def use(self, frame: Frame) -> str:
        assert self._outputs
        if frame.unlocated:
            return f"no 3D positions: {frame.unlocated}"
        self._outputs.publish(located_topics(build, frame))
        return ""

    def unload(self) -> None:
        if self._outputs:
            self._outputs.close()
        self._outputs = None
