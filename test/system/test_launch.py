"""The launch file under launch_testing: `colcon test`, or `launch_test` on this file."""

import json
import tempfile
import unittest
from pathlib import Path

import pytest

pytest.importorskip("launch_testing", reason="needs a ROS installation")
import launch_testing.actions
import launch_testing.asserts
from ament_index_python import get_package_share_directory
from launch import LaunchDescription
from launch.actions import IncludeLaunchDescription
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection3DArray

from tools.harness import keep_ros_private, probe, wait_until
from tools.sim.render import write_drive


@pytest.mark.launch_test
def generate_test_description():
    keep_ros_private()
    drive = tempfile.TemporaryDirectory(suffix=" a drive")
    write_drive(Path(drive.name), 6)
    arguments = {"bag": drive.name, "loop": "true", "cloud": "/lidar", "use_sim_time": "true"}
    maps = tempfile.TemporaryDirectory()
    arguments |= {"map_frame": "odom", "map_folder": maps.name}
    # Every kind of section gives a frame that the argument must override.
    wrong = {"ros__parameters": {"map_frame": "nowhere"}}
    params = Path(maps.name, "params.yaml")
    params.write_text(json.dumps(dict.fromkeys(["/**/map_node", "/pdfnet/map_node", "/**"], wrong)))
    arguments["params"] = str(params)
    segment = IncludeLaunchDescription(
        f"{get_package_share_directory('pdfnet_ros')}/launch/segment.launch.py",
        launch_arguments=arguments.items(),
    )
    # The folders last as long as the tests hold them.
    held = {"drive": drive, "maps": maps}
    return LaunchDescription([segment, launch_testing.actions.ReadyToTest()]), held


class TestRunning(unittest.TestCase):
    def test_labels_and_landmarks_come_out(self):
        with probe() as node:
            labels = node.collect(Image, "/pdfnet/labels")
            placed = node.collect(Detection3DArray, "/pdfnet/detections_3d")
            mapped = node.collect(Detection3DArray, "/pdfnet/landmarks")
            wait_until(lambda: any(message.detections for message in mapped), 60)
            wait_until(lambda: labels and any(message.detections for message in placed), 60)
            self.assertEqual(node.count_subscribers("/lidar"), 1)
        self.assertEqual(mapped[-1].header.frame_id, "odom")
        self.assertEqual((labels[0].width, labels[0].encoding), (1242, "mono8"))


@launch_testing.post_shutdown_test()
class TestAfterwards(unittest.TestCase):
    def test_every_process_ended_cleanly(self, proc_info):
        launch_testing.asserts.assertExitCodes(proc_info)
