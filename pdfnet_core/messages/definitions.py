"""The fields of the message types that we use from outside ROS's common interfaces."""

_HEADER = "std_msgs/Header header"

DEFINITIONS = {
    name: "\n".join(fields) + "\n"
    for name, fields in {
        "tf2_msgs/msg/TFMessage": ["geometry_msgs/TransformStamped[] transforms"],
        "vision_msgs/msg/Point2D": ["float64 x", "float64 y"],
        "vision_msgs/msg/Pose2D": ["vision_msgs/Point2D position", "float64 theta"],
        "vision_msgs/msg/BoundingBox2D": ["Pose2D center", "float64 size_x", "float64 size_y"],
        "vision_msgs/msg/BoundingBox3D": [
            "geometry_msgs/Pose center",
            "geometry_msgs/Vector3 size",
        ],
        "vision_msgs/msg/ObjectHypothesis": ["string class_id", "float64 score"],
        "vision_msgs/msg/ObjectHypothesisWithPose": [
            "ObjectHypothesis hypothesis",
            "geometry_msgs/PoseWithCovariance pose",
        ],
        "vision_msgs/msg/Detection2D": [
            _HEADER,
            "ObjectHypothesisWithPose[] results",
            "BoundingBox2D bbox",
            "string id",
        ],
        "vision_msgs/msg/Detection3D": [
            _HEADER,
            "ObjectHypothesisWithPose[] results",
            "BoundingBox3D bbox",
            "string id",
        ],
        "vision_msgs/msg/Detection2DArray": [_HEADER, "Detection2D[] detections"],
        "vision_msgs/msg/Detection3DArray": [_HEADER, "Detection3D[] detections"],
        "vision_msgs/msg/VisionClass": ["uint16 class_id", "string class_name"],
        "vision_msgs/msg/LabelInfo": [_HEADER, "VisionClass[] class_map", "float32 threshold"],
        "livox_ros_driver2/msg/CustomPoint": [
            "uint32 offset_time",
            *(f"float32 {axis}" for axis in "xyz"),
            *(f"uint8 {name}" for name in ("reflectivity", "tag", "line")),
        ],
        "livox_ros_driver2/msg/CustomMsg": [
            _HEADER,
            "uint64 timebase",
            "uint32 point_num",
            "uint8 lidar_id",
            "uint8[3] rsvd",
            "CustomPoint[] points",
        ],
    }.items()
}
