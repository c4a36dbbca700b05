"""An example: a second camera is a second namespace."""

from pathlib import Path

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, GroupAction, IncludeLaunchDescription
from launch.substitutions import LaunchConfiguration


def generate_launch_description() -> LaunchDescription:
    actions = []
    for side in ("left", "right"):
        topic = f"/kitti/camera_color_{side}/image_raw"
        arguments = {"namespace": f"pdfnet/{side}", "image": LaunchConfiguration(side)}
        segment = IncludeLaunchDescription(
            str(Path(__file__).with_name("segment.launch.py")), launch_arguments=arguments.items()
        )
        actions += [
            DeclareLaunchArgument(side, default_value=topic, description=f"The {side} camera."),
            GroupAction([segment]),
        ]
    return LaunchDescription(actions)
