"""An example: a second camera is a second namespace. segment.launch.py's arguments reach both."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription
from launch.substitutions import LaunchConfiguration


def generate_launch_description() -> LaunchDescription:
    actions = [
        DeclareLaunchArgument(
            "namespace", default_value="pdfnet", description="Holds `left` and `right`."
        )
    ]
    for side in ("left", "right"):
        topic = f"/kitti/camera_color_{side}/image_raw"
        arguments = {
            "namespace": [LaunchConfiguration("namespace"), f"/{side}"],
            "image": LaunchConfiguration(side),
            "bag_topic": LaunchConfiguration(side),
        }
        if side == "right":
            arguments |= {"clock": "false", "rviz": "false"}
        segment = IncludeLaunchDescription(
            str(Path(__file__).with_name("segment.launch.py")), launch_arguments=arguments.items()
        )
        actions += [
            DeclareLaunchArgument(side, default_value=topic, description=f"The {side} camera."),
            GroupAction([segment]),
        ]
    return LaunchDescription(actions)
