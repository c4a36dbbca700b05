import numpy as np
import pytest

pytest.importorskip("rosbag2_py", reason="needs a ROS installation")
import rosbag2_py
from rclpy.serialization import serialize_message

from helpers import street
from pdfnet_core.recordings.inputs import open_input
from pdfnet_ros.rosbag2_reader import Rosbag2Reader
from ros_helpers import image


def test_a_bag_of_ross_own_writer_reads_as_a_folder_and_bare(tmp_path):
    writer, topic = rosbag2_py.SequentialWriter(), {"name": "/image", "serialization_format": "cdr"}
    storage = rosbag2_py.StorageOptions(uri=str(tmp_path / "bag"), storage_id="sqlite3")
    writer.open(storage, rosbag2_py.ConverterOptions("", ""))
    # Humble's topics have no id.
    topic |= {"id": 0} if hasattr(rosbag2_py.TopicMetadata, "id") else {}
    writer.create_topic(rosbag2_py.TopicMetadata(type="sensor_msgs/msg/Image", **topic))
    for stamp_ns in (10**9, 2 * 10**9):
        writer.write("/image", serialize_message(image(street(), stamp_ns)), stamp_ns)
    del writer
    for path in (tmp_path / "bag", next(tmp_path.glob("bag/*.db3"))):
        frames = list(open_input(path, reader=Rosbag2Reader).items())
        assert [frame.header.stamp_ns for frame in frames] == [10**9, 2 * 10**9]
        assert np.array_equal(frames[1].read(), street())
