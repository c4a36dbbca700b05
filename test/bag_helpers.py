"""Writing bags of every form."""

import numpy as np
import pytest

pytest.importorskip("rosbags")
from rosbags import rosbag1, rosbag2

from pdfnet_core.geometry.header import Header
from pdfnet_core.media.bag_reader import typestore
from pdfnet_core.outputs.messages import Messages

FORMS = ["mcap", "mcap-zstd", "sqlite3", "ros1", "ros1-lz4"]


def frame(index, side=128):
    return np.random.default_rng(index).integers(0, 256, (side, side, 3), np.uint8)


def write_bag(folder, form, topics=("/camera",), count=60, side=128, first=0):
    """Return the path to open, and the file that holds the messages."""
    ros1, store = form.startswith("ros1"), typestore(form.startswith("ros1"))

    def make(name, **fields):
        return store.types[name](
            **fields, **({"seq": 0} if ros1 and name.endswith("Header") else {})
        )

    folder.mkdir(exist_ok=True)
    if ros1:
        path = file = folder / "a bag.bag"
        writer = rosbag1.Writer(path)
        if form.endswith("lz4"):
            writer.set_compression(writer.CompressionFormat.LZ4)
    else:
        plugin = rosbag2.StoragePlugin.MCAP if "mcap" in form else rosbag2.StoragePlugin.SQLITE3
        path = folder / "a bag"
        file = path / ("a bag.mcap" if "mcap" in form else "a bag.db3")
        writer = rosbag2.Writer(path, version=8, storage_plugin=plugin)
        if form.endswith("zstd"):
            writer.set_compression(rosbag2.CompressionMode.STORAGE, rosbag2.CompressionFormat.ZSTD)
        if form.endswith("messages"):
            writer.set_compression(rosbag2.CompressionMode.MESSAGE, rosbag2.CompressionFormat.ZSTD)
    build, kind = Messages(make, np.ravel), "sensor_msgs/msg/Image"
    serialize = store.serialize_ros1 if ros1 else store.serialize_cdr
    with writer:
        for connection in [writer.add_connection(t, kind, typestore=store) for t in topics]:
            for index in range(first, first + count):
                time = (index + 10) * 10**8
                image = build.image(build.header(Header(time, "eye")), frame(index, side))
                writer.write(connection, time, serialize(image, kind))
    return path, file
