"""The message types that hold geometry: those that are read, and why others are not."""

import re

IMAGE, COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
CAMERA_INFO, FIX = "sensor_msgs/msg/CameraInfo", "sensor_msgs/msg/NavSatFix"
CLOUD, OLD_CLOUD = "sensor_msgs/msg/PointCloud2", "sensor_msgs/msg/PointCloud"
LIVOX = tuple(
    f"{package}/msg/CustomMsg"
    for package in ("livox_ros_driver2", "livox_interfaces", "livox_ros_driver")
)
ODOMETRY = "nav_msgs/msg/Odometry"
POSES = (
    ODOMETRY,
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
    "geometry_msgs/msg/TransformStamped",
)
TF = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")

_LIDAR_MAKERS = "velodyne|ouster|hesai|pandar|robosense|rslidar|lslidar|livox|nebula|innov|vanjee"
# What a type holds, a pattern for its name, and why it is not read.
_UNREAD = (
    (
        "ranges",
        rf"({_LIDAR_MAKERS})\w*/msg/\w*(Packet|Scan|UdpFrame)",
        "it holds a lidar's raw packets; decode them to a PointCloud2 with the lidar's driver",
    ),
    (
        "ranges",
        r"/CompressedPointCloud2$",
        "its clouds are compressed; republish them as PointCloud2 with point_cloud_transport",
    ),
    (
        "ranges",
        r"/(MultiEcho)?LaserScan$",
        "its points lie in one plane; give a 3D lidar's cloud or a depth image",
    ),
    (
        "ranges",
        r"/DisparityImage$",
        "it holds disparities; make a PointCloud2 of them with stereo_image_proc",
    ),
    (
        "poses",
        r"^geometry_msgs/msg/(Pose|Pose2D|PoseWithCovariance|Transform)$",
        "its poses have no time or frame; republish them as Odometry",
    ),
    (
        "poses",
        r"^nav_msgs/msg/Path$",
        "a path may be a plan; publish the vehicle's poses as Odometry",
    ),
    (
        "poses",
        r"/\w*(Odometry|Odom|PoseStamped|LocalPosition|Pose)$",
        "its type is not read; republish the vehicle's poses as Odometry",
    ),
    (
        "fixes",
        r"(?i)/(GPSFix|NavPVT|SensorGps|SbgGpsPos|BESTPOS|INSPVAX?|GeoPointStamped)$",
        "its type is not read; republish it as NavSatFix",
    ),
)
_OTHER_POSES = re.compile(
    r"(?<![a-z])(goal|initial|setpoint|target|waypoint|cmd|command|desired|clicked|dock"
    r"|marker|aruco|apriltag|tag(?![a-z])|object|detect)"
)


def full_type(name: str) -> str:
    """Return `package/msg/Type`, which some writers give as `package/Type` or with `::`."""
    package, *rest = name.replace("::", "/").split("/")
    return f"{package}/msg/{rest[-1]}" if rest and rest[:-1] in ([], ["msg"]) else name


def is_livox(kind: str) -> bool:
    """Say whether this is Livox's CustomMsg, under any name that a fork gives its package."""
    return "livox" in kind.lower() and kind.endswith("/msg/CustomMsg")


def is_cloud(kind: str) -> bool:
    return kind in (CLOUD, OLD_CLOUD) or is_livox(kind)


def is_depth(topic: str, kind: str) -> bool:
    return kind in (IMAGE, COMPRESSED) and "depth" in topic.lower()


def is_vehicle_pose(topic: str, kind: str) -> bool:
    """Say whether a topic is likely the vehicle's pose, and not a goal's or a detected thing's."""
    return kind == ODOMETRY or (kind in POSES and not _OTHER_POSES.search(topic.lower()))


def content(topic: str, kind: str) -> str | None:
    """Say whether a topic is likely to hold `ranges`, `poses` or `fixes`, readable or not."""
    if is_cloud(kind) or is_depth(topic, kind):
        return "ranges"
    if kind in (*POSES, FIX):
        return "fixes" if kind == FIX else "poses"
    return next((held for held, pattern, _ in _UNREAD if re.search(pattern, kind)), None)


def why_unreadable(kind: str) -> str | None:
    """Return the cause and the fix, for a type that holds geometry and is not read."""
    reasons = (reason for _, pattern, reason in _UNREAD if re.search(pattern, kind))
    return None if kind in POSES else next(reasons, None)
