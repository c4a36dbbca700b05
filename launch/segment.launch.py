"""Segment one camera; optionally place and map its detections, play a recording, and show RViz."""

import json
from pathlib import Path
from tempfile import NamedTemporaryFile

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.events.process import ProcessExited
from launch_ros.actions import Node

Values = dict[str, object]
CONFIG = Path(__file__).parent.parent / "config"
ARGUMENTS = {
    "image": ("/kitti/camera_color_left/image_raw", "The camera's topic, raw or compressed."),
    "model": ("", "A shipped model's name or a file's path; overrides params."),
    "engine": ("", "auto, cpu, cuda or torch; overrides params."),
    "namespace": ("pdfnet", "The namespace of the nodes and their topics."),
    "params": (str(CONFIG / "segment.yaml"), "The nodes' parameter file."),
    "use_sim_time": ("", "Follow /clock; overrides params."),
    "bag": ("", "A bag, KITTI raw drive, video or image folder to play on the image topic."),
    "bag_topic": ("", "The bag's image topic, if it has several."),
    "bag_cloud": ("", "The bag's cloud or depth topic, if it has several."),
    "bag_camera_info": ("", "The bag's CameraInfo topic, if it is not found."),
    "bag_odometry": ("", "The bag's topic of the vehicle's poses, if it has several."),
    "bag_pose_frame": ("", "The frame whose poses that topic holds, if it does not say."),
    "clock": ("true", "With use_sim_time, the bag's player publishes /clock."),
    "loop": ("false", "Play the bag again and again."),
    "cloud": ("", "A PointCloud2 or Livox topic; starts locate_node."),
    "depth": ("", "Registered depth images, raw or compressed; starts locate_node."),
    "camera_info": ("", "The camera's calibration; by default beside the image topic."),
    "odometry": ("", "An Odometry, PoseStamped or like topic, if the vehicle's pose is not in TF."),
    "pose_frame": ("", "The frame whose poses that topic holds; overrides params."),
    "fix": ("", "A NavSatFix topic, which puts the map on the earth."),
    "map_frame": ("", "A frame that the camera moves in, such as odom; starts map_node."),
    "map_folder": ("", "Where map_node saves its map, and starts from one; overrides params."),
    "localize": ("", "Find the place in the map of map_folder; starts map_node."),
    "read_only": ("", "With localize, leave the map as it is; overrides params."),
    "rviz": ("false", "Show the results in RViz."),
    "respawn": ("false", "Start a node again if it ends."),
}
SWITCHES = ("use_sim_time", "clock", "loop", "localize", "read_only", "rviz", "respawn")
TOPICS = ("image", "cloud", "depth", "camera_info", "odometry", "fix")
SHOWN = ("overlay", "color", "labelled_points", "markers", "landmark_markers", "drivable", "pose")


def stop_on_failure(event: ProcessExited, context: LaunchContext) -> None:
    """Only an exception makes `ros2 launch` itself exit non-zero."""
    if event.returncode and not context.is_shutdown:
        raise RuntimeError(f"{event.process_name} failed; its reason is above")


def overriding(values: dict[str, Values]) -> list[Path]:
    """Return a parameter file that overrides each named node's values, if there are any.

    ROS merges the files' sections by name, and the last new name wins, not the last file.
    `/**/**/NODE` matches what `/**/NODE` does, but is a name that the user's file does not have.
    """
    sections = {f"/**/**/{node}": {"ros__parameters": own} for node, own in values.items() if own}
    if not sections:
        return []
    with NamedTemporaryFile("w", encoding="utf-8", prefix="launch_params_", delete=False) as file:
        # JSON is YAML in which every string is quoted, so a frame named 1 stays a string.
        json.dump(sections, file, ensure_ascii=False)
    return [Path(file.name)]


def nodes(context: LaunchContext) -> list[Action]:
    given = {name: context.launch_configurations[name] for name in ARGUMENTS}
    on = {name: given[name].lower() == "true" for name in SWITCHES}
    params = Path(given["params"]).expanduser()
    if not params.is_file():
        raise RuntimeError(f"params: {params} not found; start from {CONFIG / 'segment.yaml'}")
    if given["cloud"] and given["depth"]:
        raise RuntimeError("cloud and depth are both set; choose one")
    clock = {"use_sim_time": on["use_sim_time"]} if given["use_sim_time"] else {}
    beside_image = given["image"].removesuffix("/compressed").rpartition("/")[:2]
    given["camera_info"] = given["camera_info"] or "".join(beside_image) + "camera_info"
    lasting = (
        {"respawn": True, "respawn_delay": 1.0} if on["respawn"] else {"on_exit": stop_on_failure}
    )

    def chosen(*names: str) -> Values:
        return {name: given[name] for name in names if given[name]}

    def ours(executable: str, values: dict[str, Values], **options: object) -> Node:
        """`values` has the overriding parameters of each node in the process."""
        overrides = overriding({node: clock | own for node, own in values.items()})
        return Node(
            package="pdfnet_ros",
            executable=executable,
            # A name would be given to every node of the process.
            name=executable if executable in values else None,
            namespace=given["namespace"],
            parameters=[params, *overrides],
            remappings=[(topic, given[topic]) for topic in TOPICS if given[topic]],
            output="screen",
            **options,
        )

    actions = [ours("segment_node", {"segment_node": chosen("model", "engine")}, **lasting)]
    has_scans = given["cloud"] or given["depth"]
    locating, mapping = chosen("pose_frame"), chosen("map_frame", "map_folder", "pose_frame")
    mapping |= {name: on[name] for name in chosen("localize", "read_only")}
    maps = given["map_frame"] or on["localize"]
    if has_scans and maps:
        # In one process, each scan is received and projected once.
        both = {"locate_node": locating, "map_node": mapping}
        actions.append(ours("locate_and_map", both, **lasting))
    elif has_scans:
        actions.append(ours("locate_node", {"locate_node": locating}, **lasting))
    elif maps:
        actions.append(ours("map_node", {"map_node": mapping | {"camera_only": True}}, **lasting))
    if given["bag"]:
        has_geometry = has_scans or maps
        scans = given["bag_cloud"] or given["depth"]
        flags = {"--loop": on["loop"], "--geometry": has_geometry, f"--cloud={scans}": scans}
        for name in ("topic", "camera_info", "odometry", "pose_frame"):
            flags[f"--{name.replace('_', '-')}={given[f'bag_{name}']}"] = given[f"bag_{name}"]
        arguments = [given["bag"], *(flag for flag, wanted in flags.items() if wanted)]
        # The player waits for a subscriber to its cloud, so it must use map_node's topic.
        given["cloud"] = given["cloud"] or "cloud"
        values = {} if on["clock"] else {"use_sim_time": False}
        actions.append(ours("play", {"play": values}, arguments=arguments, on_exit=stop_on_failure))
    if on["rviz"]:
        actions.append(
            Node(
                package="rviz2",
                executable="rviz2",
                namespace=given["namespace"],
                arguments=["-d", str(CONFIG / "segment.rviz")],
                parameters=[params, clock] if clock else [params],
                remappings=[(f"/pdfnet/{topic}", topic) for topic in SHOWN],
                on_exit=Shutdown(),
            )
        )
    return actions


def generate_launch_description() -> LaunchDescription:
    declared = [
        DeclareLaunchArgument(
            name,
            default_value=default,
            description=meaning,
            choices=sorted({"true", "false", "True", "False", default})
            if name in SWITCHES
            else None,
        )
        for name, (default, meaning) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=nodes)])
