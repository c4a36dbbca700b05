"""Segment one camera; optionally place its detections in 3D, play a recording, and show RViz."""

from pathlib import Path

from launch import Action, LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch.events.process import ProcessExited
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

CONFIG = Path(__file__).parent.parent / "config"
ARGUMENTS = {
    "image": ("/kitti/camera_color_left/image_raw", "The camera's topic, raw or compressed."),
    "model": ("", "A shipped model's name or a file's path; overrides params."),
    "engine": ("", "auto, cpu, cuda or torch; overrides params."),
    "namespace": ("pdfnet", "The namespace of the nodes and their topics."),
    "params": (str(CONFIG / "segment.yaml"), "The nodes' parameter file."),
    "use_sim_time": ("false", "Follow /clock."),
    "bag": ("", "A bag, KITTI raw drive, video or image folder to play on the image topic."),
    "bag_topic": ("", "The bag's image topic, if it has several."),
    "loop": ("false", "Play the bag again and again."),
    "cloud": ("", "A PointCloud2 topic; starts locate_node."),
    "depth": ("", "A depth Image topic, registered to the camera; starts locate_node."),
    "camera_info": ("", "The camera's calibration; by default beside the image topic."),
    "rviz": ("false", "Show the results in RViz."),
    "respawn": ("false", "Start a node again if it ends."),
}
SWITCHES = ("use_sim_time", "loop", "rviz", "respawn")
SHOWN = ("overlay", "color", "labelled_points", "markers")


def stop_on_failure(event: ProcessExited, context: LaunchContext) -> None:
    """Only an exception makes `ros2 launch` itself exit non-zero."""
    if event.returncode and not context.is_shutdown:
        raise RuntimeError(f"{event.process_name} failed; its reason is above")


def nodes(context: LaunchContext) -> list[Action]:
    given = {name: context.launch_configurations[name] for name in ARGUMENTS}
    on = {name: given[name].lower() == "true" for name in SWITCHES}
    params = Path(given["params"]).expanduser()
    if not params.is_file():
        raise RuntimeError(f"params: {params} not found; start from {CONFIG / 'segment.yaml'}")
    if given["cloud"] and given["depth"]:
        raise RuntimeError("cloud and depth are both set; choose one")
    clock = {"use_sim_time": on["use_sim_time"]}
    chosen = {
        key: ParameterValue(given[key], value_type=str) for key in ("model", "engine") if given[key]
    }
    beside_image = given["image"].removesuffix("/compressed").rpartition("/")[:2]
    given["camera_info"] = given["camera_info"] or "".join(beside_image) + "camera_info"
    topics = [(key, given[key]) for key in ("image", "cloud", "depth", "camera_info") if given[key]]
    ours = {
        "package": "pdfnet_ros",
        "namespace": given["namespace"],
        "remappings": topics,
        "output": "screen",
    }
    lasting = (
        {"respawn": True, "respawn_delay": 1.0} if on["respawn"] else {"on_exit": stop_on_failure}
    )

    actions = [
        Node(executable="segment_node", parameters=[params, clock, chosen], **ours, **lasting)
    ]
    if given["cloud"] or given["depth"]:
        actions.append(
            Node(executable="locate_node", parameters=[params, clock], **ours, **lasting)
        )
    if given["bag"]:
        flags = {"--loop": on["loop"], "--clock": on["use_sim_time"], "--geometry": given["cloud"]}
        flags[f"--topic={given['bag_topic']}"] = given["bag_topic"]
        arguments = [given["bag"], *(flag for flag, wanted in flags.items() if wanted)]
        actions.append(
            Node(executable="play", arguments=arguments, on_exit=stop_on_failure, **ours)
        )
    if on["rviz"]:
        actions.append(
            Node(
                package="rviz2",
                executable="rviz2",
                namespace=given["namespace"],
                arguments=["-d", str(CONFIG / "segment.rviz")],
                parameters=[clock],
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
            choices=["true", "false", "True", "False"] if name in SWITCHES else None,
        )
        for name, (default, meaning) in ARGUMENTS.items()
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=nodes)])
