"""The messages that results become, built alike for a live topic and for a bag."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.errors import PdfnetError
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.perception.detect import Detection
from pdfnet_core.perception.locate import Placement


class Messages:
    """`make("std_msgs/msg/Header", **fields)` builds a message; `pack` gives a byte field."""

    def __init__(self, make: Callable[..., Any], pack: Callable[[Array], Any]) -> None:
        self.make, self.pack = make, pack

    def header(self, header: Header) -> Any:
        sec, nanosec = divmod(header.stamp_ns, SECOND)
        if not -(2**31) <= sec < 2**31:
            raise PdfnetError(
                f"the stamp {sec} s is outside ROS's range, which ends in 2038; "
                "correct the recording's times"
            )
        stamp = self.make("builtin_interfaces/msg/Time", sec=sec, nanosec=nanosec)
        return self.make("std_msgs/msg/Header", stamp=stamp, frame_id=header.frame_id)

    def image(self, header: Any, pixels: Pixels) -> Any:
        return self.make(
            "sensor_msgs/msg/Image",
            header=header,
            height=pixels.shape[0],
            width=pixels.shape[1],
            encoding="rgb8" if pixels.ndim == 3 else "mono8",
            is_bigendian=0,
            step=pixels[0].size,
            data=self.pack(pixels),
        )

    def label_info(self, header: Any, names: Sequence[str]) -> Any:
        classes = [
            self.make("vision_msgs/msg/VisionClass", class_id=label, class_name=name)
            for label, name in enumerate(names)
        ]
        return self.make(
            "vision_msgs/msg/LabelInfo", header=header, class_map=classes, threshold=0.0
        )

    def detections(self, header: Any, detections: Sequence[Detection]) -> Any:
        unknown = self._with_covariance(self.pose((0, 0, 0)))
        entries = []
        for detection in detections:
            (x, y), (*_, width, height) = detection.center, detection.box
            position = self.make("vision_msgs/msg/Point2D", x=x, y=y)
            box = self.make(
                "vision_msgs/msg/BoundingBox2D",
                center=self.make("vision_msgs/msg/Pose2D", position=position, theta=0.0),
                size_x=float(width),
                size_y=float(height),
            )
            entries.append(self._entry("2D", header, detection, unknown, box))
        return self.make("vision_msgs/msg/Detection2DArray", header=header, detections=entries)

    def landmarks(self, header: Any, landmarks: Sequence[Placement]) -> Any:
        entries = []
        for landmark in landmarks:
            pose, size = self.pose(landmark.position), self.xyz("Vector3", landmark.size)
            box = self.make("vision_msgs/msg/BoundingBox3D", center=pose, size=size)
            placed = self._with_covariance(pose)
            entries.append(self._entry("3D", header, landmark.detection, placed, box))
        return self.make("vision_msgs/msg/Detection3DArray", header=header, detections=entries)

    def xyz(self, kind: str, values: Sequence[float]) -> Any:
        x, y, z = map(float, values)
        return self.make(f"geometry_msgs/msg/{kind}", x=x, y=y, z=z)

    def pose(self, position: Sequence[float]) -> Any:
        upright = self.make("geometry_msgs/msg/Quaternion", x=0.0, y=0.0, z=0.0, w=1.0)
        point = self.xyz("Point", position)
        return self.make("geometry_msgs/msg/Pose", position=point, orientation=upright)

    def _with_covariance(self, pose: Any) -> Any:
        return self.make("geometry_msgs/msg/PoseWithCovariance", pose=pose, covariance=np.zeros(36))

    def _entry(self, kind: str, header: Any, detection: Detection, pose: Any, box: Any) -> Any:
        guess = self.make(
            "vision_msgs/msg/ObjectHypothesis", class_id=detection.name, score=detection.score
        )
        result = self.make("vision_msgs/msg/ObjectHypothesisWithPose", hypothesis=guess, pose=pose)
        return self.make(
            f"vision_msgs/msg/Detection{kind}",
            header=header,
            results=[result],
            bbox=box,
            id=detection.id,
        )
