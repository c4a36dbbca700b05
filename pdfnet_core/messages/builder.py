"""Building the results' messages, in the same way for a live topic and for a bag."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from pdfnet_core.arrays import Array, Pixels
from pdfnet_core.classes import color_for
from pdfnet_core.detection.detection import Detection
from pdfnet_core.errors import PdfnetError
from pdfnet_core.frame import Placement
from pdfnet_core.geometry.header import SECOND, Header
from pdfnet_core.geometry.rigid import to_quaternion
from pdfnet_core.mapping.grid import Raster

_ENCODINGS = {"uint8": "mono8", "uint16": "mono16", "float32": "32FC1"}
_POINT_TYPES = {"uint32": 6, "float32": 7}
_MARKER = "visualization_msgs/msg/Marker"
_CUBE, _TEXT, _DELETE_ALL = 1, 9, 3
_CAPTION_METRES = 0.6
# RViz takes a caption's scale.x for the width of a space, and makes it huge if that is 0.
_SPACE_METRES = 0.2
_SAME_FRAME = np.eye(4)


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
            encoding="rgb8" if pixels.ndim == 3 else _ENCODINGS[pixels.dtype.name],
            is_bigendian=0,
            step=pixels[0].nbytes,
            data=self.pack(np.ascontiguousarray(pixels).view(np.uint8)),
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
        unknown = self._with_covariance(self.pose((0, 0, 0)), np.zeros((3, 3)))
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

    def landmarks(
        self, header: Any, landmarks: Sequence[Placement], to_target: Array = _SAME_FRAME
    ) -> Any:
        """Build a Detection3DArray. `to_target` (4x4) takes placements to the header's frame."""
        rotation, translation = to_target[:3, :3], to_target[:3, 3]
        orientation, entries = self.quaternion(rotation), []
        for placement in landmarks:
            pose = self.pose(rotation @ placement.position + translation, orientation)
            size = self.xyz("Vector3", placement.size)
            box = self.make("vision_msgs/msg/BoundingBox3D", center=pose, size=size)
            covariance = rotation @ np.reshape(placement.covariance, (3, 3)) @ rotation.T
            placed = self._with_covariance(pose, covariance)
            entries.append(self._entry("3D", header, placement.detection, placed, box))
        return self.make("vision_msgs/msg/Detection3DArray", header=header, detections=entries)

    def markers(
        self,
        header: Any,
        landmarks: Sequence[Placement],
        to_target: Array = _SAME_FRAME,
        up: tuple[int, int, int] = (0, -1, 0),
    ) -> Any:
        """Build a MarkerArray that replaces the last one, with a box and a caption for each."""
        rotation, translation = to_target[:3, :3], to_target[:3, 3]
        orientation = self.quaternion(rotation)
        marker = partial(self.make, _MARKER, header=header, frame_locked=True)
        shown = [marker(action=_DELETE_ALL)]
        for index, placement in enumerate(landmarks):
            found, middle = placement.detection, rotation @ placement.position + translation
            above = rotation @ up * (np.abs(up) @ placement.size / 2 + _CAPTION_METRES)
            box = marker(
                id=index,
                ns="boxes",
                type=_CUBE,
                pose=self.pose(middle, orientation),
                scale=self.xyz("Vector3", placement.size),
                color=self._color(color_for(found.name), 0.8),
            )
            caption = marker(
                id=index,
                ns="captions",
                type=_TEXT,
                text=f"{found.title} {found.id}",
                pose=self.pose(middle + above),
                scale=self.xyz("Vector3", (_SPACE_METRES, 0, _CAPTION_METRES)),
                color=self._color((255, 255, 255), 1.0),
            )
            shown += [box, caption]
        return self.make("visualization_msgs/msg/MarkerArray", markers=shown)

    def cloud(
        self, header: Any, points: Array, more: Mapping[str, Array], is_dense: bool = False
    ) -> Any:
        """Build a PointCloud2 of points (3, N) in metres, with `more` float32 or uint32 fields."""
        columns = {**dict(zip("xyz", points.astype("<f4", copy=False), strict=True)), **more}
        table = np.stack([column.view("<u4") for column in columns.values()], axis=1)
        field = partial(self.make, "sensor_msgs/msg/PointField", count=1)
        return self.make(
            "sensor_msgs/msg/PointCloud2",
            header=header,
            height=1,
            width=len(table),
            fields=[
                field(name=name, offset=4 * index, datatype=_POINT_TYPES[column.dtype.name])
                for index, (name, column) in enumerate(columns.items())
            ],
            is_bigendian=False,
            point_step=4 * len(columns),
            row_step=table.nbytes,
            data=self.pack(np.ascontiguousarray(table).view(np.uint8)),
            is_dense=is_dense,
        )

    def occupancy(self, header: Any, raster: Raster, to_target: Array = _SAME_FRAME) -> Any:
        """Build an OccupancyGrid. `to_target` rotates the raster's axes to the header's frame."""
        (height, width), rotation = raster.cells.shape, to_target[:3, :3]
        about = self.make(
            "nav_msgs/msg/MapMetaData",
            map_load_time=header.stamp,
            resolution=raster.resolution,
            width=width,
            height=height,
            origin=self.pose(rotation @ (*raster.origin, raster.height), self.quaternion(rotation)),
        )
        data = self.pack(raster.cells)
        return self.make("nav_msgs/msg/OccupancyGrid", header=header, info=about, data=data)

    def pose_with_covariance(self, header: Any, pose: Array, covariance: Array) -> Any:
        """Build a PoseWithCovarianceStamped from a 4x4 pose and its 6x6 covariance."""
        stated = self.make(
            "geometry_msgs/msg/PoseWithCovariance",
            pose=self.pose(pose[:3, 3], self.quaternion(pose[:3, :3])),
            covariance=covariance.ravel(),
        )
        return self.make("geometry_msgs/msg/PoseWithCovarianceStamped", header=header, pose=stated)

    def xyz(self, kind: str, values: Iterable[float]) -> Any:
        x, y, z = map(float, values)
        return self.make(f"geometry_msgs/msg/{kind}", x=x, y=y, z=z)

    def quaternion(self, rotation: Array | None = None) -> Any:
        values = (0, 0, 0, 1) if rotation is None else to_quaternion(rotation)
        x, y, z, w = map(float, values)
        return self.make("geometry_msgs/msg/Quaternion", x=x, y=y, z=z, w=w)

    def pose(self, position: Iterable[float], orientation: Any = None) -> Any:
        point, orientation = self.xyz("Point", position), orientation or self.quaternion()
        return self.make("geometry_msgs/msg/Pose", position=point, orientation=orientation)

    def _color(self, color: tuple[int, int, int], alpha: float) -> Any:
        red, green, blue = (channel / 255 for channel in color)
        return self.make("std_msgs/msg/ColorRGBA", r=red, g=green, b=blue, a=alpha)

    def _with_covariance(self, pose: Any, of_position: Array) -> Any:
        covariance = np.zeros((6, 6))
        covariance[:3, :3] = of_position
        kind = "geometry_msgs/msg/PoseWithCovariance"
        return self.make(kind, pose=pose, covariance=covariance.ravel())

    def _entry(self, kind: str, header: Any, detection: Detection, pose: Any, box: Any) -> Any:
        """Build a Detection2D or Detection3D. A kind or a state is its second hypothesis."""
        answers = (
            (detection.name, detection.score),
            (detection.kind, detection.kind_score),
            (detection.state, detection.state_score),
        )
        hypothesis = partial(self.make, "vision_msgs/msg/ObjectHypothesis")
        # A kind that a person has stated has no score.
        hypotheses = [
            hypothesis(class_id=name, score=1.0 if score is None else score)
            for name, score in answers
            if name is not None
        ]
        results = [
            self.make("vision_msgs/msg/ObjectHypothesisWithPose", hypothesis=own, pose=pose)
            for own in hypotheses
        ]
        name = f"vision_msgs/msg/Detection{kind}"
        return self.make(name, header=header, results=results, bbox=box, id=detection.id)
